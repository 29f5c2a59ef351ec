package sim

import "quorate.dev/quorate/internal/core"

// unnoticed is how long a leader may go on hearing a member that is gone, through messages that were held up.
const unnoticed = 8 * timeout

// checkVolume: the operator deletes no volume that is needed. That is one of a member in good order, or one
// without which the others, as the pass began, lacked a quorum or a committed entry.
func (w *world) checkVolume(c *claim, pass passStart) {
	d := c.disk
	if d.lost || w.commits.last.Index == 0 {
		return
	}
	if !w.lineage.inForce(w.commits.last).Has(d.id) {
		return
	}
	if !c.troubled {
		w.fail("volumes", "the operator deletes the volume of %s, a member whose disk and Kubernetes node are sound", d.id)
	}
	remains := func(id core.ID) bool {
		other := w.diskOf(id)
		return other != d && !other.givenUp && (!other.lost || other.lostAt > pass.at-unnoticed)
	}
	holds := func(id core.ID) bool { return remains(id) && w.diskOf(id).holds(pass.committed) }
	for _, configuration := range w.lineage.window(w.commits.last, pass.committed.Index) {
		if bothQuorums(configuration.Configuration, remains) && isQuorum(configuration.Configuration, writeRule, holds) {
			return
		}
	}
	w.fail("volumes", "the operator deletes the volume of %s, though the others lack a quorum or entry %v", d.id, pass.committed)
}
