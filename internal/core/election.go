package core

import (
	"slices"
	"time"
)

// election is a member's way to becoming leader: a timer, a pre-vote that changes nothing, then a vote.
type election struct {
	// at is when the timer fires, and delay how long the attempt after that waits. It doubles each time.
	at, delay time.Duration
	// hurrying: no leader is expected, so the timer runs on delay, not on the election timeout.
	hurrying bool

	// attempt numbers the pre-votes. replied and willing are the answers to the open one; nil if none is open.
	attempt          uint64
	replied, willing idSet
	// highestRound is the highest that a reply has named.
	highestRound uint64
	// votes are those for the present ballot, while it is this member's and not yet won.
	votes idSet
}

type idSet []ID

func (s idSet) has(id ID) bool { return slices.Contains(s, id) }

func (s *idSet) add(id ID) {
	if !s.has(id) {
		*s = append(*s, id)
	}
}

func (c *Core) randomUpTo(limit time.Duration) time.Duration {
	return time.Duration(c.options.Random.Int64N(int64(limit) + 1))
}

// awaitLeader gives the owner of the ballot an election timeout to be heard from.
func (c *Core) awaitLeader() {
	e, timeout := &c.election, c.options.ElectionTimeout
	e.at = c.now + timeout + c.randomUpTo(timeout/4) + c.reluctance()
	e.delay, e.hurrying = timeout/50, false
	e.replied, e.willing = nil, nil
}

// loseLeader is for when the leader is known to be gone, and there is no silence to wait out.
func (c *Core) loseLeader() {
	e := &c.election
	c.leader = 0
	e.delay, e.hurrying = c.options.ElectionTimeout/50, true
	e.at = c.now + c.randomUpTo(e.delay) + c.reluctance()
}

// reluctance lets the others go first. A member that should not lead still campaigns, because it may hold
// the only complete log.
func (c *Core) reluctance() time.Duration {
	if c.shouldLead() {
		return 0
	}
	return c.options.ElectionTimeout / 4
}

func (c *Core) shouldLead() bool { return !c.draining && !c.diskStuck() && c.mayLead(c.id) }

func (c *Core) mayLead(id ID) bool {
	configuration := c.log.configuration()
	member, _ := configuration.Member(id)
	return configuration.IsVoter(id) && !member.NeverLead
}

func (c *Core) electionTimeout() {
	e := &c.election
	c.leader, e.hurrying = 0, true
	e.at = c.now + e.delay + c.randomUpTo(e.delay)
	e.delay = min(2*e.delay, c.options.ElectionTimeout/2)
	switch {
	case !c.serving():
	case c.log.votesInWindow(c.id):
		c.preVote()
	default:
		// Other learners are asked only once the election drags on: dialing them all would slow it.
		asked, _ := c.PeersByNeed()
		if e.delay == c.options.ElectionTimeout/2 {
			asked = c.Peers()
		}
		for _, peer := range asked {
			c.send(peer.ID, Message{Kind: MsgAmIMember})
		}
	}
}

func (c *Core) preVote() {
	e := &c.election
	e.attempt++
	e.replied, e.willing = idSet{c.id}, idSet{c.id}
	c.canvass(Message{Kind: MsgPreVote, Position: c.log.last(), Round: e.attempt}, c.wasAbsent())
	c.campaignIfWelcome()
}

func (c *Core) canvass(m Message, learnersToo bool) {
	configuration := c.log.configuration()
	for _, member := range configuration.AllMembers() {
		if member.ID != c.id && (learnersToo || configuration.IsVoter(member.ID)) {
			c.send(member.ID, m)
		}
	}
}

func (c *Core) answerPreVote(m *Message) {
	reply := Message{Kind: MsgPreVoteReply, Round: m.Round}
	if c.leading != nil || c.now-c.following.heardAt < c.options.ElectionTimeout {
		reply.Leader = c.leader
	}
	reply.Refused = reply.Leader != 0 || m.Position.Compare(c.log.last()) < 0
	c.send(m.From, reply)
}

func (c *Core) countPreVote(m *Message) {
	e := &c.election
	if e.replied == nil || m.Round != e.attempt || !c.log.configuration().Has(m.From) {
		return
	}
	e.highestRound = max(e.highestRound, m.Ballot.Round)
	e.replied.add(m.From)
	if !m.Refused {
		e.willing.add(m.From)
	}
	c.campaignIfWelcome()
}

// campaignIfWelcome also wants replies from a write quorum: a winner that cannot commit only disrupts.
func (c *Core) campaignIfWelcome() {
	configuration := c.log.configuration()
	if !configuration.WriteQuorum(c.election.replied.has) {
		return
	}
	c.noteQuorum()
	if configuration.ReadQuorum(c.election.willing.has) && (!c.wasAbsent() || c.everyoneReplied()) {
		c.campaign()
	}
}

func (c *Core) campaign() {
	e := &c.election
	c.adopt(Ballot{Round: max(c.ballot.Round, e.highestRound) + 1, Owner: c.id})
	e.replied, e.willing, e.votes = nil, nil, idSet{c.id}
	// Two syncs lie ahead, and a new attempt would throw them away.
	e.hurrying, e.at = true, c.now+c.options.heartbeat()+e.delay+c.randomUpTo(e.delay)
	c.canvass(Message{Kind: MsgVote, Position: c.log.last()}, false)
}

// answerVote pays no heed to this member's own configuration: it may have been promoted and not have heard.
// A ballot names its owner, so taking it on is the vote.
func (c *Core) answerVote(m *Message) {
	if m.Ballot.Less(c.ballot) || m.Position.Compare(c.log.last()) < 0 {
		return
	}
	c.adopt(m.Ballot)
	c.awaitLeader()
	c.send(m.From, Message{Kind: MsgVoteGrant})
}

func (c *Core) countVote(m *Message) {
	if c.election.votes != nil && m.Ballot == c.ballot && c.log.configuration().IsVoter(m.From) {
		c.election.votes.add(m.From)
		c.leadIfElected()
	}
}

func (c *Core) leadIfElected() {
	e := &c.election
	if e.votes != nil && c.storage.ballot == c.ballot && c.log.configuration().ReadQuorum(e.votes.has) {
		e.replied, e.willing, e.votes = nil, nil, nil
		c.becomeLeader()
	}
}

// adopt moves on to a ballot, if it is later, and leaves behind all that belonged to the earlier one.
func (c *Core) adopt(ballot Ballot) {
	if !c.ballot.Less(ballot) {
		return
	}
	if c.leading != nil {
		c.stepDown()
	}
	c.ballot, c.leader, c.election.votes = ballot, 0, nil
	// Every later leader holds what is committed.
	c.following = following{confirmed: c.log.commit, eager: true}
	c.reads.askAgainAt = c.now
}
