package raftnode_test

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

func (c *cluster) recover(m *member, as membership.ClusterID) {
	c.t.Helper()
	must(c.t, m.Fence(as))
	must(c.t, m.Recover(c.ctx, as, m.describe()))
	c.awaitReady(m)
}

// An index that runs ahead of the clock would be given out again after the next recovery or restore.
func TestABackupAfterARecoveryHasTheIndexOfItsLastCommand(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	c.recover(m, successor)
	c.write(m, "after")
	info, err := raftnode.VerifyBackup(bytes.NewReader(c.backup(m)))
	if err != nil || info.Index != m.journal.last {
		t.Errorf("the backup has index %d, and its last command %d: %v", info.Index, m.journal.last, err)
	}
}

func TestAFenceOutlastsARestart(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	restart := func(only membership.ClusterID, fenced bool) {
		t.Helper()
		stopAtOnce(m.Node)
		m.config.ClusterID = only
		c.start(m)
		if state := m.Status().State; (state == membership.Fenced) != fenced {
			t.Fatalf("it is %s", state)
		}
	}
	must(t, m.Fence(successor))
	restart(0, true)
	must(t, m.Fence(clusterID))
	restart(0, false)

	must(t, m.Fence(successor))
	restart(clusterID, false)
	restart(0, false)
	// A mistaken setting leaves no trace.
	restart(successor, true)
	restart(0, false)

	// It holds only against the cluster that was fenced.
	must(t, m.Fence(successor))
	stopAtOnce(m.Node)
	_, err := raftnode.RecoverDirectory(m.config.DataDir, successor+1, "")
	must(t, err)
	restart(0, false)
}

func TestARefusedRestoreKeepsTheEarlierCopy(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	c.recover(m, successor)
	must(t, m.Fence(successor+1))
	if err := m.Restore(c.ctx, successor+1); membership.ReasonOf(err) != membership.InvalidChange {
		t.Errorf("with nothing staged: %v", err)
	}
	if err := m.Recover(c.ctx, successor+2, m.describe()); membership.ReasonOf(err) != membership.NotFenced {
		t.Errorf("for another cluster than the fence's: %v", err)
	}
	kept, err := raftnode.InspectDirectory(filepath.Join(m.config.DataDir, "quorate.before-recovery"))
	if err != nil || kept.Cluster != clusterID {
		t.Errorf("the copy is of cluster %s: %v", kept.Cluster, err)
	}
}

// The restore would leave that state on this member, and on none that joins it.
func TestARestoreIsRefusedIfAMachineThatItLacksCameIntoUse(t *testing.T) {
	older := founded(t, 1, nil)
	c := founded(t, 1, func(config *raftnode.Config) {
		config.Machines = map[string]raftnode.StateMachine{machine: &journal{}, "newer": &journal{}}
	})
	m := c.members[0]
	must(t, m.Stage(c.ctx, successor, m.describe(), bytes.NewReader(older.backup(older.members[0]))))
	_, err := m.Propose(c.ctx, "newer", nil)
	must(t, err)
	must(t, m.Fence(successor))
	if err := m.Restore(c.ctx, successor); err == nil || !strings.Contains(err.Error(), `lacks state machine "newer"`) {
		t.Errorf("got %v", err)
	}
}
