package raftnode

import (
	"context"
	"iter"
	"slices"
	"time"

	"quorate.dev/quorate/internal/version"
	"quorate.dev/quorate/raftnode/membership"
)

// watchInterval is the longest that a watcher goes without a status, so that it sees lag and can tell silence.
const watchInterval = 900 * time.Millisecond

// publication is a status that is never changed again.
type publication struct {
	status membership.Status
	// superseded is closed when a later status differs in a way that matters.
	superseded chan struct{}
}

// Status gives what the node knows now. It is cheap. Do not change what it points to.
func (n *Node) Status() membership.Status { return n.published.Load().status }

// Watch gives the status at once, whenever the state, the leader, the configuration or a member's health changes,
// and at least every second. A slow reader skips to the latest. It ends with the context or the node.
func (n *Node) Watch(ctx context.Context) iter.Seq[membership.Status] {
	return func(yield func(membership.Status) bool) {
		for {
			latest := n.published.Load()
			if !yield(latest.status) {
				return
			}
			select {
			case <-latest.superseded:
			case <-time.After(watchInterval):
			case <-ctx.Done():
				return
			case <-n.running.Done():
				return
			}
		}
	}
}

// await gives the first status that meets a condition.
func (n *Node) await(ctx context.Context, reached func(*membership.Status) bool) (membership.Status, error) {
	for status := range n.Watch(ctx) {
		if reached(&status) {
			return status, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return membership.Status{}, err
	}
	return membership.Status{}, ErrStopped
}

// publish needs Node.mu.
func (n *Node) publish(status membership.Status) {
	status.Name, status.Build, status.LiveHeap = n.config.Name, version.Version, n.heap.live()
	if status.Leader != 0 {
		status.LeaderAdvertises = n.transport.Advertised(status.Leader)
	}
	before := n.published.Load()
	if alike(&before.status, &status) {
		n.published.Store(&publication{status, before.superseded})
		return
	}
	n.trackLeadership(&status)
	n.published.Store(&publication{status, make(chan struct{})})
	close(before.superseded)
	n.report(&before.status, &status)
}

// alike ignores the counters, which move with every write.
func alike(a, b *membership.Status) bool {
	return a.State == b.State && a.Problem == b.Problem && a.Ready == b.Ready && a.Draining == b.Draining && a.Fence == b.Fence &&
		a.Staged == b.Staged && a.Lowest == b.Lowest && a.Ballot == b.Ballot && a.Leader == b.Leader && a.LeaderAdvertises == b.LeaderAdvertises &&
		a.ConfigurationIndex == b.ConfigurationIndex && a.Outcome == b.Outcome && a.Settled == b.Settled &&
		slices.EqualFunc(a.Progress, b.Progress, func(p, q membership.Progress) bool {
			return p.ID == q.ID && p.Answering == q.Answering && p.CaughtUp == q.CaughtUp &&
				p.ReceivingSnapshot == q.ReceivingSnapshot && p.Draining == q.Draining
		})
}

// report logs and counts what changed.
func (n *Node) report(before, now *membership.Status) {
	if now.State != before.State || now.Leader != before.Leader {
		leader, _ := now.Configuration.Member(now.Leader)
		n.logger.Info("State", "state", now.State, "id", now.ID, "leader", leader.Name, "round", now.Ballot.Round)
	}
	if now.Leader != 0 && (now.Leader != before.Leader || now.Ballot != before.Ballot) {
		n.metrics.leaderChanges.Inc()
	}
	if now.ConfigurationIndex != before.ConfigurationIndex && now.ConfigurationIndex > 0 {
		n.logger.Info("Configuration", "index", now.ConfigurationIndex, "members", len(now.Configuration.AllMembers()),
			"voters", len(now.Configuration.Rules.Voters()), "joint", now.Configuration.Next != nil)
	}
	if now.State == membership.Leader && before.Outcome == membership.InProgress && now.Outcome != membership.InProgress {
		kind := now.Configuration.Transition.Kind
		n.logger.Info("Transition ended", "kind", kind, "outcome", now.Outcome, "took", now.TransitionTook)
		n.metrics.transitions.WithLabelValues(string(kind), string(now.Outcome)).Observe(now.TransitionTook.Seconds())
	}
	if now.Problem != before.Problem && now.Problem != "" && n.core != nil {
		n.logger.Warn("Disk space is short", "problem", now.Problem)
	}
	if now.Ready && !before.Ready {
		n.logger.Info("Ready", "applied", now.Applied)
	}
}
