package core

import "time"

// applying tracks the one Apply in flight, and the one snapshot being saved.
type applying struct {
	// applied <= handed <= log.commit. The first two differ only while an Apply is in flight.
	applied, handed uint64
	inFlight        bool
	// mustRestore: the state machines are behind the log's snapshot, and the entries between are gone.
	mustRestore bool
	installs    uint64

	saving     *Snapshot
	savedBytes int64
	// saveAt holds off the next snapshot after one has failed.
	saveAt time.Duration
	// saveSoon: the next snapshot does not wait for the log to grow.
	saveSoon bool
}

func (c *Core) nextApply() *Apply {
	a, l := &c.applying, &c.log
	through := l.commit
	if c.options.ApplyAfterSync {
		through = min(through, l.synced)
	}
	switch {
	case a.inFlight || c.Installing():
		return nil
	case a.handed >= through:
		if !a.saveSoon || a.handed <= l.snapshot.Index {
			return nil
		}
		if save := c.nextSnapshot(); save != nil {
			return &Apply{Save: save}
		}
		return nil
	case a.mustRestore:
		snapshot := l.snapshot
		a.mustRestore, a.handed = false, snapshot.Index
		return &Apply{Restore: &snapshot}
	}
	entries, err := l.entries(a.handed, through, c.options.BatchBytes)
	if err != nil {
		c.err = err
		return nil
	}
	a.handed = entries[len(entries)-1].Index
	c.proposalsApplied(entries)
	return &Apply{Entries: entries, Save: c.nextSnapshot()}
}

// Applied says that the Apply in flight is done, though its snapshot may still be being saved.
func (c *Core) Applied() {
	c.applying.applied, c.applying.inFlight = c.applying.handed, false
	if f := &c.following; f.eager {
		f.replyDue, f.eager = true, c.applying.applied < f.leaderCommit
	}
}

// Restoring says how large the snapshot of the Apply in flight is, so that the next is not saved too soon.
func (c *Core) Restoring(bytes int64) { c.applying.savedBytes = bytes }

// SnapshotSoon asks for a snapshot as soon as anything has been applied since the last.
func (c *Core) SnapshotSoon() { c.applying.saveSoon = true }

// nextSnapshot lets the log grow in step with the state, so that saving costs a fixed share of writing.
func (c *Core) nextSnapshot() *Snapshot {
	a, l := &c.applying, &c.log
	growth := int64(l.bytesBetween(l.snapshot.Index, a.handed))
	if a.saving != nil || c.now < a.saveAt || !a.saveSoon && growth < max(int64(c.options.SnapshotBytes), a.savedBytes/2) {
		return nil
	}
	// A restart takes the snapshot as committed, which holds only for leaders from the present ballot on.
	if c.storage.ballot != c.ballot {
		return nil
	}
	configuration := l.since(a.handed)[0]
	a.saveSoon, a.saving = false, &Snapshot{
		Position: l.at(a.handed), Configuration: configuration.Configuration, ConfigurationIndex: configuration.index,
	}
	return a.saving
}

// SnapshotFailed says that the snapshot was not saved. It is asked for again later.
func (c *Core) SnapshotFailed() {
	c.applying.saving, c.applying.saveAt = nil, c.now+5*c.options.ElectionTimeout
}

// SnapshotSaved says that the snapshot is durable, and how large.
func (c *Core) SnapshotSaved(bytes int64) {
	saved, l := c.applying.saving, &c.log
	c.applying.saving, c.applying.savedBytes = nil, bytes
	if saved.Index <= l.snapshot.Index {
		return
	}
	l.snapshot, l.configurations = *saved, l.since(saved.Index)
	if through := min(c.compactable(), l.synced); through > l.base.Index {
		l.compact(through)
		c.storage.compact = through
	}
}

// compactable keeps a short tail for anyone slightly behind, and more for a live member that needs it. Without
// that, a learner would find the entries after its snapshot gone each time, and never catch up under load.
func (c *Core) compactable() uint64 {
	l := &c.log
	through := l.within(c.options.SnapshotBytes/4, l.snapshot.Index)
	if c.leading == nil {
		return through
	}
	oldest := l.within(c.options.RetainBytes, l.snapshot.Index)
	for _, p := range c.leading.members {
		if needed := max(p.match, p.snapshot); c.answering(p) && needed >= oldest {
			through = min(through, needed)
		}
	}
	return through
}
