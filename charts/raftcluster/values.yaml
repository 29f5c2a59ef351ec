# The RaftCluster's spec, as it is. The cluster has the release's name.
spec: {}

# With this, leave spec.replicas out: the autoscaler owns it. Replicas add read capacity, not write capacity.
autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 9
  # Of the node container's CPU request.
  targetCPUUtilizationPercentage: 70
  # The HorizontalPodAutoscaler's spec.behavior.
  behavior: {}

# Lets only the members and the operator reach the peer port.
networkPolicy:
  enabled: false
  operatorNamespace: quorate-system
  # NetworkPolicy peers that may reach the client ports, and health and metrics. Default: anyone.
  clientsFrom: []
  metricsFrom: []
