# A check with no exp_alerts wants silence.
rule_files: [../files/alerts.yaml]
tests:
  - name: no member knows a leader
    interval: 1m
    input_series:
      - {series: 'raft_has_leader{namespace="ns", raftcluster="demo", pod="demo-0"}', values: '0x10'}
      - {series: 'raft_has_leader{namespace="ns", raftcluster="demo", pod="demo-1"}', values: '1 1 1 0x7'}
    alert_rule_test:
      - alertname: QuorateNoLeader
        eval_time: 2m
      - alertname: QuorateNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: critical}
            exp_annotations: {summary: "ns/demo has no leader, and takes no writes."}
  - name: every pod is down
    interval: 1m
    input_series:
      - {series: 'quorate_cluster_condition{namespace="ns", raftcluster="demo", type="Available", reason="WaitingForLeader"}', values: '0x10'}
    alert_rule_test:
      - alertname: QuorateNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: critical}
            exp_annotations: {summary: "ns/demo has no leader, and takes no writes."}
  - name: scaled to zero, or paused
    interval: 1m
    input_series:
      - {series: 'quorate_cluster_condition{namespace="ns", raftcluster="demo", type="Available", reason="Stopped"}', values: '0x20'}
      - {series: 'quorate_cluster_condition{namespace="ns", raftcluster="demo", type="Stalled", reason="Paused"}', values: '1x20'}
      - {series: 'quorate_cluster_fault_tolerance{namespace="ns", raftcluster="demo", of="members"}', values: '0x20'}
      - {series: 'quorate_cluster_members{namespace="ns", raftcluster="demo", role="voter"}', values: '3x20'}
      - {series: 'quorate_cluster_replicas{namespace="ns", raftcluster="demo"}', values: '0x20'}
    alert_rule_test:
      - alertname: QuorateNoLeader
        eval_time: 15m
      - alertname: QuorateStalled
        eval_time: 15m
      - alertname: QuorateNoFaultTolerance
        eval_time: 15m
  - name: a voter is down
    interval: 1m
    input_series:
      - {series: 'quorate_cluster_fault_tolerance{namespace="ns", raftcluster="demo", of="members"}', values: '1 1 0x20'}
      - {series: 'quorate_cluster_members{namespace="ns", raftcluster="demo", role="voter"}', values: '3x14 2x5'}
      - {series: 'quorate_cluster_replicas{namespace="ns", raftcluster="demo"}', values: '3x20'}
    alert_rule_test:
      - alertname: QuorateNoFaultTolerance
        eval_time: 8m
      - alertname: QuorateNoFaultTolerance
        eval_time: 13m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning}
            exp_annotations: {summary: "ns/demo stops if it loses one more member."}
      - alertname: QuorateNoFaultTolerance
        eval_time: 18m
  - name: stalled
    interval: 1m
    input_series:
      - {series: 'quorate_cluster_condition{namespace="ns", raftcluster="demo", type="Stalled", reason="PodStuck"}', values: '1x10'}
    alert_rule_test:
      - alertname: QuorateStalled
        eval_time: 3m
      - alertname: QuorateStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning, reason: PodStuck}
            exp_annotations: {summary: "ns/demo cannot reach its spec: PodStuck."}
  - name: a learner lags
    interval: 1m
    input_series:
      - {series: 'raft_log_lag_entries{namespace="ns", raftcluster="demo", member="demo-3", role="learner"}', values: '10001x10'}
      - {series: 'raft_log_lag_entries{namespace="ns", raftcluster="demo", member="demo-4", role="learner"}', values: '10000x10'}
    alert_rule_test:
      - alertname: QuorateLearnerLagging
        eval_time: 4m
      - alertname: QuorateLearnerLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning, member: demo-3}
            exp_annotations: {summary: "Learner ns/demo-3 is not catching up."}
  - name: a transition is still open
    interval: 1m
    input_series:
      - {series: 'raft_config_transition_open_seconds{namespace="ns", raftcluster="demo"}', values: '0 9 69 0'}
    alert_rule_test:
      - alertname: QuorateTransitionSlow
        eval_time: 1m
      - alertname: QuorateTransitionSlow
        eval_time: 2m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning}
            exp_annotations: {summary: "A change of voters in ns/demo has taken over 10 s."}
      - alertname: QuorateTransitionSlow
        eval_time: 3m
  - name: a quick transition ends, then a slow one
    interval: 1m
    input_series:
      - {series: 'raft_config_transition_duration_seconds_count{namespace="ns", raftcluster="demo"}', values: '0 0 1 1 1 2x20'}
      - {series: 'raft_config_transition_duration_seconds_bucket{namespace="ns", raftcluster="demo", le="10"}', values: '0 0 1x23'}
    alert_rule_test:
      - alertname: QuorateTransitionSlow
        eval_time: 4m
      - alertname: QuorateTransitionSlow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning}
            exp_annotations: {summary: "A change of voters in ns/demo has taken over 10 s."}
      - alertname: QuorateTransitionSlow
        eval_time: 20m
  - name: one election, then a member that is cut off
    interval: 1m
    input_series:
      - {series: 'raft_prevote_rejections_total{namespace="ns", raftcluster="demo"}', values: '0 20x20 80+60x20'}
    alert_rule_test:
      - alertname: QuoratePreVotesRefused
        eval_time: 15m
      - alertname: QuoratePreVotesRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning}
            exp_annotations: {summary: "A member of ns/demo keeps asking for an election."}
  - name: one disk is slow
    interval: 1m
    input_series:
      - {series: 'raft_disk_wal_fsync_duration_seconds_bucket{namespace="ns", raftcluster="demo", pod="demo-0", le="0.05"}', values: '0+90x20'}
      - {series: 'raft_disk_wal_fsync_duration_seconds_bucket{namespace="ns", raftcluster="demo", pod="demo-0", le="0.1"}', values: '0+100x20'}
      - {series: 'raft_disk_wal_fsync_duration_seconds_bucket{namespace="ns", raftcluster="demo", pod="demo-0", le="+Inf"}', values: '0+100x20'}
      - {series: 'raft_disk_wal_fsync_duration_seconds_bucket{namespace="ns", raftcluster="demo", pod="demo-1", le="0.05"}', values: '0+100x20'}
      - {series: 'raft_disk_wal_fsync_duration_seconds_bucket{namespace="ns", raftcluster="demo", pod="demo-1", le="0.1"}', values: '0+100x20'}
      - {series: 'raft_disk_wal_fsync_duration_seconds_bucket{namespace="ns", raftcluster="demo", pod="demo-1", le="+Inf"}', values: '0+100x20'}
    alert_rule_test:
      - alertname: QuorateSlowDisk
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning, pod: demo-0}
            exp_annotations: {summary: "The disk of ns/demo-0 takes over 50 ms to sync, at p99."}
  - name: a disk is full
    interval: 1m
    input_series:
      - {series: 'raft_disk_problem{namespace="ns", raftcluster="demo", pod="demo-0"}', values: '0 0 1x10'}
    alert_rule_test:
      - alertname: QuorateDiskProblem
        eval_time: 4m
      - alertname: QuorateDiskProblem
        eval_time: 8m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning, pod: demo-0}
            exp_annotations: {summary: "The disk of ns/demo-0 is full, corrupt or not its own."}
  - name: the data grows
    interval: 1m
    input_series:
      - {series: 'raft_kv_size_bytes{namespace="ns", raftcluster="demo"}', values: '80x11 95x15'}
      - {series: 'raft_kv_quota_bytes{namespace="ns", raftcluster="demo"}', values: '100x30'}
    alert_rule_test:
      - alertname: QuorateQuotaNearlyUsed
        eval_time: 11m
      - alertname: QuorateQuotaNearlyUsed
        eval_time: 24m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning}
            exp_annotations: {summary: "ns/demo has used over 90% of its quota."}
  - name: a certificate is not renewed
    interval: 1m
    input_series:
      - {series: 'raft_certificate_expiry_timestamp_seconds{namespace="ns", raftcluster="demo", port="peer"}', values: '500000x70'}
      - {series: 'raft_certificate_expiry_timestamp_seconds{namespace="ns", raftcluster="demo", port="client"}', values: '5000000x70'}
    alert_rule_test:
      - alertname: QuorateCertificateExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: {namespace: ns, raftcluster: demo, severity: warning, port: peer}
            exp_annotations: {summary: "The peer certificate of ns/demo expires within a week."}
