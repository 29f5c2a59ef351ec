package main

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	defaultSnapshotRate = 50_000_000
	liftedSnapshotRate  = 1 << 40
)

// measureJoin times a learner from being added until it has applied all that was committed by then.
func measureJoin(ctx context.Context, c *cluster) error {
	leader, clients, err := c.connectToLeader(ctx)
	if err != nil {
		return err
	}
	count := c.joinBytes / len(largeValue)
	if _, err := (load{callers: 16, count: count}).through(ctx, clients, put("large/", count, largeValue)); err != nil {
		return err
	}
	// Enough entries that etcd too has compacted its log, and sends a snapshot.
	if _, err := (load{callers: callers, count: 20_000}).through(ctx, clients, put("", keys, smallValue)); err != nil {
		return err
	}
	before, err := pacedWrites(ctx, clients[0], func() error { time.Sleep(c.duration); return nil })
	if err != nil {
		return err
	}
	start := time.Now()
	during, err := pacedWrites(ctx, clients[0], func() error { return c.join(ctx, leader, clients[0]) })
	which := ", no rate limit"
	if c.snapshotRate == defaultSnapshotRate {
		which = ", default rate limit"
	}
	c.recordTime("A learner joins"+which, time.Since(start))
	c.recordTime("p99 put before"+which, quantile(before, 0.99))
	c.recordTime("p99 put meanwhile"+which, quantile(during, 0.99))
	c.recordTime("Slowest put meanwhile"+which, quantile(during, 1))
	return err
}

func (c *cluster) join(ctx context.Context, leader *member, client *clientv3.Client) error {
	status, err := client.Status(ctx, leader.clientAddr)
	if err != nil {
		return err
	}
	learner := c.newMember()
	if c.system == etcd {
		if _, err := client.MemberAddAsLearner(ctx, []string{c.url(learner.peerAddr)}); err != nil {
			return err
		}
	}
	if err := c.start(learner); err != nil {
		return err
	}
	if c.system == quorate {
		if err := c.admin(ctx, "add", "--timeout", "5m", "-e", leader.peerAddr, learner.peerAddr); err != nil {
			return err
		}
	}
	return poll(ctx, func() (bool, error) {
		joined, err := c.status(ctx, learner)
		return err == nil && joined.RaftAppliedIndex >= status.RaftIndex, err
	})
}

// pacedWrites gives the latencies of up to 500 puts a second, for as long as a function runs.
func pacedWrites(ctx context.Context, client *clientv3.Client, meanwhile func() error) ([]time.Duration, error) {
	var (
		latencies []time.Duration
		group     errgroup.Group
		done      = make(chan struct{})
	)
	group.Go(func() error {
		write, pace := put("", keys, smallValue), time.Tick(2*time.Millisecond)
		for i := 0; !isClosed(done); i++ {
			<-pace
			start := time.Now()
			if err := write(ctx, client, i); err != nil {
				return err
			}
			latencies = append(latencies, time.Since(start))
		}
		return nil
	})
	err := meanwhile()
	close(done)
	err = errors.Join(err, group.Wait())
	return latencies, err
}
