package raftnode

import (
	"context"
	"time"

	"quorate.dev/quorate/internal/core"
)

// broadcast wakes everyone who waits for the next time that something happens. Node.mu guards it.
type broadcast struct {
	next chan struct{}
}

func (s *broadcast) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *broadcast) notify() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// awaitDisk waits for a condition that only a sync can bring about.
func (n *Node) awaitDisk(ctx context.Context, reached func(*core.Core) bool) error {
	for {
		var synced <-chan struct{}
		err := n.step(func(c *core.Core) error {
			if !reached(c) {
				synced = n.synced.wait()
			}
			return nil
		})
		if synced == nil {
			return err
		}
		select {
		case <-synced:
		case <-n.working.Done():
			return ErrStopped
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
