package sim

import (
	"iter"
	"slices"
	"time"

	"quorate.dev/quorate/internal/core"
)

// disk holds only what is durable. It keeps its content when it is lost, for the checkers' sake.
type disk struct {
	id      core.ID
	address int
	// process is the one that has it open, if any.
	process *process
	// lost: it was wiped, damaged or deleted, and no core will read it again.
	lost   bool
	lostAt time.Duration
	// givenUp: the operator has deleted its claim.
	givenUp   bool
	slowUntil time.Duration

	identity core.Identity
	snapshot snapshotFile
	log      []core.Entry
}

type snapshotFile struct {
	core.Snapshot
	state state
}

func (w *world) newDisk(address int) *disk {
	id := core.ID(w.Uint64() | 1<<63)
	d := &disk{id: id, address: address, identity: core.Identity{ID: id}}
	w.disks = append(w.disks, d)
	return d
}

func (w *world) lose(d *disk) {
	if !d.lost {
		d.lost, d.lostAt = true, w.now
	}
}

func (d *disk) Identity() core.Identity { return d.identity }

func (d *disk) Snapshot() core.Snapshot { return d.snapshot.Snapshot }

func (d *disk) Entries(from uint64) iter.Seq2[core.Entry, error] {
	return func(yield func(core.Entry, error) bool) {
		for _, entry := range d.log[d.place(from):] {
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// place gives how many entries of the log come before an index.
func (d *disk) place(index uint64) int {
	if len(d.log) == 0 || index < d.log[0].Index {
		return 0
	}
	return min(int(index-d.log[0].Index), len(d.log))
}

func (d *disk) logHas(p core.Position) bool {
	i := d.place(p.Index)
	return i < len(d.log) && d.log[i].Position == p
}

// holds is for a committed entry, which any snapshot from there on covers.
func (d *disk) holds(p core.Position) bool { return d.snapshot.Index >= p.Index || d.logHas(p) }

// open drops a log that the snapshot has overtaken, as the store does.
func (d *disk) open() {
	if len(d.log) > 0 && d.log[0].Index != d.snapshot.Index+1 && !d.logHas(d.snapshot.Position) {
		d.log = nil
	}
}

func (d *disk) keep(file snapshotFile) {
	if file.Index > d.snapshot.Index {
		d.snapshot = file
	}
}

// stepsOf counts the points at which a crash can cut a write short.
func stepsOf(write *core.Write) int { return 5 + len(write.Entries) }

// store makes the first steps of a write durable.
func (d *disk) store(write *core.Write, received state, steps int) {
	if steps >= 1 && write.Identity != nil {
		d.identity = *write.Identity
	}
	if steps >= 2 && write.Install != nil {
		d.keep(snapshotFile{*write.Install, received})
	}
	if steps >= 3 && write.Install != nil {
		d.log = nil
	}
	if steps >= 4 && len(write.Entries) > 0 {
		d.log = append(d.log[:d.place(write.Entries[0].Index)], write.Entries[:min(steps-4, len(write.Entries))]...)
	}
	if steps == stepsOf(write) && write.Compact > 0 {
		d.log = slices.Delete(d.log, 0, d.place(write.Compact+1))
	}
}

// diskTime is how long the next write takes.
func (w *world) diskTime(d *disk) time.Duration {
	return max(d.slowUntil-w.now, 0) + w.mix.sync/10 + w.upTo(w.mix.sync)
}
