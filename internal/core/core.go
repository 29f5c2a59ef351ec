// Package core is Raft as a pure state machine: messages, ticks and finished I/O go in, and Flush gives the
// writes, messages and applies that follow. It has no I/O, clock, goroutine or global randomness.
//
// It differs from standard Raft in three ways. Elections and commits have separate quorum rules, so a term is a
// ballot that names its owner (election.go). A configuration changes directly or jointly, and a stuck change is
// aborted by appending the earlier one (change.go). Any member takes writes, and forwards them so that a
// change of leader neither fails nor repeats one (forward.go).
package core

import (
	"time"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// foundingBallot is that of the first entry. Nobody owns it, so nobody leads in it.
var foundingBallot = Ballot{Round: 1}

// Core is one member. It is not safe for concurrent use.
type Core struct {
	options Options
	now     time.Duration
	boot    uint64

	id      ID
	cluster membership.ClusterID
	// only is the one cluster that it may serve, if not zero.
	only membership.ClusterID
	// ballot only rises, and no entry of the log has a later one.
	ballot Ballot
	log    log

	// leader is zero or the owner of ballot. leading is set exactly when that is this member.
	leader    ID
	leading   *leadership
	following following
	election  election
	absence   absence

	storage   storage
	applying  applying
	proposals proposals
	reads     reads

	draining bool
	// removed: the configuration committed at removedAt leaves this member out.
	removed    bool
	removedAt  uint64
	lowest     membership.Versions
	transition transitionClock

	outbox []Message
	output Output
	err    error
}

// New starts a member from its disk, as a follower whose clock reads zero.
func New(options Options, disk Disk) (*Core, error) {
	identity := disk.Identity()
	c := &Core{options: options, boot: options.Random.Uint64() | 1, id: identity.ID, cluster: identity.Cluster}
	if err := c.log.load(disk, options.CacheBytes); err != nil {
		return nil, err
	}
	c.ballot, c.storage.ballot = identity.Ballot, identity.Ballot
	c.applying.mustRestore = c.log.snapshot.Index > 0
	c.following = following{confirmed: c.log.commit, eager: true}
	c.loseLeader()
	return c, nil
}

// Boot is the Origin.Boot of this member's proposals.
func (c *Core) Boot() uint64 { return c.boot }

// Found gives a blank member the first configuration of a cluster. Repeating it is harmless.
func (c *Core) Found(cluster membership.ClusterID, members []membership.Member, rules quorum.Rules) error {
	first := &Configuration{Cluster: cluster, Members: members, Rules: rules}
	if err := first.Validate(); err != nil {
		return membership.Refuse(membership.InvalidChange, "%v", err)
	}
	switch {
	case cluster == 0:
		return membership.Refuse(membership.InvalidChange, "the cluster id is zero")
	case c.cluster != 0 && c.cluster != cluster:
		return membership.Refuse(membership.NotBlank, "member %s already belongs to cluster %s", c.id, c.cluster)
	case !c.mayServe(cluster):
		return membership.Refuse(membership.WrongNode, "member %s may serve only cluster %s", c.id, c.only)
	case !first.Has(c.id):
		return membership.Refuse(membership.WrongNode, "member %s is not one of the founders", c.id)
	case c.log.last().Index > 0:
		return nil
	}
	// It may have a later ballot already, if a crash kept that and lost the entry.
	c.cluster = cluster
	c.adopt(foundingBallot)
	c.log.append(Entry{Position: Position{Index: 1, Ballot: foundingBallot}, Kind: EntryConfiguration, Configuration: first})
	c.noteLeader()
	c.loseLeader()
	return nil
}

// Tick moves the clock, and fires the timers that are due.
func (c *Core) Tick(now time.Duration) {
	c.now = max(c.now, now)
	switch {
	case c.leading != nil && c.now >= c.leading.heartbeatAt:
		c.heartbeat()
	case c.leading == nil && c.now >= c.election.at:
		c.electionTimeout()
	}
}

// Deadline is when the next Tick is due.
func (c *Core) Deadline() time.Duration {
	if c.leading != nil {
		return c.leading.heartbeatAt
	}
	return min(c.election.at, c.now+c.options.heartbeat())
}

// Connected says that the connection to a peer is up. What was sent before may be lost.
func (c *Core) Connected(peer ID) {
	if p := c.progressOf(peer); p != nil && peer != c.id {
		c.sendHeartbeat(p)
		c.probe(p)
	}
	if peer == c.leader {
		c.proposals.rewind()
		c.reads.askAgainAt = c.now
	}
}

// Disconnected says that the connection to a peer was closed or refused. Unlike silence, that needs no timeout.
func (c *Core) Disconnected(peer ID) {
	if peer == c.id {
		return
	}
	if p := c.progressOf(peer); p != nil {
		p.connected = false
	}
	// A candidate that got this member's vote counts too, or its crash would cost a timeout.
	if peer == c.ballot.Owner && !c.election.hurrying {
		c.loseLeader()
	}
}

// Drain says that the node is shutting down, so that it hands leadership over and is not given it again.
func (c *Core) Drain() { c.draining = true }

// Flush works out what follows from the calls since the last one.
func (c *Core) Flush() Output {
	if c.leading != nil {
		c.lead()
	}
	// Applying comes first: it frees the writes that wait for an entry of the new ballot.
	if c.output.Apply = c.nextApply(); c.output.Apply != nil {
		c.applying.inFlight = true
	}
	if c.removed && c.applying.handed == c.log.commit {
		// Only now, so that a write known to be committed gets its result.
		c.failAllProposals()
	}
	if c.leading == nil {
		c.acknowledge()
		c.forward()
		c.askToRead()
	} else {
		c.takeOwnProposals()
		c.confirmReads()
		c.replicate()
	}
	c.output.Write = c.nextWrite()
	c.releaseMessages()
	c.transition.observe(c.log.configuration().Transition.Index, c.outcome(), c.now)

	output := c.output
	c.output = Output{Messages: output.Messages[:0], Failures: output.Failures[:0]}
	if c.err != nil {
		return Output{Err: c.err}
	}
	return output
}
