# docs/kubernetes.md explains these. An install needs an image, a bucket, and a
# decision on who may connect.

image:
  repository: "" # where you pushed the image of deploy/Dockerfile
  tag: ""
  digest: "" # sha256:..., which wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

bucket: "" # s3://my-bucket/varve?region=eu-west-1, or minio://...
journal: "" # a faster store for the journal: etcd://..., or a second bucket

credentials:
  # A Secret whose keys become variables: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,
  # and for etcd VARVE_ETCD_USERNAME and VARVE_ETCD_PASSWORD. Workload identity needs none.
  existingSecret: ""

serviceAccount:
  create: true
  name: ""
  annotations: {} # for workload identity, such as eks.amazonaws.com/role-arn

auth:
  admin:
    user: admin
    existingSecret: "" # a Secret with the first administrator's password
    passwordKey: password
  oidc:
    issuer: ""
    audience: ""
    userClaim: ""
    jwksURL: ""
  superUsers: []
  existingUsers: false # log-ins with none of the above, for a bucket that has users already
  allowAnonymous: false # whoever can connect may read, write and delete every topic

tls:
  existingSecret: "" # with tls.crt and tls.key, as cert-manager writes them
  clientCertificates: none # optional or required: checked against the Secret's ca.crt

replicas: 3 # ignored with autoscaling
autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 8
  targetCPUUtilization: 70 # percent of the request
disruptionBudget:
  enabled: true
  maxUnavailable: 1

cpu:
  request: "1"
  limit: ""
# The container's request and limit. --memory-limit is 584 MiB less, which leaves
# room for the caches, a compaction and the index.
memoryMiB: 1024
# --cache-size. The emptyDir is larger by diskHeadroomGiB, for the index, a
# checkpoint, a merge and a compaction.
cacheSizeGiB: 4
diskHeadroomGiB: 3

# The pod's grace period is their sum, and 15 seconds to hand over.
drainDelaySeconds: 10
shutdownTimeoutSeconds: 25

logLevel: info
autoCreateTopics: true
defaultPartitions: 1
httpHosts: [] # names for HTTP beside the Services' own, such as that of an Ingress

clusterDomain: cluster.local
service:
  annotations: {}
# A second Service and Kafka listener, for clients outside the cluster.
external:
  enabled: false
  type: LoadBalancer # or NodePort, which takes each advertised port as a node port
  advertise: [] # host:port, as those clients reach it; several make virtual brokers
  annotations: {}
  sourceRanges: []

metrics:
  public: false # serve /metrics without a log-in, and so without names of groups and topics
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
    basicAuthSecret: "" # a Secret with the username and password of a Varve user; needs TLS
    tlsConfig: {} # in place of trusting the ca.crt of tls.existingSecret
  prometheusRule:
    rules: "" # --set-file metrics.prometheusRule.rules=deploy/prometheus/alerts.yaml
    labels: {}
  dashboard:
    json: "" # --set-file metrics.dashboard.json=deploy/grafana/varve.json
    labels:
      grafana_dashboard: "1"

extraArgs: [] # any other flag of `varve serve`
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

fullnameOverride: ""
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: [] # by default, over nodes and zones as far as possible

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
