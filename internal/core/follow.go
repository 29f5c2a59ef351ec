package core

import "time"

// following is what a member knows of the leader of its ballot.
type following struct {
	heardAt time.Duration
	// confirmed is the last entry known to be in that leader's log too. The commit index never passes it.
	confirmed uint64
	// acknowledged is the last entry that the leader was told is synced. replyDue: tell it again anyway.
	acknowledged uint64
	replyDue     bool
	// eager: report each Apply until level with leaderCommit, so that catching up waits for no heartbeat.
	eager        bool
	leaderCommit uint64
}

func (c *Core) receiveFromLeader(m *Message) {
	if m.Ballot.Less(c.ballot) {
		if m.Kind.fromLeader() {
			c.send(m.From, Message{Kind: MsgOutdated})
		}
		return
	}
	if !m.Kind.fromLeader() {
		c.receiveHandOver(m)
		return
	}
	c.adopt(m.Ballot)
	c.leader, c.following.heardAt = m.From, c.now
	c.noteLeader()
	c.awaitLeader()
	switch m.Kind {
	case MsgAppend:
		c.receiveEntries(m)
	case MsgHeartbeat:
		c.receiveHeartbeat(m)
	default:
		c.receiveSnapshot(m.Snapshot)
	}
}

func (c *Core) receiveHandOver(m *Message) {
	switch {
	case m.Ballot != c.ballot || m.From != c.ballot.Owner:
	case m.Kind == MsgResign:
		c.loseLeader()
	case c.log.configuration().IsVoter(c.id):
		// No pre-vote: the others have just heard the leader, and would refuse it.
		c.campaign()
	}
}

func (c *Core) receiveEntries(m *Message) {
	f, l := &c.following, &c.log
	if m.Position.Index > l.commit && !l.has(m.Position) {
		hint := l.at(max(l.mayMatch(m.Position), l.commit))
		c.send(m.From, Message{Kind: MsgAppendReply, Refused: true, Index: m.Position.Index, Position: hint})
		return
	}
	f.confirmed = max(f.confirmed, m.Position.Index)
	f.replyDue = f.replyDue || m.Probe
	for i := range m.Entries {
		entry := &m.Entries[i]
		if entry.Index <= f.confirmed {
			continue
		}
		if !l.has(entry.Position) {
			// The leader resends what a slow disk makes us drop.
			if c.diskBehind() || entry.Ballot.Less(l.at(entry.Index-1).Ballot) {
				break
			}
			if entry.Index <= l.last().Index {
				l.truncate(entry.Index - 1)
			}
			l.append(*entry)
		}
		f.confirmed = entry.Index
	}
	c.followCommit(m.Commit)
}

func (c *Core) receiveHeartbeat(m *Message) {
	l := &c.log
	switch acknowledged := m.Position; {
	case l.has(acknowledged):
		c.following.confirmed = max(c.following.confirmed, acknowledged.Index)
	case acknowledged.Index > l.last().Index, acknowledged.Index > l.commit && acknowledged.Ballot != Ballot{}:
		c.err = ErrRolledBack
		return
	}
	c.followCommit(m.Commit)
	// Only a leader that knows of the removal can have added this member again.
	c.removed, c.lowest = c.removed && m.Commit < c.removedAt, m.Versions
	c.send(m.From, Message{
		Kind: MsgHeartbeatReply, Round: m.Round, Applied: c.applying.applied, Draining: c.draining, Versions: c.versions(),
	})
}

func (c *Core) receiveSnapshot(snapshot *Snapshot) {
	f, l := &c.following, &c.log
	f.replyDue = true
	switch {
	case snapshot.Index <= l.commit || c.Installing():
		return
	case !l.has(snapshot.Position):
		c.install(snapshot)
	}
	f.confirmed = max(f.confirmed, snapshot.Index)
	c.followCommit(snapshot.Index)
}

func (c *Core) install(snapshot *Snapshot) {
	f, l := &c.following, &c.log
	// Until the snapshot is durable, only what was both committed and synced may be acknowledged.
	l.synced = min(l.synced, l.commit)
	l.submitted = l.synced
	l.reset(*snapshot)
	c.storage.install, c.storage.compact = snapshot, 0
	c.applying.mustRestore = true
	c.applying.installs++
	c.proposalsSkipped(snapshot.Ballot)
	f.confirmed, f.eager = snapshot.Index, true
}

func (c *Core) followCommit(leaderCommit uint64) {
	f := &c.following
	f.leaderCommit = max(f.leaderCommit, leaderCommit)
	c.log.commit = max(c.log.commit, min(f.leaderCommit, f.confirmed))
}

func (c *Core) acknowledge() {
	f := &c.following
	durable := min(f.confirmed, c.log.synced)
	if c.leader != 0 && (durable > f.acknowledged || f.replyDue) {
		f.acknowledged, f.replyDue = durable, false
		c.send(c.leader, Message{Kind: MsgAppendReply, Index: durable, Applied: c.applying.applied})
	}
}

// learnRemoval ignores a leader that spoke before this member was added.
func (c *Core) learnRemoval(m *Message) {
	told := Position{Index: m.Index, Ballot: m.Ballot}
	known := Position{Index: c.log.configuration().index, Ballot: c.log.last().Ballot}
	if c.leading == nil && told.Compare(known) >= 0 {
		c.leave(m.Index)
	}
}

func (c *Core) leave(commit uint64) {
	c.removed, c.removedAt, c.leader = true, max(c.removedAt, commit), 0
	c.election.replied, c.election.willing, c.election.votes = nil, nil, nil
}
