package raftnode_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

const successor = clusterID + 1

func (m *member) target() admin.Target {
	return admin.Target{Cluster: m.Status().Cluster, Member: m.id()}
}

func (c *cluster) backup(m *member) []byte {
	var file bytes.Buffer
	must(c.t, c.dial(m).Backup(c.ctx, m.target(), &file))
	return file.Bytes()
}

// expectToGoOn checks a new cluster's first member: its data, its indexes, and that others can join it.
func (c *cluster) expectToGoOn(m *member, lines []string, since time.Time) {
	c.t.Helper()
	c.members = []*member{m}
	c.awaitReady(m)
	c.expect(lines, m)
	if m.journal.recovered < uint64(since.UnixMicro()) {
		c.t.Errorf("the hook got index %d", m.journal.recovered)
	}
	floor, more := m.journal.recovered, []string{strings.Repeat("x", 1<<20)}
	c.blank(1)
	c.reconfigure(c.members, c.members[:1])
	c.write(m, more...)
	c.await("a later snapshot", func() bool { s := m.Status(); return s.Snapshot > s.ConfigurationIndex })
	c.blank(1)
	c.reconfigure(c.members, c.members[:1])
	c.awaitReady(c.members...)
	stopAtOnce(m.Node)
	c.start(m)
	c.write(m, "last")
	c.expect(slices.Concat(lines, more, []string{"last"}), c.members...)
	for _, other := range c.members {
		if last := other.journal.last; last <= floor || last != m.journal.last {
			c.t.Errorf("%s gave the last command index %d; the first member %d, after %d", other.config.Name, last, m.journal.last, floor)
		}
	}
}

func TestForcedRecovery(t *testing.T) {
	c, start := founded(t, 3, snapshotOften), time.Now()
	m, lines := c.members[0], numbered(30)
	c.write(m, lines...)
	client, target := c.dial(m), m.target()
	if err := client.Recover(c.ctx, target, successor, m.describe()); membership.ReasonOf(err) != membership.NotFenced {
		t.Fatalf("before the fence: %v", err)
	}
	must(t, client.Fence(c.ctx, target, successor))
	if _, err := m.Propose(c.ctx, machine, nil); !errors.Is(err, raftnode.ErrNotMember) || m.Status().Ready {
		t.Errorf("a fenced member's write: %v; ready: %v", err, m.Status().Ready)
	}
	// The other two were only cut off, and write on. None of that may reach the new cluster.
	c.write(c.members[1], "elsewhere")
	for range 2 {
		must(t, client.Recover(c.ctx, target, successor, m.describe()))
	}
	c.expectToGoOn(m, lines, start)

	kept, err := raftnode.InspectDirectory(filepath.Join(m.config.DataDir, "quorate.before-recovery"))
	if err != nil || kept.Cluster != clusterID || kept.Last.Index < 30 {
		t.Errorf("the copy: %+v, %v", kept, err)
	}
}

func TestF9AnOldMajorityThatReturnsElectsNobody(t *testing.T) {
	for name, voters := range map[string]int{"a voter went on": 3, "a learner went on": 2} {
		t.Run(name, func(t *testing.T) {
			c := founded(t, 3, nil)
			c.lead(c.members[0])
			c.reconfigure(c.members, c.members[:voters])
			c.write(c.members[0], "kept")
			c.expect([]string{"kept"}, c.members...)
			for _, m := range c.members {
				stopAtOnce(m.Node)
			}
			survivor, old := c.members[2], c.members[:2]
			_, err := raftnode.RecoverDirectory(survivor.config.DataDir, successor, "")
			must(t, err)
			// The old two find each other well before they find the survivor.
			c.members = old
			var before []membership.Status
			for _, m := range old {
				status, err := raftnode.InspectDirectory(m.config.DataDir)
				must(t, err)
				before = append(before, status)
				c.start(m)
			}
			early, cancel := context.WithTimeout(c.ctx, 500*time.Millisecond)
			defer cancel()
			if _, err := old[0].Propose(early, machine, []byte("lost")); err == nil {
				t.Fatal("the old cluster took a write")
			}
			survivor.config.ClusterID = successor
			c.start(survivor)
			for i, m := range old {
				c.introduce(m, survivor)
				c.await("its own fence", func() bool { return m.Status().State == membership.Fenced })
				stopAtOnce(m.Node)
				c.start(m)
				if now := m.Status(); now.State != membership.Fenced || now.Last != before[i].Last {
					t.Errorf("%s after a restart: %+v", m.config.Name, now)
				}
			}
			c.write(survivor, "new")
			c.expect([]string{"kept", "new"}, survivor)
		})
	}
}

func TestAnOldMajorityWithALeaderStopsUntilItIsToldOtherwise(t *testing.T) {
	c := founded(t, 3, nil)
	survivor, old := c.members[0], c.members[1:]
	c.write(survivor, "first")
	must(t, survivor.Fence(successor))
	c.await("the fence in its status", func() bool { return survivor.Status().Fence == successor })
	c.write(old[0], "while it is only fenced")
	must(t, survivor.Recover(c.ctx, successor, survivor.describe()))
	for _, m := range old {
		c.await("its own fence", func() bool { return m.Status().State == membership.Fenced })
	}
	for _, m := range old {
		must(t, m.Fence(clusterID))
	}
	c.write(old[0], "the recovery was a mistake")
	c.expect([]string{"first", "while it is only fenced", "the recovery was a mistake"}, old...)
}

func TestF9ALearnerHearsOfARecoveryFromAnotherLearner(t *testing.T) {
	c := founded(t, 4, nil)
	c.lead(c.members[0])
	c.reconfigure(c.members, c.members[:2])
	c.write(c.members[0], "kept")
	c.expect([]string{"kept"}, c.members...)
	survivor, other := c.members[2], c.members[3]
	stopAtOnce(c.members[0].Node)
	stopAtOnce(c.members[1].Node)
	must(t, survivor.Fence(successor))
	must(t, survivor.Recover(c.ctx, successor, survivor.describe()))
	c.await("the other learner to fence itself", func() bool { return other.Status().State == membership.Fenced })
}

// Its indexes are below the recovery's, so the machines would pass over it and over the commands after it.
func TestABackupThatWasStagedBeforeARecoveryIsNotRestored(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	c.write(m, "in the backup")
	backup := c.backup(m)
	c.write(m, "after it")
	must(t, m.Stage(c.ctx, successor+1, m.describe(), bytes.NewReader(backup)))
	c.recover(m, successor)
	c.awaitReady(m)
	must(t, m.Fence(successor+1))
	if err := m.Restore(c.ctx, successor+1); err == nil || m.Status().Staged != 0 {
		t.Fatalf("the restore gave %v, and the backup for %s is staged", err, m.Status().Staged)
	}
	must(t, m.Stage(c.ctx, successor+1, m.describe(), bytes.NewReader(backup)))
	must(t, m.Restore(c.ctx, successor+1))
	c.write(m, "acknowledged")
	c.expect([]string{"in the backup", "acknowledged"}, m)
}

func TestALearnersLagIgnoresTheLeapOfARestore(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	must(t, m.Stage(c.ctx, successor, m.describe(), bytes.NewReader(c.backup(m))))
	must(t, m.Fence(successor))
	must(t, m.Restore(c.ctx, successor))
	c.write(m, "after it")
	learner := c.blank(1)[0]
	stopAtOnce(learner.Node)
	c.reconfigure(c.members, c.members[:1])
	status := m.Status()
	if lag := status.ProgressOf(learner.Status().ID).Lag; lag == 0 || lag > 100 {
		t.Errorf("it is %d entries behind", lag)
	}
}

func TestARemovedMemberThatIsPutToAnotherUseFencesNobody(t *testing.T) {
	c := founded(t, 4, nil)
	leader, absent, removed := c.members[0], c.members[2], c.members[3]
	c.lead(leader)
	c.reconfigure(c.members, c.members[:3])
	c.write(absent, "first")
	stopAtOnce(absent.Node)
	c.members = c.members[:3]
	c.reconfigure(c.members, c.members)
	must(t, removed.Fence(successor))
	must(t, removed.Recover(c.ctx, successor, removed.describe()))
	// It hears the removed member first.
	all := c.members
	c.members = []*member{removed}
	c.start(absent)
	c.members = all
	c.write(absent, "second")
	c.expect([]string{"first", "second"}, all...)
}

func TestAFenceIsUndoneByNamingTheOldCluster(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	must(t, m.Fence(successor))
	if err := m.Read(c.ctx); !errors.Is(err, raftnode.ErrNotMember) {
		t.Errorf("a fenced leader's read: %v", err)
	}
	must(t, m.Fence(clusterID))
	c.write(m, "again")
	c.expect([]string{"again"}, m)
}

func TestRecoverDirectory(t *testing.T) {
	c, start := founded(t, 3, snapshotOften), time.Now()
	m, lines := c.members[0], numbered(30)
	c.write(m, lines...)
	if _, err := raftnode.RecoverDirectory(m.config.DataDir, successor, ""); !errors.Is(err, store.ErrLocked) {
		t.Errorf("while it runs: %v", err)
	}
	for _, m := range c.members {
		stopAtOnce(m.Node)
	}
	for range 2 {
		self, err := raftnode.RecoverDirectory(m.config.DataDir, successor, "")
		if err != nil || self.Name != "m0" {
			t.Fatalf("%+v, %v", self, err)
		}
	}
	c.start(m)
	c.expectToGoOn(m, lines, start)

	absent := filepath.Join(t.TempDir(), "typo")
	_, err := raftnode.RecoverDirectory(absent, successor, "")
	if _, statErr := os.Stat(absent); err == nil || statErr == nil {
		t.Errorf("a directory that is not there: %v; afterwards: %v", err, statErr)
	}
}

func TestIndexesRiseThroughARecoveryWithAClockThatIsBehind(t *testing.T) {
	c := newCluster(t, nil)
	m := c.blank(1)[0]
	var future bytes.Buffer
	must(t, raftnode.WriteBackup(&future, uint64(time.Now().AddDate(1, 0, 0).UnixMicro()), nil))
	must(t, m.Stage(c.ctx, clusterID, m.describe(), &future))
	must(t, m.Fence(clusterID))
	must(t, m.Restore(c.ctx, clusterID))
	c.write(m, "seen")
	seen := m.journal.last
	must(t, m.Fence(successor))
	must(t, m.Recover(c.ctx, successor, m.describe()))
	c.write(m, "next")
	if skipped := m.journal.last - seen; skipped < 1_000_000 {
		t.Errorf("only %d indexes were left for commands that this member never got", skipped)
	}
}

func TestRestore(t *testing.T) {
	for _, over := range []string{"a blank node", "newer data"} {
		t.Run(over, func(t *testing.T) {
			c, start := founded(t, 2, snapshotOften), time.Now()
			m, lines := c.members[0], numbered(1)
			lines = append(lines, strings.Repeat("large", 200_000))
			c.write(m, lines...)
			backup := c.backup(c.members[1])
			c.write(m, "after the backup")
			if over == "a blank node" {
				m = c.blank(1)[0]
			}
			client, target := c.dial(m), m.target()
			must(t, client.Stage(c.ctx, target, successor, m.describe(), bytes.NewReader(backup)))
			if err := client.Restore(c.ctx, target, successor); membership.ReasonOf(err) != membership.NotFenced || m.Status().Staged != successor {
				t.Fatalf("before the fence: %v, with %s staged", err, m.Status().Staged)
			}
			must(t, client.Fence(c.ctx, target, successor))
			for range 2 {
				must(t, client.Restore(c.ctx, target, successor))
			}
			c.expectToGoOn(m, lines, start)
		})
	}
}

func TestACrashInTheMiddleOfARestoreLeavesTheMemberFenced(t *testing.T) {
	c, start := founded(t, 1, snapshotOften), time.Now()
	m := c.members[0]
	c.write(m, "old")
	backup := c.backup(m)
	c.write(m, "newer")
	stopAtOnce(m.Node)
	disk, err := store.Open(m.config.DataDir, store.Options{})
	must(t, err)
	must(t, disk.Write(&core.Write{Identity: &core.Identity{ID: m.id(), Cluster: successor, Ballot: core.Ballot{Round: 9}}}))
	must(t, disk.Close())

	m.config.ClusterID = successor
	c.start(m)
	if err := m.Restore(c.ctx, successor); m.Status().State != membership.Fenced || membership.ReasonOf(err) != membership.InvalidChange {
		t.Fatalf("it is %s, and with nothing staged: %v", m.Status().State, err)
	}
	must(t, m.Stage(c.ctx, successor, m.describe(), bytes.NewReader(backup)))
	must(t, m.Restore(c.ctx, successor))
	c.expectToGoOn(m, []string{"old"}, start)
}

func TestABadBackupIsRefusedAndNothingChanges(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	c.write(m, "kept")
	good := c.backup(m)
	if info, err := raftnode.VerifyBackup(bytes.NewReader(good)); err != nil || !slices.Equal(info.Machines, []string{machine}) {
		t.Fatalf("%+v, %v", info, err)
	}
	made := func(snapshots map[string]raftnode.Snapshot) []byte {
		var file bytes.Buffer
		must(t, raftnode.WriteBackup(&file, 5, snapshots))
		return file.Bytes()
	}
	newer := founded(t, 1, func(config *raftnode.Config) { config.ApplicationVersion = 2 })
	garbled := raftnode.SnapshotFunc(func(w io.Writer) error { _, err := io.WriteString(w, "?"); return err })
	bad := map[string]string{
		string(made(map[string]raftnode.Snapshot{machine: garbled})): `state machine "journal" refuses the backup`,
		string(good) + "x":   "not a whole Quorate backup",
		"PK\x03\x04 any zip": "not a whole Quorate backup",
		string(made(nil)):    `lacks state machine "journal"`,
		string(made(map[string]raftnode.Snapshot{"other": raftnode.SnapshotFunc(func(io.Writer) error { return nil })})): `named "other"`,
		string(newer.backup(newer.members[0])): "application version 2",
	}
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x10
		bad[string(flipped)], bad[string(good[:i])] = "not a whole Quorate backup", "not a whole Quorate backup"
	}
	client := c.dial(m)
	for file, want := range bad {
		if err := client.Stage(c.ctx, m.target(), successor, m.describe(), strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	files, err := os.ReadDir(m.config.DataDir)
	if err != nil || len(files) != 4 || m.Status().Staged != 0 {
		t.Errorf("files: %v, %v; staged: %s", files, err, m.Status().Staged)
	}
	c.expect([]string{"kept"}, m)
}
