package transport

import (
	"slices"
	"sync"

	"quorate.dev/quorate/internal/core"
)

// The lanes to a peer.
const (
	urgent = iota
	bulk
	lanes
)

func laneOf(kind core.MessageKind) int {
	if kind.Urgent() {
		return urgent
	}
	return bulk
}

// messageOverhead stands for a queued message's fixed cost, so that empty ones are bounded too.
const messageOverhead = 192

func sizeOf(m *core.Message) int {
	size := messageOverhead
	for i := range m.Entries {
		size += m.Entries[i].Size()
	}
	return size
}

// lane is a bounded queue of messages for one connection.
type lane struct {
	limit  int
	filled chan struct{}

	mu    sync.Mutex
	queue []core.Message
	bytes int
	// old counts the messages that were already queued at the last expire.
	old int
}

func newLane(limit int) *lane { return &lane{limit: limit, filled: make(chan struct{}, 1)} }

// push queues the message if it fits, and reports whether the lane's writer needs waking.
func (l *lane) push(m *core.Message) (first bool) {
	size := sizeOf(m)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes+size > l.limit {
		return false
	}
	l.queue = append(l.queue, *m)
	l.bytes += size
	return len(l.queue) == 1
}

// take empties the lane. It queues in the cleared spare slice from then on, so that two slices serve for ever.
func (l *lane) take(spare []core.Message) []core.Message {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.queue
	l.queue, l.bytes, l.old = spare[:0], 0, 0
	return taken
}

// expire drops the messages that were already queued when it was last called.
func (l *lane) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.old {
		l.bytes -= sizeOf(&l.queue[i])
	}
	l.queue = slices.Delete(l.queue, 0, l.old)
	l.old = len(l.queue)
}

func (l *lane) empty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue) == 0
}
