package core

import (
	"errors"
	"iter"
	"slices"
	"time"
)

var errPending = errors.New("the write has not ended")

// node is what surrounds one core. Its Core is nil while it is down.
type node struct {
	*Core
	name      string
	disk      *memoryDisk
	startedAt time.Duration

	// While slowDisk or slowApply is set, that work stays in flight.
	slowDisk, slowApply bool
	write               *Write
	apply               *Apply
	// failSaves makes every snapshot fail, and saves counts the attempts.
	failSaves bool
	saves     int

	applied uint64
	results map[uint64]error
	result  *ChangeResult
	grant   ReadGrant
	// readFloors has, for each ticket, the highest index committed anywhere when the read began.
	readFloors []uint64
	// mayFail allows the core to stop with an error, which is kept in failure.
	mayFail bool
	failure error

	checkedCommit uint64
}

func (n *node) leads() bool { return n.Core != nil && n.leading != nil }

// work flushes a node, and finishes its I/O. It reports whether that may lead to more.
func (c *cluster) work(n *node) bool {
	c.flush(n)
	busy := false
	if n.Core != nil && n.write != nil && !n.slowDisk {
		n.disk.sync(n.write)
		n.write, busy = nil, true
		n.Synced()
	}
	if n.Core != nil && n.apply != nil && !n.slowApply {
		c.finishApply(n)
		busy = true
	}
	return busy
}

func (c *cluster) flush(n *node) {
	output := n.Flush()
	if output.Err != nil {
		c.expect(n.mayFail, "%s does not fail: %v", n.name, output.Err)
		n.Core, n.failure = nil, output.Err
		return
	}
	c.check(n, &output)
	c.wire = append(c.wire, output.Messages...)
	if output.Write != nil {
		n.write = output.Write
	}
	if output.Apply != nil {
		n.apply = output.Apply
	}
	if output.Read.Ticket != 0 {
		n.grant = output.Read
	}
	if output.Change != nil {
		n.result = output.Change
	}
	for _, failure := range output.Failures {
		n.results[failure.Sequence] = failure.Err
	}
}

func (c *cluster) finishApply(n *node) {
	apply := n.apply
	n.apply = nil
	if apply.Restore != nil {
		c.checkSnapshot(apply.Restore)
		n.applied = apply.Restore.Index
	}
	for _, entry := range apply.Entries {
		c.checkApplied(n, entry)
		n.applied = entry.Index
		if entry.Origin.Boot == n.Boot() {
			earlier := n.results[entry.Origin.Sequence]
			c.expect(earlier == nil || errors.Is(earlier, errPending), "%s applies no write that it has failed: %v", n.name, earlier)
			n.results[entry.Origin.Sequence] = nil
		}
	}
	n.Applied()
	if apply.Save == nil {
		return
	}
	c.checkSnapshot(apply.Save)
	if n.saves++; n.failSaves {
		n.SnapshotFailed()
		return
	}
	if apply.Save.Index > n.disk.snapshot.Index {
		n.disk.snapshot = *apply.Save
	}
	n.SnapshotSaved(1)
}

// memoryDisk holds only what was synced.
type memoryDisk struct {
	identity Identity
	snapshot Snapshot
	entries  []Entry
	// reads counts the entries read back.
	reads int
}

func (d *memoryDisk) Identity() Identity { return d.identity }
func (d *memoryDisk) Snapshot() Snapshot { return d.snapshot }

func (d *memoryDisk) Entries(from uint64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for _, entry := range d.entries {
			if entry.Index < from {
				continue
			}
			if d.reads++; !yield(entry, nil) {
				return
			}
		}
	}
}

func (d *memoryDisk) sync(write *Write) {
	if write.Identity != nil {
		d.identity = *write.Identity
	}
	if write.Install != nil {
		d.snapshot, d.entries = *write.Install, nil
	}
	if len(write.Entries) > 0 {
		d.entries = slices.DeleteFunc(d.entries, func(e Entry) bool { return e.Index >= write.Entries[0].Index })
		d.entries = append(d.entries, write.Entries...)
	}
	d.entries = slices.DeleteFunc(d.entries, func(e Entry) bool { return e.Index <= write.Compact })
}

// recover drops a log that a snapshot has overtaken, as the Disk contract asks.
func (d *memoryDisk) recover() {
	if len(d.entries) > 0 && d.entries[0].Index <= d.snapshot.Index && !d.logs(d.snapshot.Position) {
		d.entries = nil
	}
}

func (d *memoryDisk) logs(position Position) bool {
	return slices.ContainsFunc(d.entries, func(e Entry) bool { return e.Position == position })
}

func (d *memoryDisk) last() uint64 {
	if len(d.entries) == 0 {
		return d.snapshot.Index
	}
	return max(d.snapshot.Index, d.entries[len(d.entries)-1].Index)
}

func (d *memoryDisk) copy() *memoryDisk {
	return &memoryDisk{identity: d.identity, snapshot: d.snapshot, entries: slices.Clone(d.entries)}
}
