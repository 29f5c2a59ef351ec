package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// process stands in for the node: it runs one core from its start to its crash, and does its I/O.
type process struct {
	w    *world
	disk *disk
	core *core.Core
	dead bool

	// Its clock reads zero at started, and runs at rate percent.
	started time.Duration
	rate    int64
	// busyUntil holds its inputs back. timerAt is when its next timer fires, or zero.
	busyUntil, timerAt time.Duration

	// status is the core's after its last step.
	status membership.Status
	ready  bool
	// changed, if set, is told the end of the change that the core accepted.
	changed func(core.ChangeResult)

	// write is in flight. received is the state in the snapshot that is being installed.
	write    *core.Write
	received state
	state    state
	calls    []*call
}

func (w *world) start(d *disk) *process {
	options := w.mix.options
	options.Random = rand.New(rand.NewPCG(w.Uint64(), 0))
	d.open()
	c, err := core.New(options, d)
	if err != nil {
		w.fail("disk", "%s cannot start from what it wrote: %v", d.id, err)
	}
	rate := int64(w.between(100-w.mix.skew, 100+w.mix.skew))
	p := &process{w: w, disk: d, core: c, started: w.now, rate: rate, status: c.Status()}
	w.say("%s starts with its log at %v", d.id, p.status.Last)
	d.process, w.running = p, append(w.running, p)
	w.listen(p)
	p.input(0, func() {})
	return p
}

// stop ends a process at once. Its peers' connections close, unless its whole machine went.
func (w *world) stop(p *process, silently bool) {
	if p.dead {
		return
	}
	if p.write != nil {
		steps := w.between(0, stepsOf(p.write))
		w.say("%s has done %d of the %d steps of its write", p.disk.id, steps, stepsOf(p.write))
		w.paths.mark(tornWrite, steps > 0 && steps < stepsOf(p.write))
		p.store(steps)
	}
	w.say("%s stops", p.disk.id)
	p.dead, p.disk.process = true, nil
	w.running = slices.DeleteFunc(w.running, func(other *process) bool { return other == p })
	w.hangUp(p, silently)
	p.endChange(core.ChangeResult{Err: core.ErrUnknownOutcome})
	w.keeper.exited(p)
}

func (p *process) leads() bool { return p.status.State == membership.Leader }

func (p *process) isReady() bool { return p.ready && p.status.State != membership.Removed }

// input calls the core after a delay, as one step of the process.
func (p *process) input(delay time.Duration, do func()) {
	p.w.push(event{at: p.w.now + delay, to: p, do: do})
}

func (p *process) handle(e event) {
	w := p.w
	switch {
	case p.dead:
		w.release(e.packet)
		return
	case w.now < p.busyUntil:
		e.at = p.busyUntil
		w.push(e)
		return
	}
	clock := time.Duration(int64(w.now-p.started) * p.rate / 100)
	due := clock >= p.core.Deadline()
	p.core.Tick(clock)
	if due {
		p.observe()
	}
	switch {
	case e.packet != nil:
		p.receive(e.packet)
	case e.do != nil:
		e.do()
	}
	if len(w.events) > 0 && w.events[0].to == p && w.events[0].at == w.now {
		// The next input is already here, and shares the flush.
		p.observe()
		return
	}
	p.flush()
	p.busyUntil = max(p.busyUntil, w.now+w.upTo(w.mix.busy))
	at := max(p.started+time.Duration((int64(p.core.Deadline())*100+p.rate-1)/p.rate), w.now+1)
	if p.timerAt <= w.now || at < p.timerAt {
		p.timerAt = at
		w.push(event{at: at, to: p})
	}
}

func (p *process) flush() {
	w, output := p.w, p.core.Flush()
	if output.Err != nil {
		w.fail("disk", "%s gives up a disk that has lost nothing: %v", p.disk.id, output.Err)
	}
	p.observe()
	w.checkBounds(p, &output)
	for i := range output.Messages {
		w.send(p, &output.Messages[i])
	}
	if output.Write != nil {
		p.beginWrite(output.Write)
	}
	if output.Apply != nil {
		p.beginApply(output.Apply)
	}
	p.answer(&output)
	if output.Change != nil {
		p.endChange(*output.Change)
	}
}

func (p *process) beginWrite(write *core.Write) {
	w := p.w
	w.checkEntries(p, write.Entries)
	w.sayWrite(p, write)
	p.write = write
	p.input(w.diskTime(p.disk), func() {
		p.store(stepsOf(write))
		p.core.Synced()
	})
}

func (p *process) store(steps int) {
	write, d := p.write, p.disk
	deletes := write.Install != nil || len(write.Entries) > 0 && d.place(write.Entries[0].Index) < len(d.log)
	d.store(write, p.received, steps)
	p.write = nil
	if deletes {
		p.w.checkDurable()
	}
}

// change asks for a change, and tells of its refusal or its end. Call it in a step.
func (p *process) change(change membership.Change, done func(core.ChangeResult)) {
	if err := p.core.Change(change); err != nil {
		p.w.say("%s refuses: %v", p.disk.id, err)
		p.w.paths.mark(changeBeforeBarrier, membership.ReasonOf(err) == membership.UncommittedLeaderLog)
		done(core.ChangeResult{Err: err})
		return
	}
	p.changed = func(result core.ChangeResult) {
		p.w.say("%s ends the change: %+v", p.disk.id, result)
		p.w.checkOutcome(p, &change, result)
		done(result)
	}
}

// transfer asks for a hand-over. Call it in a step.
func (p *process) transfer(to core.ID) {
	refusal := p.core.Transfer(to)
	p.w.say("%s is asked to hand over to %s (refusal: %v)", p.disk.id, to, refusal)
}

func (p *process) endChange(result core.ChangeResult) {
	if changed := p.changed; changed != nil {
		p.changed = nil
		changed(result)
	}
}

// drain is a stop by SIGTERM: the process hands over, and serves for a while more.
func (p *process) drain(grace time.Duration) {
	p.w.say("%s is asked to stop", p.disk.id)
	p.input(0, p.core.Drain)
	p.w.after(grace, func() { p.w.stop(p, false) })
}
