package sim

import (
	"bytes"

	"quorate.dev/quorate/internal/core"
)

// checkEntries: a position names one entry, wherever it is sent, stored or applied.
func (w *world) checkEntries(p *process, entries []core.Entry) {
	for i := range entries {
		entry := &entries[i]
		r := w.lineage.reignOf(entry.Ballot)
		if r == nil || entry.Index <= r.base {
			w.fail("entries", "%s has entry %v, which no leader appended", p.disk.id, entry.Position)
		}
		for uint64(len(r.entries)) < entry.Index-r.base {
			r.entries = append(r.entries, core.Entry{})
		}
		switch first := &r.entries[entry.Index-r.base-1]; {
		case first.Index == 0:
			*first = *entry
			w.checkUncommittedBound(r, entry)
		case !w.HarmOnly && !sameEntry(first, entry):
			w.fail("entries", "%s has another entry at %v than was seen there before", p.disk.id, entry.Position)
		}
	}
}

func sameEntry(a, b *core.Entry) bool {
	// Each founder makes its own copy of the first configuration; checkFounding compares those.
	return a.Position == b.Position && a.Kind == b.Kind && a.Origin == b.Origin && bytes.Equal(a.Data, b.Data) &&
		(a.Configuration == b.Configuration || a.Index == 1)
}
