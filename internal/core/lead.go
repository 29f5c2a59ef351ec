package core

import (
	"slices"
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

// leadership is what exists only while this member leads.
type leadership struct {
	// members has everyone in the window, and always this member; byID finds them.
	members []*progress
	byID    map[ID]*progress
	self    *progress
	// window is what members was made from.
	window [2]*Configuration

	heartbeatAt time.Duration
	// round numbers the heartbeats. An answer to a round shows that its sender still followed after it began.
	round uint64

	// taken has, for each boot of a member, the last forwarded write that was appended in this ballot. It
	// outlasts the member's progress, because one that is removed may be added again.
	taken map[uint64]uint64

	// released is the last entry that may be sent and written.
	released uint64

	change *openChange
	// transitionSince is when this leader began or inherited the open transition.
	transitionSince time.Duration
	// finishRound is the round that must be answered to leave a committed joint configuration, or zero.
	finishRound uint64

	transfer *transfer
	// handOverAt holds off the next unasked transfer after one has failed.
	handOverAt time.Duration
}

func (c *Core) becomeLeader() {
	self := &progress{id: c.id}
	c.leader = c.id
	c.leading = &leadership{
		members: []*progress{self}, byID: map[ID]*progress{c.id: self}, self: self,
		taken: map[uint64]uint64{}, transitionSince: c.now,
	}
	c.trackMembers()
	c.appendEntry(Entry{Kind: EntryBarrier})
	c.startRound(true)
}

func (c *Core) appendEntry(entry Entry) {
	entry.Position = Position{Index: c.log.last().Index + 1, Ballot: c.ballot}
	c.log.append(entry)
}

// pastBarrier reports whether the leader has committed an entry of its own. Until then it cannot know what
// earlier leaders committed, nor which of their configurations may yet come back.
func (c *Core) pastBarrier() bool { return c.log.at(c.log.commit).Ballot == c.ballot }

func (c *Core) progressOf(id ID) *progress {
	if c.leading == nil {
		return nil
	}
	return c.leading.byID[id]
}

// trackMembers makes the progress follow the window.
func (c *Core) trackMembers() {
	l := c.leading
	if l.window == c.Window() {
		return
	}
	l.window = c.Window()
	peers := c.Peers()
	l.members = slices.DeleteFunc(l.members, func(p *progress) bool {
		if p == l.self || slices.ContainsFunc(peers, func(m membership.Member) bool { return m.ID == p.id }) {
			return false
		}
		delete(l.byID, p.id)
		c.tellIfRemoved(p.id)
		return true
	})
	for _, peer := range peers {
		if l.byID[peer.ID] == nil {
			end := c.log.last().Index
			p := &progress{id: peer.ID, assumed: end, next: end + 1, heardAt: c.now, advancedAt: c.now}
			l.members, l.byID[peer.ID] = append(l.members, p), p
		}
	}
}

// tellIfRemoved waits for the barrier, because until then an abort in another log could bring the member back.
func (c *Core) tellIfRemoved(id ID) {
	if c.leading != nil && c.pastBarrier() && c.progressOf(id) == nil {
		c.send(id, Message{Kind: MsgRemoved, Index: c.log.commit})
	}
}

func (c *Core) receiveFromFollower(m *Message) {
	p := c.progressOf(m.From)
	if p == nil || m.Ballot != c.ballot {
		return
	}
	c.hear(p)
	switch m.Kind {
	case MsgAppendReply:
		c.receiveAcknowledgement(p, m)
	case MsgHeartbeatReply:
		p.round = max(p.round, min(m.Round, c.leading.round))
		p.applied, p.draining, p.versions = m.Applied, m.Draining, m.Versions
		c.measure(p)
	case MsgForward:
		c.receiveForward(p, m)
	default:
		c.queueRead(p, m.Origin)
	}
}

// lead does what follows from the news since the last Flush.
func (c *Core) lead() {
	self := c.leading.self
	self.heardAt, self.connected, self.draining, self.versions = c.now, true, c.draining, c.versions()
	// A leader's own copy counts only once it is synced, like anyone's.
	self.advance(c.log.synced, c.now)
	self.applied = c.applying.applied
	c.advanceCommit()
	c.measure(self)
	c.trackMembers()
	c.driveChange()
	c.driveTransfer()
}

func (c *Core) advanceCommit() {
	reached := c.log.configuration().WriteQuorumReached(func(id ID) uint64 { return c.leading.byID[id].match })
	// An entry of an earlier ballot can be on a quorum and still be overwritten.
	if reached > c.log.commit && c.log.at(reached).Ballot == c.ballot {
		c.log.commit = reached
	}
}

func (c *Core) heartbeat() {
	c.abortIfStuck()
	heard := func(id ID) bool { return id == c.id || c.now-c.leading.byID[id].heardAt < c.options.ElectionTimeout }
	if !c.log.configuration().WriteQuorum(heard) {
		c.resign()
		return
	}
	c.noteLeader()
	c.lowest = c.lowestVersions()
	c.startRound(true)
	for _, p := range c.leading.members {
		if p != c.leading.self && p.stalled(c.now, c.options.heartbeat()) {
			c.probe(p)
		}
	}
}

// startRound sends a new heartbeat to the voters, or to everyone, and gives its number.
func (c *Core) startRound(everyone bool) uint64 {
	l := c.leading
	l.round++
	l.self.round = l.round
	configuration := c.log.configuration()
	for _, p := range l.members {
		if p != l.self && (everyone || configuration.IsVoter(p.id)) {
			c.sendHeartbeat(p)
		}
	}
	if everyone {
		l.heartbeatAt = c.now + c.options.heartbeat()
	}
	return l.round
}

func (c *Core) sendHeartbeat(p *progress) {
	acknowledged := Position{Index: p.match}
	if p.match >= c.log.base.Index {
		acknowledged = c.log.at(p.match)
	}
	c.send(p.id, Message{
		Kind: MsgHeartbeat, Round: c.leading.round, Position: acknowledged, Commit: c.log.commit, Versions: c.lowest,
	})
}

// resign steps down with no successor in sight, and says so, so that the followers need not wait for silence.
func (c *Core) resign() {
	for _, p := range c.leading.members {
		if p != c.leading.self {
			c.send(p.id, Message{Kind: MsgResign})
		}
	}
	c.stepDown()
}

func (c *Core) stepDown() {
	c.endChangeWithLeadership()
	out := c.pastBarrier() && len(c.log.window()) == 1 && !c.log.configuration().Has(c.id)
	c.leading = nil
	c.loseLeader()
	c.failLeaderOnlyProposals()
	if out {
		c.leave(c.log.commit)
	}
}
