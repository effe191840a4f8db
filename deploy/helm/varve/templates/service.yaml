apiVersion: v1
kind: Service
{{ include "varve.metadata" (dict "root" . "labels" (dict "app.kubernetes.io/component" "internal") "annotations" .Values.service.annotations) }}
spec:
  selector: {{- include "varve.selector" . | nindent 4 }}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka, appProtocol: tcp}
    - {name: native, port: 7092, targetPort: native, appProtocol: tcp}
    - {name: http, port: 8092, targetPort: http, appProtocol: tcp}
{{- with .Values.external }}
{{- if .enabled }}
{{- $ports := list }}
{{- range .advertise }}
{{- $ports = append $ports (splitList ":" . | last) }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "varve.metadata" (dict "root" $ "suffix" "-external" "labels" (dict "app.kubernetes.io/component" "external") "annotations" .annotations) }}
spec:
  type: {{ .type }}
  {{- with .sourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- include "varve.selector" $ | nindent 4 }}
  ports:
    {{- range uniq $ports }}
    - name: kafka-{{ . }}
      port: {{ . }}
      targetPort: kafka-external
      {{- if eq $.Values.external.type "NodePort" }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
