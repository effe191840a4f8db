{{/* Short enough to take a suffix such as -external. */}}
{{- define "varve.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-varve" .Release.Name) (contains "varve" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "varve.host" -}}
{{ include "varve.fullname" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "varve.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "varve.fullname" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- define "varve.selector" -}}
app.kubernetes.io/name: varve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "varve.labels" -}}
{{ include "varve.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes a dict of root and, optionally, suffix, labels and annotations. */}}
{{- define "varve.metadata" -}}
metadata:
  name: {{ include "varve.fullname" .root }}{{ .suffix }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge (include "varve.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
