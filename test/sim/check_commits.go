package sim

import "quorate.dev/quorate/internal/core"

// commits is the one committed log.
type commits struct {
	last core.Position
	// under is the configuration in which last was committed.
	under *core.Configuration
	// applied has each entry as it was first applied.
	applied []*core.Entry
}

// extend takes a leader's word for an entry, if that goes on from all that was committed before.
func (c *commits) extend(l *lineage, to core.Position) bool {
	if to.Index <= c.last.Index || !l.holds(to, c.last) {
		return false
	}
	c.last = to
	return true
}

// checkCommit: there is one entry for each committed index.
func (w *world) checkCommit(p *process) {
	s := &p.status
	if mine := w.lineage.at(s.Last, s.Commit); mine.Index != s.Commit || !w.lineage.holds(w.commits.last, mine) {
		w.fail("commits", "%s commits %v, but the committed log ends at %v and has %v there",
			p.disk.id, mine, w.commits.last, w.lineage.at(w.commits.last, s.Commit))
	}
}

// checkApplied: every state machine gets the committed entries, each once and in order.
func (w *world) checkApplied(p *process, entry *core.Entry) {
	c := &w.commits
	switch {
	case entry.Index != p.state.index+1:
		w.fail("commits", "%s applies entry %d after entry %d", p.disk.id, entry.Index, p.state.index)
	case entry.Index <= uint64(len(c.applied)):
		if !sameEntry(c.applied[entry.Index-1], entry) {
			w.fail("commits", "%s applies another entry at %d than was applied there before", p.disk.id, entry.Index)
		}
	case !w.lineage.holds(c.last, entry.Position):
		w.fail("commits", "%s applies %v, which is not committed", p.disk.id, entry.Position)
	default:
		c.applied = append(c.applied, entry)
	}
}

// checkSnapshot: a snapshot is of a committed entry, with the state and the configuration in force there.
func (w *world) checkSnapshot(p *process, file *snapshotFile) {
	if file.Index != file.state.index || !w.lineage.holds(w.commits.last, file.Position) {
		w.fail("commits", "%s saves the state after entry %d as snapshot %v", p.disk.id, file.state.index, file.Position)
	}
	if want := w.lineage.inForce(file.Position).index; file.ConfigurationIndex != want {
		w.fail("commits", "%s saves configuration %d in snapshot %v, where %d is in force",
			p.disk.id, file.ConfigurationIndex, file.Position, want)
	}
}
