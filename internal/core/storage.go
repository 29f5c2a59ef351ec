package core

import "time"

// maxHeldMessages bounds those that wait for the disk. More are dropped, like any lost message.
const maxHeldMessages = 1024

// storage tracks the one Write in flight. Whatever piles up behind it goes in the next: that is group commit.
type storage struct {
	// ballot is the one known to be durable.
	ballot Ballot
	// write is in flight, since the time given.
	write *Write
	since time.Duration
	// install and compact wait for the next Write.
	install *Snapshot
	compact uint64
}

func (c *Core) nextWrite() *Write {
	s, l := &c.storage, &c.log
	last := l.last().Index
	if c.leading != nil {
		last = max(c.leading.released, l.submitted)
	}
	if s.write != nil || s.ballot == c.ballot && s.install == nil && s.compact == 0 && l.submitted == last {
		return nil
	}
	write := &Write{Install: s.install, Compact: s.compact}
	if s.ballot != c.ballot {
		write.Identity = &Identity{ID: c.id, Cluster: c.cluster, Ballot: c.ballot}
	}
	first := l.firstCached()
	write.Entries = l.cache[max(l.submitted, l.base.Index)+1-first : last+1-first : last+1-first]
	l.submitted = last
	s.write, s.since, s.install, s.compact = write, c.now, nil, 0
	return write
}

// Synced says that the Write in flight is durable.
func (c *Core) Synced() {
	if identity := c.storage.write.Identity; identity != nil {
		c.storage.ballot = identity.Ballot
	}
	c.storage.write = nil
	c.log.synced = c.log.submitted
	c.log.evict(c.neededAfter())
	c.leadIfElected()
}

// neededAfter gives the last entry that has been applied, and sent to every member that answers.
func (c *Core) neededAfter() uint64 {
	done := c.applying.handed
	if c.leading != nil {
		for _, p := range c.leading.members {
			if p != c.leading.self && c.answering(p) {
				done = min(done, p.next-1)
			}
		}
	}
	return done
}

// Durable reports whether the ballot, the cluster id and the first entry, if any, are all synced.
func (c *Core) Durable() bool {
	return c.storage.ballot == c.ballot && c.log.synced >= min(c.log.last().Index, 1)
}

// Installing reports whether a received snapshot was accepted and is not yet durable. No other is accepted
// meanwhile. If it is false right after a MsgSnapshot, that one's file is not needed.
func (c *Core) Installing() bool {
	return c.storage.install != nil || c.storage.write != nil && c.storage.write.Install != nil
}

func (c *Core) diskStuck() bool {
	return c.storage.write != nil && c.now-c.storage.since > 2*c.options.ElectionTimeout
}

func (c *Core) diskBehind() bool {
	return c.log.bytesBetween(c.log.synced, c.log.last().Index) >= c.options.PendingBytes
}

func (c *Core) send(to ID, m Message) {
	m.Cluster, m.From, m.To, m.Ballot = c.cluster, c.id, to, c.ballot
	c.outbox = append(c.outbox, m)
}

// releaseMessages lets a message leave only once its ballot is durable, so that no restart can take back a
// vote or win a ballot twice.
func (c *Core) releaseMessages() {
	held := c.outbox[:0]
	for i := range c.outbox {
		if m := &c.outbox[i]; !c.storage.ballot.Less(m.Ballot) {
			c.output.Messages = append(c.output.Messages, *m)
		} else if len(held) < maxHeldMessages {
			held = append(held, *m)
		}
	}
	clear(c.outbox[len(held):])
	c.outbox = held
}
