package core

import "bytes"

// history is what the cluster as a whole has decided.
type history struct {
	// committed and applied hold index i at i-1.
	committed []commitment
	applied   []Entry
	appliedAt map[Origin]uint64
}

type commitment struct {
	Position
	// by is the ballot of the first member that knew.
	by Ballot
}

// check holds a node, and what it is about to do, to the rules that are always true.
func (c *cluster) check(n *node, output *Output) {
	c.checkCommits(n)
	c.checkLeaderIsComplete(n)
	c.expect(output.Write == nil || n.write == nil, "%s has one Write in flight", n.name)
	c.expect(output.Apply == nil || n.apply == nil, "%s has one Apply in flight", n.name)
	for i := range output.Messages {
		m := &output.Messages[i]
		c.expect(!n.disk.identity.Ballot.Less(m.Ballot), "%s speaks only in a ballot that is durable", n.name)
		c.expect(m.Kind != MsgAppendReply || m.Refused || m.Index <= n.disk.last(), "%s acknowledges only what is synced", n.name)
	}
	if grant := output.Read; grant.Ticket != 0 {
		c.expect(grant.Index >= n.readFloors[grant.Ticket-1], "%s reads nothing stale", n.name)
	}
}

func (c *cluster) checkCommits(n *node) {
	l := &n.log
	c.expect(l.commit >= n.checkedCommit, "the commit index of %s only rises", n.name)
	if n.leads() && l.commit > n.checkedCommit {
		synced := func(member ID) bool {
			disk := c.node(nameOf(member)).disk
			return disk.logs(l.at(l.commit)) || disk.snapshot.Index >= l.commit
		}
		// The leader may have appended the next configuration since it counted.
		counted := false
		for _, configuration := range l.window() {
			counted = counted || configuration.WriteQuorum(synced)
		}
		c.expect(counted, "a write quorum has synced what %s commits", n.name)
	}
	for index := max(n.checkedCommit+1, l.base.Index); index <= l.commit; index++ {
		if index > uint64(len(c.committed)) {
			c.committed = append(c.committed, commitment{l.at(index), n.ballot})
		}
		c.expect(c.committed[index-1].Position == l.at(index), "%s commits the same entry %d as the others", n.name, index)
	}
	n.checkedCommit = l.commit
}

func (c *cluster) checkLeaderIsComplete(n *node) {
	if !n.leads() {
		return
	}
	for _, entry := range c.committed[n.log.commit:] {
		c.expect(n.ballot.Less(entry.by) || n.log.has(entry.Position), "leader %s holds committed entry %d", n.name, entry.Index)
	}
}

func (c *cluster) checkApplied(n *node, entry Entry) {
	c.expect(entry.Index == n.applied+1, "%s applies entry %d, not %d", n.name, n.applied+1, entry.Index)
	if entry.Index > uint64(len(c.applied)) {
		c.applied = append(c.applied, entry)
	}
	first := c.applied[entry.Index-1]
	c.expect(first.Position == entry.Position && first.Origin == entry.Origin && bytes.Equal(first.Data, entry.Data),
		"%s applies the same entry %d as the others", n.name, entry.Index)
	if entry.Kind == EntryCommand {
		earlier := c.appliedAt[entry.Origin]
		c.expect(earlier == 0 || earlier == entry.Index, "the write at %d is not applied again at %d", earlier, entry.Index)
		c.appliedAt[entry.Origin] = entry.Index
	}
}

func (c *cluster) checkSnapshot(snapshot *Snapshot) {
	want := Snapshot{Position: c.applied[snapshot.Index-1].Position}
	for _, entry := range c.applied[:snapshot.Index] {
		if entry.Configuration != nil {
			want.Configuration, want.ConfigurationIndex = entry.Configuration, entry.Index
		}
	}
	c.expect(snapshot.Position == want.Position && snapshot.ConfigurationIndex == want.ConfigurationIndex &&
		votersOf(snapshot.Configuration) == votersOf(want.Configuration),
		"snapshot %d carries the configuration in force there", snapshot.Index)
}

func (h *history) commandsThrough(index uint64) []string {
	var commands []string
	for _, entry := range h.applied[:index] {
		if entry.Kind == EntryCommand {
			commands = append(commands, string(entry.Data))
		}
	}
	return commands
}
