{{- define "quorate.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "quorate.selector" -}}
app.kubernetes.io/name: quorate-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quorate.labels" -}}
{{ include "quorate.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- /* A role of the kind given, and its binding to the operator. */}}
{{- define "quorate.grant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
{{ include "quorate.metadata" . }}
rules: {{- .rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "quorate.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ include "quorate.name" .root }}
subjects:
  - kind: ServiceAccount
    name: {{ include "quorate.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- /* Takes root, and optionally name, namespace and further labels. */}}
{{- define "quorate.metadata" -}}
metadata:
  name: {{ .name | default (include "quorate.name" .root) }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- merge (include "quorate.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}
