# The dashboard, three panels to a row. CLUSTER stands for the labels of the cluster chosen.
panels:
  - title: Members
    series:
      - {expr: "max by (role) (quorate_cluster_members{CLUSTER})", legend: "{{role}}s"}
      - {expr: "max(quorate_cluster_replicas{CLUSTER})", legend: wanted}
  - title: Losses that it survives
    series:
      - {expr: "min by (of) (quorate_cluster_fault_tolerance{CLUSTER})", legend: "{{of}}"}
  - title: Leader
    series:
      - {expr: "raft_is_leader{CLUSTER} == 1", legend: "{{pod}}"}
  - title: Entries committed
    unit: ops
    series:
      - {expr: "max(deriv(raft_commit_index{CLUSTER}[1m]))", legend: entries}
  - title: Entries behind the leader
    series:
      - {expr: "max by (member) (raft_log_lag_entries{CLUSTER})", legend: "{{member}}"}
  - title: Log sync, p99
    unit: s
    series:
      - expr: "histogram_quantile(0.99, sum by (pod, le) (rate(raft_disk_wal_fsync_duration_seconds_bucket{CLUSTER}[5m])))"
        legend: "{{pod}}"
  - title: Elections
    series:
      - {expr: "max(increase(raft_leader_changes_total{CLUSTER}[5m]))", legend: leader changes in 5 min}
      - {expr: "sum(increase(raft_prevote_rejections_total{CLUSTER}[5m]))", legend: pre-votes refused in 5 min}
  - title: Transitions
    unit: s
    series:
      - {expr: "max(raft_config_transition_open_seconds{CLUSTER})", legend: open for}
      - expr: "sum(increase(raft_config_transition_duration_seconds_sum{CLUSTER}[5m]))"
        legend: total in 5 min
  - title: Data and quota
    unit: bytes
    series:
      - {expr: "max(raft_kv_size_bytes{CLUSTER})", legend: data}
      - {expr: "max(raft_kv_history_bytes{CLUSTER})", legend: history}
      - {expr: "min(raft_kv_quota_bytes{CLUSTER})", legend: quota}
  - title: Memory
    unit: bytes
    series:
      - {expr: "process_resident_memory_bytes{CLUSTER}", legend: "{{pod}}"}
  - title: CPU
    series:
      - {expr: "rate(process_cpu_seconds_total{CLUSTER}[1m])", legend: "{{pod}}"}
  - title: Certificates expire in
    unit: s
    series:
      - {expr: "min by (port) (raft_certificate_expiry_timestamp_seconds{CLUSTER}) - time()", legend: "{{port}}"}
