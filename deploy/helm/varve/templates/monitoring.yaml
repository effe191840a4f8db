{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "varve.metadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "varve.selector" $ | nindent 6 }}
      app.kubernetes.io/component: internal
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      {{- if $.Values.tls.existingSecret }}
      {{- $own := dict "ca" (dict "secret" (dict "name" $.Values.tls.existingSecret "key" "ca.crt")) }}
      scheme: https
      tlsConfig: {{- merge (deepCopy (.tlsConfig | default $own)) (dict "serverName" (include "varve.host" $)) | toYaml | nindent 8 }}
      {{- end }}
      {{- with .basicAuthSecret }}
      basicAuth:
        username: {name: {{ quote . }}, key: username}
        password: {name: {{ quote . }}, key: password}
      {{- end }}
{{- end }}
{{- end }}
{{- with .Values.metrics.prometheusRule }}
{{- if .rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "varve.metadata" (dict "root" $ "labels" .labels) }}
spec:
  groups: {{- (fromYaml .rules).groups | required "metrics.prometheusRule.rules is not a file of rules; give it with --set-file" | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- with .Values.metrics.dashboard }}
{{- if .json }}
{{- $_ := (fromJson .json).panels | required "metrics.dashboard.json is not a dashboard; give it with --set-file" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "varve.metadata" (dict "root" $ "suffix" "-dashboard" "labels" .labels) }}
data:
  varve.json: {{ toJson .json }}
{{- end }}
{{- end }}
