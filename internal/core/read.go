package core

import "time"

// maxQueuedReads bounds one member's requests at the leader. Each covers all its reads so far, and it asks again.
const maxQueuedReads = 8

// reads are this member's linearizable reads. granted <= asked <= issued.
type reads struct {
	issued, asked, granted uint64
	askAgainAt             time.Duration
}

// queuedRead waits at the leader for a round that began after it arrived.
type queuedRead struct {
	origin Origin
	round  uint64
}

// Read starts a linearizable read. An Output.Read with this ticket or a later one lets it go ahead.
func (c *Core) Read() (uint64, error) {
	if !c.serving() {
		return 0, ErrNotMember
	}
	c.reads.issued++
	return c.reads.issued, nil
}

// nextReadRequest keeps one request in flight, so that the reads behind it share the next.
func (c *Core) nextReadRequest() (Origin, bool) {
	r := &c.reads
	if r.granted == r.issued || c.leader == 0 || r.asked > r.granted && c.now < r.askAgainAt {
		return Origin{}, false
	}
	r.asked, r.askAgainAt = r.issued, c.now+c.options.heartbeat()
	return Origin{Boot: c.boot, Sequence: r.asked}, true
}

func (c *Core) askToRead() {
	if origin, due := c.nextReadRequest(); due {
		c.send(c.leader, Message{Kind: MsgRead, Origin: origin})
	}
}

func (c *Core) grantRead(origin Origin, index uint64) {
	if r := &c.reads; origin.Boot == c.boot && origin.Sequence > r.granted && origin.Sequence <= r.asked {
		r.granted = origin.Sequence
		c.output.Read = ReadGrant{Ticket: r.granted, Index: max(index, c.output.Read.Index)}
	}
}

func (c *Core) queueRead(p *progress, origin Origin) {
	if len(p.reads) < maxQueuedReads {
		p.reads = append(p.reads, queuedRead{origin: origin, round: c.leading.round + 1})
	}
}

// confirmReads answers what it can, and starts a round for the rest unless one is in flight.
func (c *Core) confirmReads() {
	l := c.leading
	waiting := c.answerReads()
	if origin, due := c.nextReadRequest(); due {
		c.queueRead(l.self, origin)
		waiting = true
	}
	if waiting && c.pastBarrier() && c.confirmedRound() == l.round {
		c.startRound(false)
		// A leader that is a write quorum by itself needs no answer.
		c.answerReads()
	}
}

// confirmedRound is the last that a write quorum answered. Every election needs one of those voters, so nobody
// had won a later ballot when it began.
func (c *Core) confirmedRound() uint64 {
	return c.log.configuration().WriteQuorumReached(func(id ID) uint64 { return c.leading.byID[id].round })
}

// answerReads reports whether any are left waiting.
func (c *Core) answerReads() bool {
	waiting := false
	for _, p := range c.leading.members {
		for len(p.reads) > 0 && c.pastBarrier() && p.reads[0].round <= c.confirmedRound() {
			if origin := p.reads[0].origin; p == c.leading.self {
				c.grantRead(origin, c.log.commit)
			} else {
				c.send(p.id, Message{Kind: MsgReadReply, Origin: origin, Index: c.log.commit})
			}
			p.reads = append(p.reads[:0], p.reads[1:]...)
		}
		waiting = waiting || len(p.reads) > 0
	}
	return waiting
}
