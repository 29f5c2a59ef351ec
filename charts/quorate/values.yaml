image:
  repository: quorate
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For the operator's pod.
imagePullSecrets: []

# The image of members whose RaftCluster names none. Default: the operator's own, so that upgrading the operator
# restarts them, one at a time.
memberImage: ""
# For every member's pod. Each Secret must exist in that member's namespace.
memberImagePullSecrets: []

# Serve only these namespaces, with a Role in each. Default: all.
namespaces: []

# Default: taken from the DNS search path of the operator's pod.
clusterDomain: ""

# One acts, and the others stand by.
replicas: 2

# debug, info, warn or error.
logLevel: info

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# Default: the replicas prefer different hosts.
affinity: {}
priorityClassName: ""

# These two need the Prometheus operator's CRDs. The labels are those that your Prometheus selects by.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Lets nothing reach the operator but scrapes of its metrics.
networkPolicy:
  enabled: false
  # Who may scrape, as NetworkPolicy peers. Default: anyone.
  metricsFrom: []
