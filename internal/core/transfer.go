package core

import (
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

// transfer is a hand-over of leadership. New writes are held meanwhile, so that the target can catch up.
type transfer struct {
	target   *progress
	deadline time.Duration
	// askAt is the earliest time to tell the target, again, to campaign.
	askAt time.Duration
}

// Transfer starts to hand leadership to a member, or to the best one if that is zero. It ends within an
// election timeout: this member then no longer leads, or is settled again.
func (c *Core) Transfer(to ID) error {
	if err := c.refuseUnlessSettled(); err != nil || to == c.id {
		return err
	}
	target := c.progressOf(to)
	switch {
	case to == 0:
		if target = c.successor(); target == nil {
			return membership.Refuse(membership.NoHealthyQuorum, "no other voter is healthy and may lead")
		}
	case !c.mayLead(to):
		return membership.Refuse(membership.InvalidChange, "%s is not a voter that may lead", c.nameOf(to))
	case !c.healthy(target):
		return membership.Refuse(membership.LearnerBehind, "%s %s", c.nameOf(to), c.ailment(target))
	}
	if !c.canElect() {
		return membership.Refuse(membership.NoHealthyQuorum, "the members that answer could not elect another leader")
	}
	c.leading.transfer = &transfer{target: target, deadline: c.now + c.options.ElectionTimeout}
	return nil
}

// canElect guards a leader that commits on fewer voters than an election needs: it is the last there can be.
func (c *Core) canElect() bool {
	return c.log.configuration().ReadQuorum(func(id ID) bool { return c.answering(c.progressOf(id)) })
}

func (c *Core) successor() *progress {
	var best *progress
	for _, p := range c.leading.members {
		if p != c.leading.self && c.healthy(p) && c.mayLead(p.id) && (best == nil || p.match > best.match) {
			best = p
		}
	}
	return best
}

// CanHandOver reports whether this member leads and another could take over, now or after the open change.
func (c *Core) CanHandOver() bool { return c.leading != nil && c.successor() != nil && c.canElect() }

func (c *Core) driveTransfer() {
	l := c.leading
	if l.transfer == nil && c.now >= l.handOverAt && !c.shouldLead() {
		// With nobody to take over, leading on is still safe, and better than no leader.
		_ = c.Transfer(0)
	}
	t, last := l.transfer, c.log.last().Index
	switch {
	case t == nil:
	case c.now >= t.deadline || !t.target.connected:
		l.transfer, l.handOverAt = nil, c.now+c.options.ElectionTimeout/2
	case t.target.match == last && c.log.commit == last && c.now >= t.askAt:
		t.askAt = c.now + c.options.heartbeat()
		c.send(t.target.id, Message{Kind: MsgCampaignNow})
	}
}
