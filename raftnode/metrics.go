package raftnode

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"quorate.dev/quorate/raftnode/membership"
)

// metrics has its own registry, so that several nodes can share a process.
type metrics struct {
	registry          *prometheus.Registry
	syncs             prometheus.Histogram
	transitions       *prometheus.HistogramVec
	preVoteRejections prometheus.Counter
	leaderChanges     prometheus.Counter
}

// Metrics is where a program adds its own metrics to /metrics.
func (n *Node) Metrics() prometheus.Registerer { return n.metrics.registry }

func newMetrics(n *Node) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), lagCollector{n})
	if n.config.TLSDir != "" {
		registry.MustRegister(expiryCollector{n.config.TLSDir})
	}
	with := promauto.With(registry)
	for _, gauge := range statusGauges {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: gauge.name, Help: gauge.help},
			func() float64 { return gauge.value(&n.published.Load().status) })
	}
	m := &metrics{
		registry: registry,
		syncs: with.NewHistogram(prometheus.HistogramOpts{
			Name: "raft_disk_wal_fsync_duration_seconds", Help: "Time to make one group of log entries durable.",
			Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
		}),
		transitions: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "raft_config_transition_duration_seconds", Help: "Time of each change of voters that ended under this leader.",
			Buckets: []float64{.005, .01, .05, .1, .5, 1, 2.5, 5, 10, 30},
		}, []string{"kind", "outcome"}),
		preVoteRejections: with.NewCounter(prometheus.CounterOpts{
			Name: "raft_prevote_rejections_total", Help: "Pre-votes that this member refused.",
		}),
		leaderChanges: with.NewCounter(prometheus.CounterOpts{
			Name: "raft_leader_changes_total", Help: "Times that this member found a leader.",
		}),
	}
	// A series that first appears with a value shows no increase, so the first slow transition would pass unseen.
	for _, kind := range []membership.Kind{membership.Direct, membership.Joint} {
		for _, outcome := range []membership.Outcome{membership.Committed, membership.Aborted} {
			m.transitions.WithLabelValues(string(kind), string(outcome))
		}
	}
	return m
}

func (m *metrics) observeSync(took time.Duration) { m.syncs.Observe(took.Seconds()) }

var statusGauges = []struct {
	name, help string
	value      func(*membership.Status) float64
}{
	{"raft_ready", "1 once this member has caught up.", func(s *membership.Status) float64 { return one(s.Ready) }},
	{"raft_has_leader", "1 if this member knows a leader.", func(s *membership.Status) float64 { return one(s.Leader != 0) }},
	{"raft_is_leader", "1 if this member leads.", func(s *membership.Status) float64 { return one(s.State == membership.Leader) }},
	{"raft_is_voter", "1 if this member votes.", func(s *membership.Status) float64 { return one(s.Configuration.IsVoter(s.ID)) }},
	{"raft_disk_problem", "1 if the disk is corrupt or unusable, or if room is short.", func(s *membership.Status) float64 { return one(s.Problem != "") }},
	{"raft_commit_index", "The last entry known to be committed.", func(s *membership.Status) float64 { return float64(s.Commit) }},
	{"raft_applied_index", "The last entry applied.", func(s *membership.Status) float64 { return float64(s.Applied) }},
	{"raft_snapshot_index", "The last entry in the snapshot.", func(s *membership.Status) float64 { return float64(s.Snapshot) }},
	{
		"raft_snapshots_installed", "Snapshots received from a leader since the start.",
		func(s *membership.Status) float64 { return float64(s.SnapshotsInstalled) },
	},
	{
		"raft_config_transition_open_seconds", "How long the open change of voters has taken, or 0.",
		func(s *membership.Status) float64 {
			return one(s.Outcome == membership.InProgress) * s.TransitionTook.Seconds()
		},
	},
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// lagCollector reports on the leader only, and forgets a member as soon as the leader does.
type lagCollector struct {
	node *Node
}

var lagDescription = prometheus.NewDesc(
	"raft_log_lag_entries", "Entries by which each member is behind this leader.", []string{"id", "member", "role"}, nil)

func (lagCollector) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- lagDescription }

func (c lagCollector) Collect(metrics chan<- prometheus.Metric) {
	status := c.node.Status()
	for _, progress := range status.Progress {
		member, _ := status.Configuration.Member(progress.ID)
		role := "learner"
		if status.Configuration.IsVoter(progress.ID) {
			role = "voter"
		}
		metrics <- prometheus.MustNewConstMetric(
			lagDescription, prometheus.GaugeValue, float64(progress.Lag), progress.ID.String(), member.Name, role)
	}
}
