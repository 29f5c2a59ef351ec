{{- with .Values.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "raftcluster.metadata" $ }}
spec:
  scaleTargetRef: {apiVersion: quorate.dev/v1alpha1, kind: RaftCluster, name: {{ $.Release.Name | quote }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    # By container, so that a sidecar with no request cannot stop the scaling.
    - type: ContainerResource
      containerResource:
        name: cpu
        container: node
        target: {type: Utilization, averageUtilization: {{ .targetCPUUtilizationPercentage }}}
  {{- with .behavior }}
  behavior: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
