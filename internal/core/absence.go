package core

import "time"

// absence holds back a member that has been out of touch for long enough to have missed a forced recovery. With
// others in the same state it could elect a leader, whose writes would be lost. So it first gives every member,
// learners too, the time to answer: the one that went on says so, and the node then fences this one.
type absence struct {
	// beginsAt is when this member will count as absent, unless it is in touch again before. One that has just
	// started does.
	beginsAt time.Duration
	// waitUntil is when it stops waiting for those that are silent.
	waitUntil time.Duration
}

// noteLeader records that the cluster is known to be in force: it has a leader, or has only just begun.
func (c *Core) noteLeader() { c.absence = absence{beginsAt: c.now + c.options.absence()} }

// noteQuorum records that a write quorum has answered a pre-vote.
func (c *Core) noteQuorum() {
	if c.now >= c.absence.beginsAt {
		c.absence.waitUntil = c.now + c.options.redial()
	}
	c.absence.beginsAt = c.now + c.options.absence()
}

func (c *Core) wasAbsent() bool { return c.now >= c.absence.beginsAt || c.now < c.absence.waitUntil }

func (c *Core) everyoneReplied() bool {
	for _, member := range c.log.configuration().AllMembers() {
		if !c.election.replied.has(member.ID) {
			return false
		}
	}
	return true
}
