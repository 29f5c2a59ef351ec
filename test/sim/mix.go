package sim

import (
	"time"

	"quorate.dev/quorate/internal/core"
)

// commandSize is what each write counts for against the core's bounds.
var commandSize = (&core.Entry{Data: make([]byte, 8)}).Size()

// mix is what a seed chooses at the start. Each kind of fault is left out of many runs altogether, because
// one kind often hides what another would show.
type mix struct {
	storm time.Duration
	// latency, sync and apply are the longest that these usually take. busy is how long a step may keep a
	// process from the next, so that its inputs come in batches.
	latency, sync, apply, busy time.Duration
	// skew is how much faster or slower a clock may run, in percent.
	skew int
	// The chances for each message, in percent.
	loss, duplication, delay, stray int

	// faults are the kinds in use, about one in each faultGap. aim is the chance of one at a telling moment.
	faults   []fault
	faultGap time.Duration
	aim      int
	// duel: the only faults are partitions, each in place of the last, so that leaders with rival logs take turns.
	duel bool
	// losses is how many disks may be destroyed.
	losses int

	callGap time.Duration
	options core.Options
}

func (m *mix) makeDuel(d dice) {
	m.duel, m.faults, m.aim = true, []fault{partition}, pick(d, 40, 70, 90)
	m.loss, m.delay, m.stray, m.callGap = 0, 0, 0, timeout/3
	m.faultGap, m.options.MaxLagEntries, m.options.PendingBytes = timeout/3, 1000, 100*commandSize
	m.latency, m.sync = min(m.latency, timeout/200), min(m.sync, timeout/200)
	m.options.TransitionTimeout = pick(d, timeout/10, timeout/2)
}

func newMix(d dice) mix {
	const ms = time.Millisecond
	return mix{
		storm:   time.Duration(d.between(4, 12)) * timeout,
		latency: pick(d, ms, 5*ms, 20*ms),
		sync:    pick(d, ms, 5*ms, 30*ms),
		apply:   pick(d, 0, ms, 10*ms),
		busy:    pick(d, 0, 0, 3*ms),
		skew:    pick(d, 0, 5, 30),

		loss:        pick(d, 0, 0, 2, 15),
		duplication: pick(d, 0, 0, 2, 15),
		delay:       pick(d, 0, 0, 2, 10),
		stray:       pick(d, 0, 0, 2),

		faults:   some(d, allFaults),
		faultGap: pick(d, timeout/4, timeout, 3*timeout),
		aim:      pick(d, 0, 20, 50, 80),
		losses:   pick(d, 0, 0, 0, 1, 1, 3),

		callGap: pick(d, 40*ms, 100*ms, 300*ms),
		options: core.Options{
			ElectionTimeout:   timeout,
			TransitionTimeout: pick(d, timeout/2, 2*timeout, 5*timeout),
			MaxLagEntries:     pick[uint64](d, 2, 10, 1000),
			BatchBytes:        pick(d, 1, 3, 50) * commandSize,
			InFlightBytes:     pick(d, 2, 8, 100) * commandSize,
			PendingBytes:      pick(d, 3, 12, 100) * commandSize,
			CacheBytes:        pick(d, 1, 5, 100) * commandSize,
			SnapshotBytes:     pick(d, 2, 10, 40, 1000) * commandSize,
			RetainBytes:       pick(d, 2, 20, 100) * commandSize,
		},
	}
}
