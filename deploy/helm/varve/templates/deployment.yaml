{{- include "varve.check" . -}}
{{- $disk := printf "%dGi" (add (int .Values.cacheSizeGiB) (int .Values.diskHeadroomGiB)) -}}
{{- $memory := printf "%dMi" (int .Values.memoryMiB) -}}
{{- $image := .Values.image -}}
apiVersion: apps/v1
kind: Deployment
{{ include "varve.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "varve.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "varve.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # Service links would set VARVE_* variables, which are read as flags.
      enableServiceLinks: false
      # Varve never calls Kubernetes, and workload identity mounts a token of its own.
      automountServiceAccountToken: false
      serviceAccountName: {{ include "varve.serviceAccount" . | quote }}
      terminationGracePeriodSeconds: {{ add (int .Values.drainDelaySeconds) (int .Values.shutdownTimeoutSeconds) 15 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with $image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "varve.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: varve
          {{- if $image.digest }}
          image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
          {{- else }}
          image: {{ printf "%s:%s" $image.repository (kindIs "string" $image.tag | ternary $image.tag (int64 $image.tag) | toString) | quote }}
          {{- end }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args: {{- concat (include "varve.args" . | splitList "\n") .Values.extraArgs | toYaml | nindent 12 }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.credentials.existingSecret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          ports:
            - {name: kafka, containerPort: 9092}
            {{- if .Values.external.enabled }}
            - {name: kafka-external, containerPort: 19092}
            {{- end }}
            - {name: native, containerPort: 7092}
            - {name: http, containerPort: 8092}
            - {name: peer, containerPort: 6092}
          # Both answer in plain HTTP, with TLS too. /healthz answers while the index loads
          # and while the store is away, neither of which a restart would help.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              {{- with .Values.cpu.request }}
              cpu: {{ quote . }}
              {{- end }}
              memory: {{ $memory }}
              ephemeral-storage: {{ $disk }}
            limits:
              {{- with .Values.cpu.limit }}
              cpu: {{ quote . }}
              {{- end }}
              memory: {{ $memory }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- if .Values.auth.admin.existingSecret }}
            - {name: admin, mountPath: /etc/varve/admin, readOnly: true}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/varve/tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          emptyDir:
            sizeLimit: {{ $disk }}
        {{- with .Values.auth.admin.existingSecret }}
        - name: admin
          secret:
            secretName: {{ quote . }}
            items:
              - {key: {{ quote $.Values.auth.admin.passwordKey }}, path: password}
        {{- end }}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
