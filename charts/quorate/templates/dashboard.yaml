{{- if .Values.dashboard.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $i, $panel := (.Files.Get "files/panels.yaml" | fromYaml).panels }}
{{- $targets := list }}
{{- range $j, $series := $panel.series }}
{{- $expr := replace "CLUSTER" `namespace="$namespace", raftcluster="$raftcluster"` $series.expr }}
{{- $targets = append $targets (dict "refId" (print "Q" $j) "datasource" $source "expr" $expr "legendFormat" $series.legend) }}
{{- end }}
{{- $place := dict "x" (mul 8 (mod $i 3)) "y" (mul 8 (div $i 3)) "w" 8 "h" 8 }}
{{- $fields := dict "defaults" (dict "unit" ($panel.unit | default "short") "min" 0) "overrides" list }}
{{- $panels = append $panels (dict "id" (add1 $i) "type" "timeseries" "title" $panel.title "datasource" $source "gridPos" $place "fieldConfig" $fields "targets" $targets) }}
{{- end }}
{{- $variables := list
  (dict "name" "datasource" "type" "datasource" "query" "prometheus")
  (dict "name" "namespace" "type" "query" "datasource" $source "refresh" 2 "query" "label_values(raft_ready, namespace)")
  (dict "name" "raftcluster" "type" "query" "datasource" $source "refresh" 2 "query" `label_values(raft_ready{namespace="$namespace"}, raftcluster)`) }}
{{- $dashboard := dict "uid" "quorate" "title" "Quorate" "schemaVersion" 39 "refresh" "30s" "time" (dict "from" "now-1h" "to" "now") "templating" (dict "list" $variables) "panels" $panels }}
apiVersion: v1
kind: ConfigMap
{{ include "quorate.metadata" (dict "root" . "name" (print .Release.Name "-dashboard") "namespace" .Release.Namespace "labels" .Values.dashboard.labels) }}
data:
  quorate.json: {{ toJson $dashboard | toJson }}
{{- end }}
