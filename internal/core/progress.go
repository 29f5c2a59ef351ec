package core

import (
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

// progress is the leader's view of one member.
type progress struct {
	id ID
	// match is the last entry that it has synced, and next the first not yet sent. match < next.
	match, next uint64
	// assumed is where its log is taken to end until it says otherwise, which saves a new leader a round trip.
	assumed uint64
	// probing: where its log ends is unknown, so no entries are sent.
	probing bool
	// commitSent is the highest commit index that it has been sent and can use.
	commitSent uint64

	// sendingSnapshot: a stream is running. snapshot is where the last one ends, and snapshotAt the earliest
	// time for another.
	sendingSnapshot bool
	snapshot        uint64
	snapshotAt      time.Duration

	// connected: it has spoken since it was added or its connection broke.
	connected           bool
	heardAt, advancedAt time.Duration
	// round is the latest that it has answered.
	round uint64

	// match and applied must reach mustApply for it to be caught up: a few entries can hold a lot of data.
	applied, mustApply uint64
	// levelUntil is how long it counts as within the allowed lag, so that a burst does not make that flicker.
	levelUntil time.Duration
	draining   bool
	versions   membership.Versions

	reads []queuedRead
}

func (p *progress) advance(match uint64, now time.Duration) {
	if match > p.match {
		p.match, p.advancedAt = match, now
	}
}

// stalled reports whether it owes an answer that is overdue, so that a message may have been lost.
func (p *progress) stalled(now, patience time.Duration) bool {
	return p.probing || p.match+1 < p.next && now-p.advancedAt >= patience
}

func (c *Core) hear(p *progress) {
	if !p.connected {
		// It may have restarted, and be loading its state.
		p.mustApply, p.levelUntil = c.applying.applied, 0
	}
	p.connected, p.heardAt = true, c.now
}

func (c *Core) lag(p *progress) uint64 {
	return max(c.log.commit-min(p.match, c.log.commit), c.applying.applied-min(p.applied, c.applying.applied))
}

// measure looks at the lag just after news of the member, when it is known best.
func (c *Core) measure(p *progress) {
	moving := p.match >= c.log.commit || c.now-p.advancedAt < c.options.ElectionTimeout
	if moving && p.match > 0 && min(p.match, p.applied) >= p.mustApply && c.lag(p) <= c.options.MaxLagEntries {
		p.levelUntil = c.now + c.options.ElectionTimeout
	}
}

func (c *Core) answering(p *progress) bool {
	return p == c.leading.self || p.connected && c.now-p.heardAt < c.options.ElectionTimeout
}

func (c *Core) caughtUp(p *progress) bool {
	return c.answering(p) && c.now < p.levelUntil && !p.sendingSnapshot
}

// healthy reports whether a change or a transfer may rely on the member.
func (c *Core) healthy(p *progress) bool { return p != nil && c.caughtUp(p) && !p.draining }
