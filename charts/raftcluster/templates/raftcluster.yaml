{{- $spec := .Values.spec | default dict }}
{{- if and .Values.autoscaling.enabled (hasKey $spec "replicas") }}
{{- fail "spec.replicas would undo the autoscaler at each upgrade: remove it, and set autoscaling.minReplicas" }}
{{- end }}
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
{{ include "raftcluster.metadata" . }}
{{- /* Even when empty: dropping spec would take the autoscaler's replicas with it. */}}
spec: {{- toYaml $spec | nindent 2 }}
