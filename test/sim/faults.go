package sim

import (
	"slices"
	"time"

	"quorate.dev/quorate/internal/core"
)

// fault is a kind of thing that goes wrong, for some processes and for some time.
type fault string

const (
	crash      fault = "crash"
	powerCut   fault = "power cut"
	restart    fault = "restart"
	pause      fault = "pause"
	slowDisk   fault = "slow disk"
	partition  fault = "partition"
	oneWayCut  fault = "one-way cut"
	partialCut fault = "partial cut"
	lostDisk   fault = "lost disk"
)

// allFaults has partitions twice, because they leave the most logs that disagree.
var allFaults = []fault{crash, powerCut, restart, pause, slowDisk, partition, partition, oneWayCut, partialCut, lostDisk}

// strikeLater keeps faults coming at random times.
func (w *world) strikeLater() {
	w.after(w.upTo(2*w.mix.faultGap), func() {
		if !w.storm {
			return
		}
		if leaders := w.leaders(); len(leaders) > 0 && w.percent(50) {
			w.strike(w.around(pick(w.dice, leaders...)))
		} else if len(w.running) > 0 {
			w.strike(w.withOthers(pick(w.dice, w.running...)))
		}
		w.strikeLater()
	})
}

// around gives a process with some others, or the fewest others that could do without it.
func (w *world) around(p *process) []*process {
	side := p.status.Configuration
	if side.Next != nil && w.percent(50) {
		side = *side.Next
	}
	side.Next = nil
	rivals := slices.DeleteFunc(shuffled(w.dice, w.running), func(other *process) bool { return other == p })
	suffice := func(without *process) bool {
		return bothQuorums(&side, func(id core.ID) bool {
			return slices.ContainsFunc(rivals, func(rival *process) bool { return rival != without && rival.disk.id == id })
		})
	}
	if w.percent(40) || !suffice(nil) {
		return w.withOthers(p)
	}
	for i := len(rivals) - 1; i >= 0; i-- {
		if suffice(rivals[i]) {
			rivals = slices.Delete(rivals, i, i+1)
		}
	}
	return rivals
}

// withOthers sometimes adds more victims to one.
func (w *world) withOthers(p *process) []*process {
	victims := []*process{p}
	share := pick(w.dice, 0, 0, 30, 50)
	for _, other := range w.running {
		if other != p && w.percent(share) {
			victims = append(victims, other)
		}
	}
	return victims
}

// aimAt may strike at a telling moment of a process: before its messages leave, or while they are on their way.
func (w *world) aimAt(p *process) {
	if !w.storm || !w.percent(w.mix.aim) {
		return
	}
	victims := w.around(p)
	if configuration := &p.status.Configuration; p.status.ConfigurationIndex > p.status.Commit && w.percent(60) {
		// Parting the old voters from the new is what leads to an abort, or to a leader on each side.
		side := pick(w.dice, configuration.Transition.From, configuration.Transition.To)
		inside := w.percent(50)
		victims = slices.DeleteFunc(slices.Clone(w.running), func(other *process) bool {
			return other == p || slices.Contains(side, other.disk.id) != inside
		})
	}
	if w.percent(50) {
		w.strike(victims)
		return
	}
	w.after(w.upTo(2*w.mix.latency+w.mix.sync), func() { w.strike(victims) })
}

func (w *world) strike(victims []*process) {
	victims = slices.DeleteFunc(victims, func(p *process) bool { return p.dead })
	if !w.storm || len(victims) == 0 {
		return
	}
	kind, length := pick(w.dice, w.mix.faults...), w.spell(4*timeout)
	w.say("FAULT %s of %v (%v)", kind, victims, length)
	if kind == partition || kind == oneWayCut || kind == partialCut {
		w.separate(victims, kind, length)
		return
	}
	for _, p := range victims {
		switch kind {
		case pause:
			p.busyUntil = max(p.busyUntil, w.now+length)
		case slowDisk:
			p.disk.slowUntil = w.now + length
			// As a disk that is nearly full does.
			p.input(0, p.core.SnapshotSoon)
		case restart:
			p.drain(length / 4)
		case lostDisk:
			w.after(0, func() { w.destroy(p) })
		default:
			// The process may be in the middle of a step.
			w.after(0, func() { w.stop(p, kind == powerCut) })
		}
	}
}

func (w *world) destroy(p *process) {
	if w.mix.losses > 0 && !p.dead {
		w.mix.losses--
		w.say("the disk of %s is lost", p.disk.id)
		w.keeper.lose(p)
	}
	w.stop(p, false)
}

func (w *world) separate(victims []*process, kind fault, length time.Duration) {
	style, outward := pick(w.dice, dropping, holding, refusing, refusing, clogged), w.percent(50)
	if w.mix.duel {
		w.heal()
		style, length = pick(w.dice, refusing, refusing, clogged), timeout/4+w.upTo(timeout)
	}
	w.say("the cut is %s", style)
	for _, inside := range victims {
		for _, outside := range w.running {
			if slices.Contains(victims, outside) || kind == partialCut && w.percent(50) {
				continue
			}
			if kind != oneWayCut || outward {
				w.cut(inside, outside, style, length)
			}
			if kind != oneWayCut || !outward {
				w.cut(outside, inside, style, length)
			}
		}
	}
}
