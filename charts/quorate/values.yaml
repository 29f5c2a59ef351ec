image:
  repository: quorate
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For the operator's pod. Members take theirs from spec.podTemplate.
imagePullSecrets: []

# The image of members whose RaftCluster names none. Default: the operator's own, so that upgrading the operator
# restarts them, one at a time.
memberImage: ""

# Default: taken from the DNS search path of the operator's pod.
clusterDomain: ""

# One acts, and the others stand by.
replicas: 1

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
affinity: {}
priorityClassName: ""
