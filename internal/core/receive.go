package core

// maxCounter is far above any real round or index, and far enough below overflow to add to.
const maxCounter = 1 << 62

// Receive takes a message from another member. One that is misaddressed or malformed is dropped.
func (c *Core) Receive(m Message) {
	if m.To != c.id || m.From == c.id || !m.wellFormed() {
		return
	}
	if c.fenced() || !c.mayServe(m.Cluster) {
		return
	}
	if c.cluster == 0 && m.Kind.fromLeader() {
		// Ids are random, so a leader that knows this one was told to add it.
		c.cluster = m.Cluster
	}
	if m.Cluster != c.cluster {
		return
	}
	switch m.Kind {
	case MsgAppend, MsgHeartbeat, MsgSnapshot, MsgCampaignNow, MsgResign:
		c.receiveFromLeader(&m)
	case MsgAppendReply, MsgHeartbeatReply, MsgForward, MsgRead:
		c.receiveFromFollower(&m)
	case MsgPreVote:
		c.answerPreVote(&m)
		c.tellIfRemoved(m.From)
	case MsgPreVoteReply:
		c.countPreVote(&m)
	case MsgVote:
		c.answerVote(&m)
	case MsgVoteGrant:
		c.countVote(&m)
	case MsgForwardReply:
		c.forwardTaken(&m)
	case MsgReadReply:
		c.grantRead(m.Origin, m.Index)
	case MsgOutdated:
		if c.leading != nil && c.ballot.Less(m.Ballot) {
			c.resign()
			c.adopt(m.Ballot)
		}
	case MsgAmIMember:
		c.tellIfRemoved(m.From)
	case MsgRemoved:
		c.learnRemoval(&m)
	}
}

func (k MessageKind) fromLeader() bool {
	return k == MsgAppend || k == MsgHeartbeat || k == MsgSnapshot
}

func (m *Message) wellFormed() bool {
	if m.From == 0 || m.Cluster == 0 || max(m.Ballot.Round, m.Position.Index, m.Index) > maxCounter {
		return false
	}
	if (m.Kind.fromLeader() || m.Kind == MsgVote) && (m.Ballot.Owner != m.From || !foundingBallot.Less(m.Ballot)) {
		return false
	}
	switch m.Kind {
	case MsgAppend:
		before := m.Position
		for i := range m.Entries {
			entry := &m.Entries[i]
			if entry.Index != before.Index+1 || entry.Ballot.Less(before.Ballot) || !entry.wellFormed() {
				return false
			}
			before = entry.Position
		}
		return !m.Ballot.Less(before.Ballot)
	case MsgSnapshot:
		s := m.Snapshot
		return s != nil && s.Configuration != nil && s.Index <= maxCounter &&
			s.ConfigurationIndex <= s.Index && !m.Ballot.Less(s.Ballot)
	default:
		return true
	}
}

func (e *Entry) wellFormed() bool {
	return e.Kind >= EntryBarrier && e.Kind <= EntryConfiguration && len(e.Data) <= MaxCommand &&
		(e.Kind == EntryConfiguration) == (e.Configuration != nil)
}
