package raftnode

import (
	runtimemetrics "runtime/metrics"
	"time"
)

// heapGauge samples the process's live heap, by which the operator tells whether a memory limit will do.
type heapGauge struct {
	bytes   uint64
	sampled time.Time
}

// live is at most a second old, since asking the runtime takes a lock.
func (g *heapGauge) live() uint64 {
	if time.Since(g.sampled) >= time.Second {
		sample := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
		runtimemetrics.Read(sample)
		g.bytes, g.sampled = sample[0].Value.Uint64(), time.Now()
	}
	return g.bytes
}
