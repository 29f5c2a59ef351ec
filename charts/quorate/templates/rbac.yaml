apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "quorate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
{{- /* With a list of namespaces, only what has no namespace stays in the ClusterRole. */}}
{{- $everywhere := list }}
{{- $inEach := list }}
{{- range (.Files.Get "generated/role.yaml" | fromYaml).rules }}
{{- $namespaced := without .resources "nodes" "persistentvolumes" "storageclasses" }}
{{- if and $.Values.namespaces $namespaced }}
{{- $inEach = append $inEach . }}
{{- else }}
{{- $everywhere = append $everywhere . }}
{{- end }}
{{- end }}
{{- include "quorate.grant" (dict "root" . "kind" "ClusterRole" "rules" $everywhere) }}
{{- range .Values.namespaces }}
{{- include "quorate.grant" (dict "root" $ "kind" "Role" "namespace" . "rules" $inEach) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "quorate.name" . }}-election
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [quorate-operator]
    verbs: [get, update]
  {{- if and .Values.namespaces (not .Values.memberImage) }}
  {{- /* The operator reads its own pod for the members' image, also where it serves no cluster. */}}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "quorate.name" . }}-election
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "quorate.name" . }}-election
subjects:
  - kind: ServiceAccount
    name: {{ include "quorate.name" . }}
    namespace: {{ .Release.Namespace | quote }}
