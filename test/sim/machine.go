package sim

import (
	"encoding/binary"

	"quorate.dev/quorate/internal/core"
)

// state is the state machine's: a counter. A write adds one and returns the sum, and a read returns it.
type state struct {
	index, count uint64
}

func (p *process) beginApply(apply *core.Apply) {
	w := p.w
	w.checkEntries(p, apply.Entries)
	var restored state
	if apply.Restore != nil {
		if p.disk.snapshot.Position != apply.Restore.Position {
			w.fail("disk", "%s restores snapshot %v, but has %v", p.disk.id, apply.Restore.Position, p.disk.snapshot.Position)
		}
		restored = p.disk.snapshot.state
	}
	p.input(w.upTo(w.mix.apply), func() {
		if apply.Restore != nil {
			p.state = restored
		}
		for i := range apply.Entries {
			p.apply(&apply.Entries[i])
		}
		if apply.Save != nil {
			w.paths.mark(snapshotWithNoEntry, apply.Entries == nil)
			p.save(snapshotFile{*apply.Save, p.state})
		}
		p.core.Applied()
	})
}

func (p *process) apply(entry *core.Entry) {
	w := p.w
	w.checkApplied(p, entry)
	p.state.index = entry.Index
	if entry.Kind != core.EntryCommand {
		return
	}
	p.state.count++
	w.checkEffect(w.clients.calls[binary.BigEndian.Uint64(entry.Data)], p.state.count)
	if entry.Origin.Boot == p.core.Boot() {
		if c := p.takeWrite(entry.Origin.Sequence); c != nil {
			w.returned(c, p.state.count)
		}
	}
}

func (p *process) save(file snapshotFile) {
	w := p.w
	w.checkSnapshot(p, &file)
	w.paths.mark(snapshotDuringChange, p.status.ConfigurationIndex > file.Index || file.Configuration.Next != nil)
	took := w.diskTime(p.disk) + w.spell(10*w.mix.sync)
	if w.storm && w.percent(3) {
		p.input(took, p.core.SnapshotFailed)
		return
	}
	p.input(took, func() {
		w.say("%s saves a snapshot at %v", p.disk.id, file.Position)
		w.paths.mark(snapshotAheadOfLog, !p.disk.holds(file.Position))
		p.disk.keep(file)
		p.core.SnapshotSaved(16)
	})
}
