package main

import (
	"context"
	"slices"
	"syscall"
	"time"
)

// patience is when the writer gives up on a put and tries the next. etcd never answers one that went to a dead
// leader, so a longer wait would be charged to it.
const patience = 100 * time.Millisecond

func measureFailover(ctx context.Context, c *cluster) error {
	for _, end := range []struct {
		name   string
		signal syscall.Signal
	}{{"SIGTERM", syscall.SIGTERM}, {"kill -9", syscall.SIGKILL}} {
		gap, failed, err := c.gapAround(ctx, end.signal)
		if err != nil {
			return err
		}
		c.recordTime("Longest write gap, "+end.name+" of the leader", gap)
		c.record("Writes failed or over 100 ms, "+end.name+" of the leader", float64(failed))
	}
	return nil
}

// gapAround writes through a follower while the leader ends, then starts that member again.
func (c *cluster) gapAround(ctx context.Context, signal syscall.Signal) (gap time.Duration, failed int, err error) {
	leader, err := c.leader(ctx)
	if err != nil {
		return 0, 0, err
	}
	clients, err := c.connect(1, c.members[(slices.Index(c.members, leader)+1)%voters])
	if err != nil {
		return 0, 0, err
	}
	const before, after = 200, 200
	write, stopped := put("", keys, smallValue), make(chan struct{})
	var last time.Time
	for acknowledged, signalled := 0, false; acknowledged < before+after && ctx.Err() == nil; {
		if acknowledged == before && !signalled {
			signalled = true
			go func() { leader.stop(signal); close(stopped) }()
		}
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := write(attempt, clients[0], acknowledged)
		cancel()
		switch {
		case err != nil && signalled:
			failed++
		case err == nil:
			if signalled {
				gap = max(gap, time.Since(last))
			}
			last = time.Now()
			// Writes after the leader's end count, however long it takes over that.
			if acknowledged < before || isClosed(stopped) {
				acknowledged++
			}
		}
	}
	if ctx.Err() != nil {
		return 0, 0, ctx.Err()
	}
	return gap, failed, c.start(leader)
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
