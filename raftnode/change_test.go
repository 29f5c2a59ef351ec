package raftnode_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

func TestGrowAndShrinkPastTheLeaderFailsNoWrite(t *testing.T) {
	c := founded(t, 3, nil)
	finish := c.keepWriting(c.members[0])
	c.blank(2)
	c.reconfigure(c.members, c.members[:3])
	c.reconfigure(c.members, c.members)
	if status := c.leader().Status(); status.Configuration.Transition.Kind != membership.Joint || status.Outcome != membership.Committed {
		t.Fatalf("3 to 5 was %+v, %s", status.Configuration.Transition, status.Outcome)
	}

	c.lead(c.members[4])
	c.reconfigure(c.members[:3], c.members[:3])
	for _, m := range c.members[3:] {
		c.await("a leaver learning that it is out", func() bool { return m.Status().State == membership.Removed })
		if _, err := m.Propose(c.ctx, machine, nil); !errors.Is(err, raftnode.ErrNotMember) {
			t.Errorf("a removed member's write: %v", err)
		}
		if err := m.Read(c.ctx); !errors.Is(err, raftnode.ErrNotMember) || m.Status().Ready {
			t.Errorf("a removed member's read: %v; ready: %v", err, m.Status().Ready)
		}
	}
	c.expect(finish(), c.members[:3]...)
}

func TestLearnerJoinsBySnapshot(t *testing.T) {
	c := founded(t, 1, snapshotOften)
	lines := numbered(100)
	c.write(c.members[0], lines...)
	c.await("a snapshot", func() bool { return c.members[0].Status().Snapshot > 0 })
	learner := c.blank(1)[0]
	c.reconfigure(c.members, c.members[:1])
	c.awaitReady(learner)
	c.expect(lines, learner)
	if installed := learner.Status().SnapshotsInstalled; installed == 0 {
		t.Fatal("it caught up with no snapshot")
	}

	stopAtOnce(learner.Node)
	c.start(learner)
	c.expect(lines, learner)
}

func TestShutdownHandsOverWithNoElectionTimeout(t *testing.T) {
	// Waiting out this timeout would outlast the test.
	c := founded(t, 3, func(config *raftnode.Config) { config.ElectionTimeout = 70 * time.Second })
	leader, followers := c.leader(), c.followers()
	finish := c.keepWriting(followers[0])
	c.await("both followers caught up", func() bool {
		status := leader.Status()
		return status.ProgressOf(followers[0].id()).CaughtUp && status.ProgressOf(followers[1].id()).CaughtUp
	})
	leader.Drain(c.ctx)
	if successor := leader.Status().Leader; successor == 0 || successor == leader.id() {
		t.Fatalf("after draining, the leader is %s", successor)
	}
	must(t, leader.Shutdown(c.ctx))
	c.expect(finish(), followers...)
}

func TestUnsafeChangesAreRefusedThroughTheAdminAPI(t *testing.T) {
	c := founded(t, 3, nil)
	leader, followers := c.leader(), c.followers()
	voters := []*member{leader, followers[0], followers[1]}
	learner := c.blank(1)[0]
	stopAtOnce(learner.Node)
	c.reconfigure(c.members, voters)
	stopAtOnce(followers[1].Node)
	base := leader.Status().ConfigurationIndex

	target := admin.Target{Cluster: clusterID, Member: leader.id()}
	for _, test := range []struct {
		want   membership.Reason
		to     *member
		target admin.Target
		base   uint64
		voters []*member
	}{
		{membership.WrongNode, leader, admin.Target{Cluster: clusterID + 1, Member: leader.id()}, base, voters},
		{membership.WrongNode, leader, admin.Target{Cluster: clusterID, Member: learner.id()}, base, voters},
		{membership.NotLeader, followers[0], admin.Target{Cluster: clusterID, Member: followers[0].id()}, base, voters},
		{membership.StaleBase, leader, target, base - 1, voters},
		{membership.InvalidChange, leader, target, base, nil},
		{membership.LearnerBehind, leader, target, base, c.members},
		{membership.NoHealthyQuorum, leader, target, base, []*member{leader, followers[1]}},
	} {
		change := membership.Change{Base: test.base, Members: describe(c.members), Rules: majority(test.voters)}
		if _, err := c.dial(test.to).Change(c.ctx, test.target, change); membership.ReasonOf(err) != test.want {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
	status, err := c.dial(leader).Observe(c.ctx, target)
	if err != nil || status.ConfigurationIndex != base {
		t.Errorf("configuration %d, %v; want %d", status.ConfigurationIndex, err, base)
	}
	if _, err := followers[0].Observe(c.ctx); membership.ReasonOf(err) != membership.NotLeader {
		t.Errorf("observing a follower: %v", err)
	}
}

func TestAClusterIsFoundedOnce(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	c.write(m, "kept")
	must(t, m.Found(c.ctx, clusterID, describe(c.members), majority(c.members)))
	err := c.dial(m).Found(c.ctx, admin.Target{Cluster: clusterID + 1, Member: m.id()}, describe(c.members), majority(c.members))
	if membership.ReasonOf(err) != membership.NotBlank {
		t.Errorf("a second founding: %v", err)
	}
	c.expect([]string{"kept"}, m)
}

func TestTheLeaderTellsHowMuchOfASnapshotItHasSent(t *testing.T) {
	c := founded(t, 1, func(config *raftnode.Config) {
		config.SnapshotAfterBytes, config.SnapshotBytesPerSecond = 4<<10, 100<<10
	})
	leader := c.members[0]
	c.write(leader, strings.Repeat("x", 2<<20), "y")
	c.await("a snapshot", func() bool { return leader.Status().Snapshot > 2 })
	learner := c.blank(1)[0].id()
	c.reconfigure(c.members, c.members[:1])
	sent := func() uint32 { status := leader.Status(); return status.ProgressOf(learner).SnapshotPercent }
	var first uint32
	c.await("a part", func() bool { first = sent(); return first > 0 })
	c.await("more", func() bool { return sent() > first })
}

func TestARestoredSnapshotIsNotSavedAgainAtOnce(t *testing.T) {
	c := founded(t, 1, snapshotOften)
	m := c.members[0]
	c.write(m, strings.Repeat("x", 1<<20))
	c.await("a snapshot", func() bool { s := m.Status(); return s.Snapshot == s.Last.Index })
	stopAtOnce(m.Node)
	c.start(m)
	saved := m.Status().Snapshot
	for range 20 {
		c.write(m, strings.Repeat("y", 8<<10))
	}
	if now := m.Status().Snapshot; now != saved {
		t.Errorf("a sixth of the snapshot's size was written, and it went from index %d to %d", saved, now)
	}
}
