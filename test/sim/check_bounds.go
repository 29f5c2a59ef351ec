package sim

import "quorate.dev/quorate/internal/core"

// checkBounds: no batch or queue outgrows its option, by more than the one entry that may cross it.
func (w *world) checkBounds(p *process, output *core.Output) {
	options := &w.mix.options
	within := func(what string, entries []core.Entry, limit int) {
		if size := commandsIn(entries) * commandSize; size >= limit+commandSize {
			w.fail("bounds", "%s has %d bytes of writes in %s; the limit is %d", p.disk.id, size, what, limit)
		}
	}
	for i := range output.Messages {
		within("one message", output.Messages[i].Entries, options.BatchBytes)
	}
	if output.Apply != nil {
		within("one apply", output.Apply.Entries, options.BatchBytes)
	}
	if output.Write != nil {
		within("one sync", output.Write.Entries, options.PendingBytes)
	}
	waiting := -len(output.Failures) * commandSize
	for _, c := range p.calls {
		if c.write {
			waiting += commandSize
		}
	}
	// A write leaves the core's queue when it is handed over to be applied, a little before it returns.
	if waiting >= options.PendingBytes+options.BatchBytes+commandSize {
		w.fail("bounds", "%s has taken %d bytes of writes; the limit is %d", p.disk.id, waiting, options.PendingBytes)
	}
}

// checkUncommittedBound: a leader that cannot commit stops taking writes.
func (w *world) checkUncommittedBound(r *reign, entry *core.Entry) {
	if entry.Kind != core.EntryCommand || entry.Index <= r.commit {
		return
	}
	if ahead := int(entry.Index-1-r.commit) * (&core.Entry{}).Size(); ahead >= w.mix.options.PendingBytes {
		w.fail("bounds", "%v was appended behind %d uncommitted bytes; the limit is %d",
			entry.Position, ahead, w.mix.options.PendingBytes)
	}
}

func commandsIn(entries []core.Entry) int {
	count := 0
	for i := range entries {
		if entries[i].Kind == core.EntryCommand {
			count++
		}
	}
	return count
}
