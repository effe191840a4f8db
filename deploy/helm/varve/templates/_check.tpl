{{/* Refuses the combinations of values that the schema cannot explain well. */}}
{{- define "varve.check" -}}
{{- $auth := .Values.auth -}}
{{- $tls := .Values.tls -}}
{{- $metrics := .Values.metrics -}}
{{- $certificates := ne $tls.clientCertificates "none" -}}
{{- $login := or $auth.admin.existingSecret $auth.oidc.issuer $auth.existingUsers $certificates -}}

{{- if not (and .Values.image.repository (or .Values.image.tag .Values.image.digest)) -}}
  {{- fail "set image.repository, and image.tag or image.digest, to an image built from deploy/Dockerfile" -}}
{{- else if not .Values.bucket -}}
  {{- fail "set bucket to a URL such as s3://my-bucket/varve?region=eu-west-1" -}}
{{- else if not (or $login $auth.allowAnonymous) -}}
  {{- fail "say who may connect: set auth.admin.existingSecret, auth.oidc, tls.clientCertificates or auth.existingUsers; or auth.allowAnonymous, with which anyone may read, write and delete every topic" -}}
{{- else if and $login $auth.allowAnonymous -}}
  {{- fail "auth.allowAnonymous has no effect beside a way to log in; remove one" -}}
{{- else if and (or $auth.oidc.issuer $auth.oidc.audience $auth.oidc.userClaim $auth.oidc.jwksURL) (not (and $auth.oidc.issuer $auth.oidc.audience)) -}}
  {{- fail "auth.oidc needs both issuer and audience" -}}
{{- else if and $certificates (not $tls.existingSecret) -}}
  {{- fail "tls.clientCertificates needs tls.existingSecret, with a ca.crt" -}}
{{- else if ne .Values.external.enabled (not (empty .Values.external.advertise)) -}}
  {{- fail "external.enabled and external.advertise, the host:port that outside clients dial, need each other" -}}
{{- else if and .Values.autoscaling.enabled (gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas)) -}}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- else if and .Values.autoscaling.enabled (not .Values.cpu.request) -}}
  {{- fail "autoscaling needs cpu.request" -}}
{{- end -}}

{{- with $metrics.serviceMonitor -}}
{{- if not .enabled -}}
{{- else if and .basicAuthSecret (not $tls.existingSecret) -}}
  {{- fail "metrics.serviceMonitor.basicAuthSecret needs tls.existingSecret, since Varve takes no password in the clear; or use metrics.public" -}}
{{- else if and (eq $tls.clientCertificates "required") (not .tlsConfig.cert) -}}
  {{- fail "with tls.clientCertificates required, Prometheus needs a cert and keySecret in metrics.serviceMonitor.tlsConfig" -}}
{{- else if and $login (not (or $metrics.public .basicAuthSecret (and $certificates .tlsConfig.cert))) -}}
  {{- fail "Prometheus could not log in: set metrics.serviceMonitor.basicAuthSecret, or metrics.public" -}}
{{- end -}}
{{- end -}}
{{- end -}}
