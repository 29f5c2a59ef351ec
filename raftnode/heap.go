package raftnode

import (
	"time"

	"quorate.dev/quorate/internal/heap"
)

// heapGauge samples the process's live heap, by which the operator tells whether a memory limit will do.
type heapGauge struct {
	bytes   uint64
	sampled time.Time
}

// live is at most a second old, since asking the runtime takes a lock.
func (g *heapGauge) live() uint64 {
	if time.Since(g.sampled) >= time.Second {
		g.bytes, g.sampled = heap.Live(), time.Now()
	}
	return g.bytes
}
