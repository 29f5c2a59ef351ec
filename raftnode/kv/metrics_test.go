package kv

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func TestMetricsKeepHistoryApartFromTheSize(t *testing.T) {
	node := newFakeNode()
	node.configure(t, Settings{Quota: 1 << 20})
	for _, size := range []int{1000, 10} {
		must(node.service().Put(t.Context(), &pb.PutRequest{Key: []byte("key"), Value: make([]byte, size)}))(t)
	}
	registry := prometheus.NewPedanticRegistry()
	ok(t, registry.Register(node.store.Collector()))
	got := map[string]float64{}
	for _, family := range must(registry.Gather())(t) {
		got[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue()
	}
	equal(t, "metrics", got, map[string]float64{
		"raft_kv_size_bytes": 3 + 10 + 128, "raft_kv_history_bytes": 3 + 1000 + 128, "raft_kv_quota_bytes": 1 << 20,
	})
}
