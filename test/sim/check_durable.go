package sim

import "quorate.dev/quorate/internal/core"

// checkDurable: what is committed is on the disks of a write quorum. A lost disk counts for what it held.
func (w *world) checkDurable() {
	c := &w.commits
	if c.under == nil || w.HarmOnly {
		return
	}
	if !isQuorum(c.under, writeRule, func(id core.ID) bool { return w.diskOf(id).holds(c.last) }) {
		w.fail("durability", "%v is committed, but is not synced on a write quorum of %v", c.last, printed{c.under})
	}
}
