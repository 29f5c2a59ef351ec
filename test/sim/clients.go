package sim

import (
	"encoding/binary"
	"errors"
	"slices"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// clients call any process, whether or not it leads or is a member.
type clients struct {
	calls []*call
}

// call is one write or read.
type call struct {
	number int
	write  bool
	// token is the core's sequence or ticket. A read goes ahead once it is granted and its index is applied.
	token   uint64
	granted bool
	index   uint64
	// then, if set, is called when it returns.
	then func()
	record
}

func (w *world) callLater() {
	w.after(w.upTo(2*w.mix.callGap), func() {
		if !w.storm {
			return
		}
		if len(w.running) > 0 {
			p := pick(w.dice, w.running...)
			for range pick(w.dice, 1, 1, 1, 1, 1, 1, 2, 6) {
				w.call(p, w.percent(65))
			}
		}
		w.callLater()
	})
}

func (w *world) call(p *process, write bool) *call {
	c := &call{number: len(w.clients.calls), write: write}
	w.clients.calls = append(w.clients.calls, c)
	p.input(0, func() {
		w.invoked(c)
		w.say("%s is called for %v", p.disk.id, c)
		var err error
		if write {
			c.token, err = p.core.Propose(binary.BigEndian.AppendUint64(nil, uint64(c.number)), w.storm && w.percent(10))
		} else {
			c.token, err = p.core.Read()
		}
		if err != nil {
			w.failed(c, err)
			return
		}
		p.calls = append(p.calls, c)
		if write && w.storm && w.percent(5) {
			p.input(w.spell(timeout), func() { p.abandon(c) })
		}
	})
	return c
}

func (p *process) abandon(c *call) {
	if p.takeWrite(c.token) != nil {
		p.core.Abandon(c.token)
		p.w.say("%v is abandoned", c)
	}
}

func (p *process) takeWrite(sequence uint64) *call {
	i := slices.IndexFunc(p.calls, func(c *call) bool { return c.write && c.token == sequence })
	if i < 0 {
		return nil
	}
	c := p.calls[i]
	p.calls = slices.Delete(p.calls, i, i+1)
	return c
}

// answer ends the writes that have failed, and the reads that may go ahead.
func (p *process) answer(output *core.Output) {
	for _, failure := range output.Failures {
		if c := p.takeWrite(failure.Sequence); c != nil {
			p.w.failed(c, failure.Err)
		}
	}
	p.calls = slices.DeleteFunc(p.calls, func(c *call) bool {
		if !c.write && !c.granted && c.token <= output.Read.Ticket {
			c.granted, c.index = true, output.Read.Index
		}
		switch {
		case c.granted && c.index <= p.state.index:
			p.w.returned(c, p.state.count)
		case !c.write && p.status.State == membership.Removed:
			p.w.failed(c, core.ErrNotMember)
		default:
			return false
		}
		return true
	})
}

func (w *world) returned(c *call, count uint64) {
	w.say("%v returns %d", c, count)
	w.checkReturn(c, count)
	if c.then != nil {
		c.then()
	}
	// A stale read is likeliest right after a write, at a leader that has been replaced and does not know.
	if c.write && w.storm {
		if leaders := w.leaders(); len(leaders) > 1 {
			w.paths.mark(readAtReplacedLeader, true)
			for _, p := range leaders {
				w.call(p, false)
			}
		}
	}
}

func (w *world) failed(c *call, err error) {
	w.say("%v fails: %v", c, err)
	w.paths.mark(writeRefusedAsBusy, errors.Is(err, core.ErrBusy))
	if errors.Is(err, core.ErrUnknownOutcome) {
		w.paths.mark(writeOfUnknownOutcome, true)
	} else {
		w.checkRefusal(c)
	}
}
