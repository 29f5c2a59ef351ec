{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "raftcluster.metadata" $ }}
spec:
  podSelector:
    matchLabels: {quorate.dev/cluster: {{ $.Release.Name | quote }}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2380}]
      from:
        - podSelector:
            matchLabels: {quorate.dev/cluster: {{ $.Release.Name | quote }}}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .operatorNamespace | quote }}}
          podSelector:
            matchLabels: {app.kubernetes.io/name: quorate-operator}
    - ports:
        {{- range ($.Values.spec | default dict).ports | default (list (dict "port" 2379)) }}
        - {port: {{ .targetPort | default .port | toJson }} }
        {{- end }}
      {{- with .clientsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: 2381}]
      {{- with .metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
