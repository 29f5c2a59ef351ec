package core

import (
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

// Status gives what the core knows. The node adds the rest.
func (c *Core) Status() membership.Status {
	configuration := c.log.configuration()
	status := membership.Status{
		ID: c.id, Cluster: c.cluster, State: c.state(), Fence: c.only, Draining: c.draining,
		Versions: c.versions(), Lowest: c.lowest,
		Ballot: c.ballot, Leader: c.leader,
		Last: c.log.last(), Commit: c.log.commit, Applied: c.applying.applied,
		Snapshot: c.log.snapshot.Index, SnapshotsInstalled: c.applying.installs,
		Configuration: *configuration.Configuration, ConfigurationIndex: configuration.index,
		Outcome: c.outcome(), TransitionTook: c.transition.took,
	}
	if c.leading == nil {
		return status
	}
	status.Settled = c.pastBarrier() && c.leading.transfer == nil && !c.changing()
	status.Progress = make([]membership.Progress, 0, len(c.leading.members))
	for _, p := range c.leading.members {
		if p == c.leading.self && !configuration.Has(c.id) {
			continue
		}
		status.Progress = append(status.Progress, membership.Progress{
			ID: p.id, Match: p.match, Lag: min(c.lag(p), c.mostLag()),
			Answering: c.answering(p), SilentFor: c.now - p.heardAt, CaughtUp: c.caughtUp(p),
			ReceivingSnapshot: p.sendingSnapshot, Draining: p.draining, Versions: p.versions,
		})
	}
	return status
}

// mostLag is what a member that has nothing lacks: the log, and the snapshot as so many of the smallest entries.
// Indexes alone would mislead, since a restore raises them to the time in microseconds.
func (c *Core) mostLag() uint64 {
	return c.log.commit - c.log.base.Index + 1 + uint64(c.applying.savedBytes)/entryOverhead
}

func (c *Core) state() membership.State {
	switch {
	case c.cluster == 0:
		return membership.Blank
	case c.fenced():
		return membership.Fenced
	case c.leading != nil:
		return membership.Leader
	case c.removed:
		return membership.Removed
	case c.election.votes != nil:
		return membership.Candidate
	}
	return membership.Follower
}

// outcome is final once the entry that ends the transition is committed and no abort follows it.
func (c *Core) outcome() membership.Outcome {
	latest, committed := c.log.configuration().Transition, c.log.window()[0]
	switch {
	case latest.Index == 0:
		return ""
	case committed.Next != nil || committed.Transition.Index != latest.Index || committed.Transition.Aborted != latest.Aborted:
		return membership.InProgress
	case latest.Aborted:
		return membership.Aborted
	}
	return membership.Committed
}

// transitionClock times the latest transition on this member's clock, since the log holds no times.
type transitionClock struct {
	index       uint64
	since, took time.Duration
	open        bool
}

func (t *transitionClock) observe(index uint64, outcome membership.Outcome, now time.Duration) {
	if index != t.index {
		*t = transitionClock{index: index, since: now}
	}
	if t.open {
		t.took = now - t.since
	}
	t.open = outcome == membership.InProgress
}

func (c *Core) versions() membership.Versions {
	return membership.Versions{Protocol: ProtocolVersion, Application: c.options.ApplicationVersion}
}

// lowestVersions does not rise while any member has yet to name its own.
func (c *Core) lowestVersions() membership.Versions {
	lowest := c.versions()
	for _, p := range c.leading.members {
		versions := p.versions
		if versions.Protocol == 0 {
			versions = c.lowest
		}
		lowest.Protocol, lowest.Application = min(lowest.Protocol, versions.Protocol), min(lowest.Application, versions.Application)
	}
	return lowest
}
