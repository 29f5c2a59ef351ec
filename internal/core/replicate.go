package core

// replicate sends each member what it lacks, without waiting for answers, up to the bound on bytes in flight.
func (c *Core) replicate() {
	l := &c.log
	c.release()
	for _, p := range c.leading.members {
		switch {
		case p == c.leading.self:
		case p.next <= l.base.Index:
			c.sendSnapshot(p)
		case !p.probing:
			c.sendEntries(p)
		}
	}
}

// busyEntries uncommitted at once show that writers are queueing.
const busyEntries = 16

// release lets new entries go out and to the disk. Under load it first waits for the earlier ones to commit, or for
// many to pile up: a batch costs every member a sync whatever its size, so fewer and larger ones are cheaper.
func (c *Core) release() {
	l, released := &c.log, c.leading.released
	last := l.last().Index
	// An abort must not wait for the change that it undoes.
	if released < l.commit+busyEntries || l.configuration().index > released ||
		l.bytesBetween(released, last) >= c.options.BatchBytes/4 {
		c.leading.released = last
	}
}

func (c *Core) sendEntries(p *progress) {
	l := &c.log
	last, read := c.leading.released, false
	for p.next <= last && l.bytesBetween(max(p.match, p.assumed), p.next-1) < c.options.InFlightBytes {
		// Everything else waits while the disk is read, so that is done a batch at a time.
		fromDisk := p.next < l.firstCached()
		if fromDisk && read {
			c.output.More = true
			break
		}
		read = fromDisk
		entries, err := l.entries(p.next-1, last, c.options.BatchBytes)
		if err != nil {
			c.err = err
			return
		}
		c.sendAppend(p, entries, false)
	}
	// Its own writes and reads wait for the commit index, so that does not wait for a heartbeat.
	if min(l.commit, p.next-1) > p.commitSent {
		c.sendAppend(p, nil, false)
	}
}

func (c *Core) sendAppend(p *progress, entries []Entry, probe bool) {
	c.send(p.id, Message{Kind: MsgAppend, Position: c.log.at(p.next - 1), Entries: entries, Commit: c.log.commit, Probe: probe})
	p.next += uint64(len(entries))
	p.commitSent = min(c.log.commit, p.next-1)
}

// probe asks whether the member has all that it was sent. Either answer gets a stalled pipeline going.
func (c *Core) probe(p *progress) {
	if p.next > c.log.base.Index {
		c.sendAppend(p, nil, true)
	}
}

func (c *Core) receiveAcknowledgement(p *progress, m *Message) {
	switch {
	case m.Index > c.log.last().Index:
	case !m.Refused:
		p.advance(m.Index, c.now)
		p.applied = m.Applied
		if p.match+1 >= p.next {
			p.next, p.probing = p.match+1, false
		}
		c.measure(p)
	case m.Index <= p.match, p.probing && m.Index != p.next-1:
		// A refusal that has been overtaken.
	default:
		p.next = max(p.match, min(c.log.mayMatch(m.Position), m.Index-1)) + 1
		p.probing, p.assumed = true, 0
		c.probe(p)
	}
}

func (c *Core) sendSnapshot(p *progress) {
	if p.sendingSnapshot || !c.answering(p) || c.now < p.snapshotAt {
		return
	}
	snapshot := c.log.snapshot
	p.probing, p.sendingSnapshot = true, true
	p.snapshot, p.mustApply, p.levelUntil = snapshot.Index, c.applying.applied, 0
	c.send(p.id, Message{Kind: MsgSnapshot, Snapshot: &snapshot})
}

// SnapshotSent says that the stream of a MsgSnapshot has ended, and whether the member received all of it.
func (c *Core) SnapshotSent(to ID, ok bool) {
	p := c.progressOf(to)
	if p == nil || !p.sendingSnapshot {
		return
	}
	p.sendingSnapshot = false
	p.snapshotAt = c.now + c.options.ElectionTimeout/2
	if ok && p.next <= p.snapshot {
		p.next = p.snapshot + 1
		c.probe(p)
	}
}
