package core

import (
	"errors"
	"runtime"
	"testing"
	"weak"
)

func bytesIn(messages ...Message) int {
	total := 0
	for _, m := range messages {
		for i := range m.Entries {
			total += m.Entries[i].Size()
		}
	}
	return total
}

func TestLeaderCountsItselfOnlyOnceSynced(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	a := c.node("a")
	c.hold(to("c"), kind(MsgAppend))
	a.slowDisk = true
	write := c.propose("a", "x")
	c.expect(c.node("b").disk.last() > a.disk.last(), "a sends while it syncs")
	c.expect(errors.Is(write(), errPending), "one synced copy commits nothing")
	c.release()
	c.must(write())
}

func TestFollowerAcknowledgesOnlyOnceSynced(t *testing.T) {
	c := found(t, "ab", majority("ab"))
	c.node("b").slowDisk = true
	write := c.propose("a", "x")
	c.run(3 * beat)
	c.expect(errors.Is(write(), errPending), "the write waits for b's disk")
	c.crash("b")
	c.start("b")
	c.succeeds(2*beat, write)
}

func TestWritesBehindASyncShareTheNext(t *testing.T) {
	c := found(t, "a", majority("a"))
	a := c.node("a")
	a.slowDisk = true
	for range 10 {
		c.propose("a", "x")
	}
	c.work(a)
	a.disk.sync(a.write)
	a.write = nil
	a.Synced()
	c.flush(a)
	c.expect(len(a.write.Entries) == 9, "the next Write has nine entries, not %d", len(a.write.Entries))
}

func TestUnderLoadWritesWaitForTheBatchBeforeThem(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.hold(kind(MsgAppendReply))
	a, b := c.node("a"), c.node("b")
	var last func() error
	for range 2 * busyEntries {
		last = c.propose("a", "x")
	}
	c.expect(b.log.last().Index == a.log.commit+busyEntries && a.log.synced == b.log.last().Index, "the second half is held")
	c.heal()
	c.release()
	c.succeeds(0, last)
}

func TestEntryOfAnEarlierBallotIsNotCommittedByCounting(t *testing.T) {
	c := found(t, "abc", majority("abc"), func(o *Options) { o.BatchBytes = 1 })
	a := c.node("a")
	c.cut("a")
	write := c.propose("a", "x")
	index := a.log.last().Index
	c.heal()
	a.resign()
	c.drop(func(m *Message) bool { return len(m.Entries) > 0 && m.Entries[0].Kind == EntryBarrier })
	c.elect("a")
	c.run(beat)
	c.expect(c.node("b").disk.last() == index && a.leading.byID[id("b")].match == index, "a knows that b has x")
	c.expect(a.log.commit < index, "x waits for an entry of the new ballot")
	c.heal()
	c.succeeds(2*beat, write)
	c.holds("abc", "x")
}

func TestFollowerCommitsOnlyWhatTheLeaderConfirmed(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	a := c.node("a")
	c.cut("a")
	write := c.propose("a", "stale")
	commit := a.log.commit
	c.elect("b")
	c.write("b", "x")
	c.heal()
	c.drop(to("a"), kind(MsgAppend))
	c.run(2 * beat)
	c.expect(a.leader == id("b") && a.log.commit == commit, "heartbeats do not commit a's stale entry")
	c.heal()
	c.succeeds(2*beat, write)
	c.holds("abc", "x", "stale")
}

func TestRolledBackDiskIsCaught(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	older := c.node("c").disk.copy()
	c.write("a", "x")
	c.kill("c")
	c.node("c").disk = older
	c.start("c")
	c.node("c").mayFail = true
	c.run(2 * beat)
	c.expect(errors.Is(c.node("c").failure, ErrRolledBack), "c stops: %v", c.node("c").failure)
	c.write("a", "y")
}

func TestEvictedEntriesAreReadBackFromDisk(t *testing.T) {
	c := found(t, "abc", majority("abc"), func(o *Options) { o.CacheBytes, o.BatchBytes = 4*entryOverhead, 8*entryOverhead })
	a := c.node("a")
	c.crash("c")
	a.disk.reads = 0
	written := c.fill("a", 100)
	c.expect(len(a.log.cache) <= 4 && a.disk.reads == 0, "a keeps %d entries, and has read %d", len(a.log.cache), a.disk.reads)
	c.start("c")
	c.run(2 * beat)
	c.holds("c", written...)
	c.expect(a.disk.reads >= 96 && a.disk.reads <= 100, "a has read each entry once, not %d in all", a.disk.reads)

	c.crash("b")
	c.start("b")
	c.run(beat)
	c.holds("b", written...)
}

func TestEntryMissingFromDiskStopsTheCore(t *testing.T) {
	c := found(t, "abc", majority("abc"), func(o *Options) { o.CacheBytes = 1 })
	a := c.node("a")
	c.crash("c")
	c.fill("a", 10)
	a.mayFail, a.disk.entries = true, a.disk.entries[8:]
	c.start("c")
	c.run(2 * beat)
	c.expect(errors.Is(a.failure, ErrRolledBack), "a stops: %v", a.failure)
}

func TestBytesInFlightAreBounded(t *testing.T) {
	const size, batch, inFlight = 1 << 10, 2 << 10, 8 << 10
	for name, stream := range map[string]filter{"appends": all([]filter{to("c"), kind(MsgAppend)}), "forwards": kind(MsgForward)} {
		t.Run(name, func(t *testing.T) {
			c := found(t, "abc", majority("abc"), func(o *Options) { o.BatchBytes, o.InFlightBytes = batch, inFlight })
			sent := c.watch(stream)
			c.hold(stream)
			var last func() error
			for range 100 {
				last = c.propose("b", padded(size))
			}
			c.expect(bytesIn(c.held...) == inFlight, "%d bytes are in flight, not %d", inFlight, bytesIn(c.held...))
			c.delays = nil
			c.release()
			c.must(last())
			c.expect(c.node("c").applied == c.node("a").applied, "c has caught up")
			for _, m := range *sent {
				c.expect(bytesIn(m) <= batch, "each message is within a batch")
			}
		})
	}
}

func TestSlowDiskBoundsWhatAFollowerHolds(t *testing.T) {
	const size, bound = 1 << 10, 8 << 10
	c := found(t, "abc", majority("abc"), func(o *Options) { o.PendingBytes = bound })
	slow := c.node("c")
	slow.slowDisk = true
	for range 100 {
		c.write("a", padded(size))
	}
	c.expect(slow.log.bytesBetween(slow.log.synced, slow.log.last().Index) <= bound, "c holds a bounded amount")
	slow.slowDisk = false
	c.until(timeout*2, "c catches up", func() bool { return slow.applied == c.node("a").applied })
}

func TestMemoryStaysFlatWhileAMemberIsDead(t *testing.T) {
	c := found(t, "abc", majority("abc"), smallLog)
	c.kill("c")
	for range 20 {
		c.fill("b", 50)
		c.run(beat)
		for _, n := range c.running() {
			c.expect(len(n.log.offsets) < 30 && len(n.log.cache) < 30 && len(n.disk.entries) < 30 && len(n.proposals.queue) == 0,
				"%s keeps a short log, not %d entries", n.name, len(n.log.offsets))
		}
	}
}

func TestCatchUpBySnapshotEndsUnderLoad(t *testing.T) {
	c := found(t, "abc", majority("abc"), smallLog)
	a := c.node("a")
	c.fill("a", 30)
	c.add("d")
	snapshots := c.watch(kind(MsgSnapshot))
	c.hold(kind(MsgSnapshot))
	c.change("a", "abcd", majority("abc"))
	saves := a.saves
	c.fill("a", 60)
	status := a.Status()
	c.expect(a.saves >= saves+3 && status.ProgressOf(id("d")).ReceivingSnapshot, "a saves newer snapshots while one streams")

	c.release()
	c.expect(len(*snapshots) == 1 && c.node("d").applied == a.applied, "d needs only that snapshot, and the log after it")
	c.change("a", "abcd", majority("abcd"))
}

func TestLogKeptForALearnerIsBounded(t *testing.T) {
	c := found(t, "abc", majority("abc"), smallLog)
	a := c.node("a")
	c.fill("a", 30)
	c.add("d")
	c.hold(kind(MsgSnapshot))
	c.change("a", "abcd", majority("abc"))
	c.fill("a", 300)
	c.expect(len(a.disk.entries) < 120, "a keeps %d entries", len(a.disk.entries))
	c.heal()
	c.release()
	c.until(timeout, "d catches up", func() bool { return c.node("d").applied == a.applied })
}

func TestBrokenSnapshotStreamIsSentAgain(t *testing.T) {
	c := found(t, "a", majority("a"), smallLog)
	written := c.fill("a", 30)
	c.add("b")
	snapshots := c.watch(kind(MsgSnapshot))
	c.drop(kind(MsgSnapshot))
	c.change("a", "ab", majority("a"))
	c.run(2 * timeout)
	c.expect(len(*snapshots) >= 2 && len(*snapshots) <= 5, "a tries again at a measured pace, not %d times", len(*snapshots))
	c.heal()
	c.run(timeout)
	c.holds("b", written...)
}

func TestCrashDuringASnapshotInstall(t *testing.T) {
	c := found(t, "abc", majority("abc"), smallLog)
	c.kill("c")
	written := c.fill("a", 40)
	c.start("c")
	c.node("c").slowDisk = true
	c.until(timeout, "c installs a snapshot", c.node("c").Installing)
	c.expect(c.node("c").applied < c.node("c").log.snapshot.Index, "it is not restored before it is durable")
	c.kill("c")
	c.start("c")
	c.run(timeout)
	c.holds("c", written...)
}

func TestFailedSnapshotKeepsTheLogAndIsTriedAgain(t *testing.T) {
	c := found(t, "a", majority("a"), smallLog)
	a := c.node("a")
	a.failSaves = true
	c.fill("a", 50)
	c.expect(a.saves == 1 && a.disk.entries[0].Index == 1, "one attempt, and nothing compacted")
	a.failSaves = false
	c.run(5 * timeout)
	c.write("a", "x")
	c.expect(a.disk.snapshot.Index == a.applied, "the snapshot is saved")
}

func TestASnapshotThatIsAskedForNeedsNoEntry(t *testing.T) {
	c := found(t, "a", majority("a"))
	a := c.node("a")
	c.write("a", "x")
	last := a.log.last()
	a.failSaves = true
	a.SnapshotSoon()
	c.run(timeout)
	c.expect(a.saves == 1, "one attempt")
	a.failSaves = false
	for range 3 {
		a.SnapshotSoon()
		c.run(5 * timeout)
	}
	c.expect(a.saves == 2 && a.disk.snapshot.Position == last && a.log.last() == last, "one more, and no entry")
}

func TestStateOnDiskNeverRunsAheadOfTheLog(t *testing.T) {
	c := found(t, "abc", majority("abc"), func(options *Options) { options.ApplyAfterSync = true })
	b := c.node("b")
	b.slowDisk = true
	c.write("a", "x")
	c.expect(b.log.commit > b.disk.last(), "b knows of a commit that it has not synced")
	c.holds("b")
	b.slowDisk = false
	c.settle()
	c.holds("b", "x")
}

func TestEvictedEntriesLeaveMemory(t *testing.T) {
	var l log
	if err := l.load(&memoryDisk{}, 1<<20); err != nil {
		t.Fatal(err)
	}
	var first weak.Pointer[byte]
	for index := uint64(1); index <= 8; index++ {
		data := make([]byte, 200<<10)
		if index == 1 {
			first = weak.Make(&data[0])
		}
		l.append(Entry{Position: Position{Index: index}, Kind: EntryCommand, Data: data})
		l.synced = index
		l.evict(index - 1)
	}
	if runtime.GC(); first.Value() != nil || len(l.cache) != 1 {
		t.Errorf("the first entry is kept, or the cache has %d", len(l.cache))
	}
}

func TestALeaderReadsOneBatchFromItsDiskForEachFlush(t *testing.T) {
	c := found(t, "abc", majority("abc"), func(options *Options) { options.BatchBytes, options.CacheBytes = 1, 1 })
	c.kill("c")
	c.fill("a", 10)
	a := c.node("a")
	p := a.progressOf(id("c"))
	p.next, p.probing = p.match+1, false
	c.expect(p.next+5 < a.log.firstCached(), "what c lacks is only on the disk")
	for p.next+1 < a.log.firstCached() {
		from := p.next
		output := a.Flush()
		c.expect(p.next == from+1 && output.More, "from entry %d, it sends one and asks to go on, not %d and %t", from, p.next-from, output.More)
	}
	a.Flush()
	c.expect(p.next > a.log.last().Index && !a.Flush().More, "it sends the rest at once, and comes to rest")
}
