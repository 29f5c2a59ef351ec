{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "quorate.metadata" (dict "root" . "namespace" .Release.Namespace "labels" .Values.podMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "quorate.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The label namespace is that of the RaftCluster, not the operator's.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "quorate.metadata" (dict "root" . "name" (print .Release.Name "-members") "namespace" .Release.Namespace "labels" .Values.podMonitor.labels) }}
spec:
  namespaceSelector:
    {{- with .Values.namespaces }}
    matchNames: {{- toYaml . | nindent 6 }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchExpressions: [{key: quorate.dev/cluster, operator: Exists}]
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_quorate_dev_cluster], targetLabel: raftcluster}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "quorate.metadata" (dict "root" . "name" .Release.Name "namespace" .Release.Namespace "labels" .Values.prometheusRule.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
