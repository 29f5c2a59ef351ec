package core

import (
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

// openChange is a change that was accepted, and whose caller waits for its result.
type openChange struct {
	target *Configuration
	// round must be answered by the deadline for it to be appended.
	round    uint64
	deadline time.Duration
	// index is that of its first entry, once appended.
	index uint64
}

// Change starts a change of configuration, or refuses it. If it starts, an Output.Change ends it.
func (c *Core) Change(change membership.Change) error {
	if err := c.refuseUnlessSettled(); err != nil {
		return err
	}
	if present := c.log.configuration().index; change.Base != present {
		return membership.Refuse(membership.StaleBase,
			"planned against configuration %d, but %d is in force", change.Base, present)
	}
	target := &Configuration{Cluster: c.cluster, Members: change.Members, Rules: change.Rules}
	if err := target.Validate(); err != nil {
		return membership.Refuse(membership.InvalidChange, "%v", err)
	}
	if err := c.refuseUnlessReadyFor(target, 0); err != nil {
		return err
	}
	c.leading.change = &openChange{target: target, round: c.startRound(true), deadline: c.now + c.options.ElectionTimeout/2}
	return nil
}

func (c *Core) refuseUnlessSettled() error {
	switch {
	case c.leading == nil:
		return c.notLeader()
	case !c.pastBarrier():
		return membership.Refuse(membership.UncommittedLeaderLog, "the leader has not yet committed an entry of its own")
	case c.leading.transfer != nil:
		return membership.Refuse(membership.ChangeInFlight, "leadership is being handed over")
	case c.changing():
		return membership.Refuse(membership.ChangeInFlight, "another change of configuration has not ended")
	}
	return nil
}

func (c *Core) notLeader() error {
	if c.leader == 0 {
		return membership.Refuse(membership.NotLeader, "%s does not lead, and knows no leader", c.nameOf(c.id))
	}
	return membership.Refuse(membership.NotLeader, "%s does not lead; %s does", c.nameOf(c.id), c.nameOf(c.leader))
}

func (c *Core) changing() bool {
	return c.leading.change != nil || len(c.log.window()) > 1 || c.log.configuration().Next != nil
}

func (c *Core) nameOf(id ID) string {
	if member, _ := c.log.configuration().Member(id); member.Name != "" {
		return member.Name
	}
	return "member " + id.String()
}

// healthySince gives those who are healthy and have answered a round.
func (c *Core) healthySince(round uint64) func(ID) bool {
	return func(id ID) bool {
		p := c.progressOf(id)
		return c.healthy(p) && p.round >= round
	}
}

func (c *Core) refuseUnlessReadyFor(target *Configuration, round uint64) error {
	present, healthy := c.log.configuration(), c.healthySince(round)
	for _, voter := range target.Rules.Voters() {
		switch {
		case present.IsVoter(voter) || healthy(voter):
		case !present.Has(voter):
			return membership.Refuse(membership.LearnerBehind, "member %s must join as a learner before it votes", voter)
		default:
			return membership.Refuse(membership.LearnerBehind, "%s %s", c.nameOf(voter), c.ailment(c.progressOf(voter)))
		}
	}
	if !target.Rules.Satisfied(healthy) {
		return membership.Refuse(membership.NoHealthyQuorum,
			"the healthy members would not form a read and a write quorum afterwards")
	}
	answered := func(id ID) bool { p := c.progressOf(id); return c.answering(p) && p.round >= round }
	if !present.WriteQuorum(answered) {
		return membership.Refuse(membership.NoHealthyQuorum, "the members that answer do not form a write quorum now")
	}
	return nil
}

func (c *Core) ailment(p *progress) string {
	switch {
	case p.draining:
		return "is shutting down"
	case c.answering(p) && !c.caughtUp(p):
		return "has not caught up"
	}
	return "does not answer"
}

// driveChange takes the next step of a change, whether this leader began it or inherited it.
func (c *Core) driveChange() {
	c.abortIfStuck()
	change, present := c.leading.change, c.log.configuration()
	switch {
	case change != nil && change.index == 0:
		c.beginChange(change)
	case !c.pastBarrier() || present.index > c.log.commit:
	case present.Next != nil:
		c.leaveJoint(present.Next)
	case change != nil && present.Transition.Index == change.index && present.Transition.Aborted:
		c.endChange(ChangeResult{Outcome: membership.Aborted})
	case change != nil:
		c.endChange(ChangeResult{Outcome: membership.Committed})
	}
}

func (c *Core) beginChange(change *openChange) {
	if err := c.refuseUnlessReadyFor(change.target, change.round); err != nil {
		if c.now >= change.deadline {
			c.endChange(ChangeResult{Err: err})
		}
		return
	}
	present, first := c.log.configuration(), change.target
	index := c.log.last().Index + 1
	first.Transition = present.Transition
	if !first.Rules.Equal(present.Rules) {
		first.Transition = membership.Transition{
			Index: index, Kind: membership.KindOf(present.Rules, first.Rules),
			From: present.Rules.Voters(), To: first.Rules.Voters(),
		}
		if first.Transition.Kind == membership.Joint {
			first = &Configuration{
				Cluster: c.cluster, Members: present.Members, Rules: present.Rules, Next: first, Transition: first.Transition,
			}
		}
	}
	if err := c.appendConfiguration(first); err != nil {
		c.endChange(ChangeResult{Err: err})
		return
	}
	change.index, c.leading.transitionSince = index, c.now
}

// leaveJoint passes the point of no return, so the target's quorums must answer once more first.
func (c *Core) leaveJoint(target *Configuration) {
	l := c.leading
	if l.finishRound == 0 {
		l.finishRound = c.startRound(true)
	}
	if target.Rules.Satisfied(c.healthySince(l.finishRound)) {
		// A refusal leaves the joint configuration in force, and it is aborted in time.
		_ = c.appendConfiguration(target)
	}
}

// appendConfiguration is the only way that a leader's configuration changes. Barrier and overlap together keep
// every commit in the log of every later leader.
func (c *Core) appendConfiguration(next *Configuration) error {
	if !c.pastBarrier() {
		return membership.Refuse(membership.UncommittedLeaderLog, "the leader has not yet committed an entry of its own")
	}
	for _, earlier := range c.log.window() {
		if !next.Overlaps(earlier.Configuration) {
			return membership.Refuse(membership.NoOverlap, "its quorums can miss those of configuration %d", earlier.index)
		}
	}
	c.appendEntry(Entry{Kind: EntryConfiguration, Configuration: next})
	c.leading.finishRound = 0
	c.trackMembers()
	// The round that reads wait for may not have gone to the new voters.
	c.startRound(true)
	return nil
}

func (c *Core) endChange(result ChangeResult) {
	c.leading.change, c.output.Change = nil, &result
}

func (c *Core) endChangeWithLeadership() {
	switch change := c.leading.change; {
	case change == nil:
	case change.index == 0:
		c.endChange(ChangeResult{Err: membership.Refuse(membership.NotLeader, "leadership was lost before the change began")})
	default:
		c.endChange(ChangeResult{Err: ErrUnknownOutcome})
	}
}
