package kv

import "github.com/prometheus/client_golang/prometheus"

// The size leaves history out, because that gives way before the quota refuses a write.
var (
	sizeMetric    = prometheus.NewDesc("raft_kv_size_bytes", "What the present data takes of the quota.", nil, nil)
	historyMetric = prometheus.NewDesc("raft_kv_history_bytes", "What past revisions take of the quota.", nil, nil)
	quotaMetric   = prometheus.NewDesc("raft_kv_quota_bytes", "The quota in force.", nil, nil)
)

// Collector reports the store's size and quota. Register it with raftnode.Node.Metrics.
func (s *Store) Collector() prometheus.Collector { return collector{s} }

type collector struct{ store *Store }

func (c collector) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, descriptions)
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	c.store.mutex.RLock()
	now := c.store.state
	values := map[*prometheus.Desc]int64{sizeMetric: now.liveBytes, historyMetric: now.historyBytes(), quotaMetric: now.settings.Quota}
	c.store.mutex.RUnlock()
	for description, value := range values {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value))
	}
}
