package core

// forward sends this member's proposals to the leader. Each message names the write before it, so that the
// leader sees a gap or a repeat.
func (c *Core) forward() {
	ps := &c.proposals
	if c.leader == 0 || !ps.aimAt(c.ballot) {
		return
	}
	if c.now >= ps.resendAt {
		ps.rewind()
	}
	if ps.sent == ps.taken {
		ps.resendAt = c.now + c.options.heartbeat()
	}
	next, inFlight := ps.after(ps.sent), 0
	if next == len(ps.queue) {
		return
	}
	for i := ps.after(ps.taken); i < next; i++ {
		inFlight += ps.queue[i].size()
	}
	for next < len(ps.queue) && inFlight < c.options.InFlightBytes {
		end, bytes := next, 0
		for ; end < len(ps.queue) && (end == next || bytes+ps.queue[end].size() <= c.options.BatchBytes); end++ {
			bytes += ps.queue[end].size()
		}
		entries := make([]Entry, end-next)
		for i := range entries {
			entries[i] = c.entryOf(&ps.queue[next+i])
		}
		c.send(c.leader, Message{Kind: MsgForward, Origin: Origin{Boot: c.boot, Sequence: ps.sent}, Entries: entries})
		ps.sent = ps.queue[end-1].sequence
		ps.bound = max(ps.bound, ps.sent)
		next, inFlight = end, inFlight+bytes
	}
}

func (c *Core) entryOf(p *proposal) Entry {
	return Entry{Kind: EntryCommand, Origin: Origin{Boot: c.boot, Sequence: p.sequence}, Data: p.data}
}

func (c *Core) forwardTaken(m *Message) {
	ps := &c.proposals
	if taken := m.Origin.Sequence; m.Ballot == ps.ballot && m.Origin.Boot == c.boot && taken > ps.taken && taken <= ps.bound {
		ps.taken, ps.sent = taken, max(ps.sent, taken)
		ps.resendAt = c.now + c.options.heartbeat()
	}
}

// takesWrites is false during a transfer, and while too much is uncommitted or unsynced. Writers then wait in
// their own members' bounded queues.
func (c *Core) takesWrites() bool {
	return c.leading.transfer == nil && !c.diskBehind() &&
		c.log.bytesBetween(c.log.commit, c.log.last().Index) < c.options.PendingBytes
}

func (c *Core) takeOwnProposals() {
	ps := &c.proposals
	if !ps.aimAt(c.ballot) {
		return
	}
	for i := ps.after(ps.bound); i < len(ps.queue) && c.takesWrites(); i++ {
		c.appendEntry(c.entryOf(&ps.queue[i]))
		ps.bound = ps.queue[i].sequence
	}
}

// receiveForward appends a sender's writes once and in order. The sender repeats whatever is not confirmed.
func (c *Core) receiveForward(p *progress, m *Message) {
	boot := m.Origin.Boot
	taken := c.leading.taken[boot]
	if m.Origin.Sequence > taken {
		return
	}
	for i := 0; i < len(m.Entries) && c.takesWrites(); i++ {
		if entry := &m.Entries[i]; entry.Origin.Sequence > taken && len(entry.Data) <= MaxCommand {
			taken = entry.Origin.Sequence
			c.appendEntry(Entry{Kind: EntryCommand, Origin: Origin{Boot: boot, Sequence: taken}, Data: entry.Data})
		}
	}
	if taken > 0 {
		c.leading.taken[boot] = taken
		c.send(p.id, Message{Kind: MsgForwardReply, Origin: Origin{Boot: boot, Sequence: taken}})
	}
}
