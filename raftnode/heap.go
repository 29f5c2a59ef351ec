package raftnode

import (
	"time"

	"quorate.dev/quorate/internal/heap"
)

// heapGauge estimates the process's live heap, by which the operator tells whether a memory limit will do. The
// runtime knows it only as of the last collection, so the commands and snapshots since then count as kept. Node.mu guards it.
type heapGauge struct {
	collected uint64
	// earlier and recent are the bytes of those commands, up to the last sample and after it.
	earlier, recent uint64
	sampled         time.Time
}

func (g *heapGauge) applying(bytes int) { g.recent += uint64(bytes) }

// live samples once a second, since asking the runtime takes a lock.
func (g *heapGauge) live() uint64 {
	if time.Since(g.sampled) >= time.Second {
		g.sample(heap.Live())
	}
	return g.collected + g.earlier + g.recent
}

func (g *heapGauge) sample(collected uint64) {
	if collected != g.collected {
		// The recent commands may have come after that collection.
		g.earlier = 0
	}
	*g = heapGauge{collected: collected, earlier: g.earlier + g.recent, sampled: time.Now()}
}
