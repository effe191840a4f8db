{{/* The command line, one argument to a line. */}}
{{- define "varve.args" -}}
{{- $name := include "varve.fullname" . -}}
{{- $inNamespace := printf "%s.%s" $name .Release.Namespace -}}
serve
--bucket={{ .Values.bucket }}
{{- with .Values.journal }}
--journal={{ . }}
{{- end }}
--data-dir=/data
--kafka-listen=:9092
--advertise={{ include "varve.host" . }}:9092
{{- if .Values.external.enabled }}
--kafka-listen=:19092
--advertise={{ join "," .Values.external.advertise }}
{{- end }}
--native-listen=:7092
--http-listen=:8092
--http-hosts={{ concat (list $name $inNamespace (printf "%s.svc" $inNamespace)) .Values.httpHosts | join "," }}
--peer-listen=:6092
--peer-advertise=[$(POD_IP)]:6092
--memory-limit={{ sub (int .Values.memoryMiB) 584 }}MiB
--cache-size={{ int .Values.cacheSizeGiB }}GiB
--drain-delay={{ int .Values.drainDelaySeconds }}s
--shutdown-timeout={{ int .Values.shutdownTimeoutSeconds }}s
--log-level={{ .Values.logLevel }}
--auto-create-topics={{ .Values.autoCreateTopics }}
--default-partitions={{ int .Values.defaultPartitions }}
{{- with .Values.auth }}
{{- if .allowAnonymous }}
--allow-anonymous
{{- else }}
--authenticate
{{- end }}
{{- if .admin.existingSecret }}
--admin-user={{ .admin.user }}
--admin-password-file=/etc/varve/admin/password
{{- end }}
{{- range $flag, $value := dict "issuer" .oidc.issuer "audience" .oidc.audience "user-claim" .oidc.userClaim "jwks-url" .oidc.jwksURL }}
{{- with $value }}
--oidc-{{ $flag }}={{ . }}
{{- end }}
{{- end }}
{{- with .superUsers }}
--super-users={{ join "," . }}
{{- end }}
{{- end }}
{{- if .Values.tls.existingSecret }}
--tls-cert=/etc/varve/tls/tls.crt
--tls-key=/etc/varve/tls/tls.key
{{- end }}
{{- if ne .Values.tls.clientCertificates "none" }}
--tls-client-ca=/etc/varve/tls/ca.crt
{{- end }}
{{- if eq .Values.tls.clientCertificates "optional" }}
--tls-client-optional
{{- end }}
{{- if .Values.metrics.public }}
--public-metrics
{{- end }}
{{- end -}}
