# A plain Prometheus rule file. Members' series need the labels namespace, raftcluster and pod.
groups:
  - name: quorate
    rules:
      - alert: QuorateNoLeader
        # The second half is for a cluster whose pods are all down, and cannot say so.
        expr: >-
          max by (namespace, raftcluster) (raft_has_leader) == 0
          or max by (namespace, raftcluster) (quorate_cluster_condition{type="Available", reason!="Stopped", reason!="Unreachable"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.raftcluster }} has no leader, and takes no writes."
      - alert: QuorateNoFaultTolerance
        # One or two voters never had any.
        expr: >-
          min by (namespace, raftcluster) (quorate_cluster_fault_tolerance{of="members"}) < 1
          and on (namespace, raftcluster) quorate_cluster_members{role="voter"} > 2
          and on (namespace, raftcluster) quorate_cluster_replicas > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.raftcluster }} stops if it loses one more member."
      - alert: QuorateStalled
        expr: max by (namespace, raftcluster, reason) (quorate_cluster_condition{type="Stalled", reason!="Paused"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.raftcluster }} cannot reach its spec: {{ $labels.reason }}."
      - alert: QuorateLearnerLagging
        expr: max by (namespace, raftcluster, member) (raft_log_lag_entries{role="learner"}) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Learner {{ $labels.namespace }}/{{ $labels.member }} is not catching up."
      - alert: QuorateTransitionSlow
        expr: >-
          max by (namespace, raftcluster) (raft_config_transition_open_seconds) > 10
          or sum by (namespace, raftcluster) (increase(raft_config_transition_duration_seconds_count[10m]))
          > sum by (namespace, raftcluster) (increase(raft_config_transition_duration_seconds_bucket{le=~"10|10\\.0"}[10m]))
        labels: {severity: warning}
        annotations:
          summary: "A change of voters in {{ $labels.namespace }}/{{ $labels.raftcluster }} has taken over 10 s."
      - alert: QuoratePreVotesRefused
        # A member that cannot hear the leader asks about once a second. An election or a restart is soon over.
        expr: sum by (namespace, raftcluster) (rate(raft_prevote_rejections_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A member of {{ $labels.namespace }}/{{ $labels.raftcluster }} keeps asking for an election."
      - alert: QuorateSlowDisk
        expr: >-
          histogram_quantile(0.99,
          sum by (namespace, raftcluster, pod, le) (rate(raft_disk_wal_fsync_duration_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.pod }} takes over 50 ms to sync, at p99."
      - alert: QuorateDiskProblem
        expr: max by (namespace, raftcluster, pod) (raft_disk_problem) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.pod }} is full, corrupt or not its own."
      - alert: QuorateQuotaNearlyUsed
        expr: max by (namespace, raftcluster) (raft_kv_size_bytes / raft_kv_quota_bytes) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.raftcluster }} has used over 90% of its quota."
      - alert: QuorateCertificateExpiring
        expr: min by (namespace, raftcluster, port) (raft_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.port }} certificate of {{ $labels.namespace }}/{{ $labels.raftcluster }} expires within a week."
