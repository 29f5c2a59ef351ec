{{- /* A template, because Helm never upgrades crds/. It is kept, because deleting it deletes every RaftCluster. */ -}}
{{- $crd := .Files.Get "generated/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- toYaml $crd }}
