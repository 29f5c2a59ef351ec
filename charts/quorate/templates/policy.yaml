{{- /* It is kept for as long as the CRD that it guards. */ -}}
{{- range .Files.Get "generated/policy.yaml" | splitList "---" }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $object }}
{{- end }}
