package sim

import "quorate.dev/quorate/internal/core"

// checkElection: a ballot is won once, and its leader holds all that was committed in earlier ballots.
func (w *world) checkElection(p *process, log core.Position) {
	ballot := p.status.Ballot
	for _, r := range w.lineage.reigns {
		if r.ballot == ballot {
			w.fail("leaders", "ballot %v is won a second time, by %s", ballot, p.disk.id)
		}
		if earlier(r.ballot, ballot) && !w.lineage.holds(log, r.committed) {
			w.fail("leaders", "%s wins ballot %v with its log at %v, which lacks the committed entry %v",
				p.disk.id, ballot, log, r.committed)
		}
	}
}

// checkLaterLeaders is the same promise, for a commit that comes after the later election.
func (w *world) checkLaterLeaders(r *reign) {
	for _, later := range w.lineage.reigns {
		if !earlier(r.ballot, later.ballot) {
			continue
		}
		if log := (core.Position{Index: later.base, Ballot: later.parent.ballot}); !w.lineage.holds(log, r.committed) {
			w.fail("leaders", "%v is committed, but ballot %v has been won without it", r.committed, later.ballot)
		}
	}
}
