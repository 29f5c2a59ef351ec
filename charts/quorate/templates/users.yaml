{{- range .Files.Get "generated/users.yaml" | splitList "---" }}
{{- $role := fromYaml . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quorate.metadata" (dict "root" $ "name" (replace "quorate" $.Release.Name $role.metadata.name) "labels" $role.metadata.labels) }}
rules: {{- $role.rules | toYaml | nindent 2 }}
{{- end }}
