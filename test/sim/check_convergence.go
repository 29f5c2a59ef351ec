package sim

import (
	"slices"

	"quorate.dev/quorate/internal/core"
)

// Converged is the end of the Ending of a run whose cluster became what was asked for.
const Converged = "converged"

// checkConvergence: once the faults stop, the cluster becomes what was asked for and every member serves; or
// the world holds a reason why it cannot.
func (w *world) checkConvergence() string {
	const (
		glance = timeout / 4
		// An excuse must last, so that a cluster that can still help itself does.
		lasting = 5 * timeout
	)
	var probes []*call
	excuse, since := "", w.now
	for end := w.now + patience; w.now < end; w.runUntil(w.now + glance) {
		if w.keeper.reached() && w.allAnswered() {
			if probes != nil && !slices.ContainsFunc(probes, func(c *call) bool { return !c.answered }) {
				return Converged
			}
			probes = w.probe()
			continue
		}
		if latest := w.keeper.excuse(); latest != excuse {
			excuse, since = latest, w.now
		}
		if excuse != "" && w.now-since >= lasting {
			return excuse
		}
	}
	w.fail("convergence", "%v after the last fault, the cluster is as asked: %t; every call is answered: %t",
		patience, w.keeper.reached(), w.allAnswered())
	return ""
}

// members gives the running processes of the committed configuration.
func (w *world) members() []*process {
	configuration := w.lineage.inForce(w.commits.last)
	return slices.DeleteFunc(slices.Clone(w.running), func(p *process) bool { return !configuration.Has(p.disk.id) })
}

func (w *world) allAnswered() bool {
	return w.commits.last.Index > 0 && !slices.ContainsFunc(w.members(), func(p *process) bool { return len(p.calls) > 0 })
}

func (w *world) probe() []*call {
	probes := []*call{}
	for _, p := range w.members() {
		probes = append(probes, w.call(p, true), w.call(p, false))
	}
	return probes
}

// quorumLost reports whether lost disks have left nobody who could be elected and then commit.
func (w *world) quorumLost() bool {
	kept := func(id core.ID) bool { return !w.diskOf(id).lost }
	if w.founding.cluster == 0 {
		return false
	}
	// With no loss that matters, a cluster in which nobody can be elected has only itself to blame.
	committed := w.founding.configuration
	if w.commits.last.Index > 0 {
		committed = w.lineage.inForce(w.commits.last).Configuration
	}
	harmed := !bothQuorums(committed, kept)
	for _, d := range w.disks {
		end := d.end()
		if d.lost || end.Index == 0 {
			continue
		}
		configuration := w.lineage.inForce(end).Configuration
		notAhead := func(id core.ID) bool { return !ahead(w.diskOf(id).end(), end) }
		wouldVote := func(id core.ID) bool { return kept(id) && notAhead(id) }
		if isQuorum(configuration, readRule, wouldVote) && isQuorum(configuration, writeRule, kept) &&
			slices.Contains(votersOf(configuration), d.id) {
			return false
		}
		harmed = harmed || !bothQuorums(configuration, kept)
	}
	return harmed
}

func ahead(a, b core.Position) bool {
	return earlier(b.Ballot, a.Ballot) || a.Ballot == b.Ballot && a.Index > b.Index
}

// end is the last position that the disk would start with.
func (d *disk) end() core.Position {
	if len(d.log) > 0 && ahead(d.log[len(d.log)-1].Position, d.snapshot.Position) {
		return d.log[len(d.log)-1].Position
	}
	return d.snapshot.Position
}
