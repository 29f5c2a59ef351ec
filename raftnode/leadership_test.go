package raftnode_test

import (
	"slices"
	"strconv"
	"testing"

	"quorate.dev/quorate/raftnode"
)

func TestLeadershipEndsWithItsBallot(t *testing.T) {
	c := founded(t, 2, nil)
	leader, follower := c.members[0], c.members[1]
	if leader.Status().Leader != leader.id() {
		leader, follower = follower, leader
	}
	first := leader.Leadership()
	if first.Err() != nil || follower.Leadership().Err() == nil {
		t.Fatalf("the leader's context has %v, and the follower's %v", first.Err(), follower.Leadership().Err())
	}
	must(t, leader.Transfer(c.ctx, follower.id()))
	must(t, follower.Read(c.ctx))
	must(t, follower.Transfer(c.ctx, leader.id()))
	must(t, leader.Read(c.ctx))
	second := leader.Leadership()
	if first.Err() == nil || second.Err() != nil {
		t.Fatalf("after leading again, the first context has %v, and the second %v", first.Err(), second.Err())
	}
	stopAtOnce(leader.Node)
	if second.Err() == nil {
		t.Fatal("a stopped node still leads")
	}
}

func TestSubmittedCommandsKeepTheirOrder(t *testing.T) {
	c := founded(t, 2, nil)
	var want []string
	for _, m := range c.members {
		var last raftnode.Proposal
		for range 200 {
			var err error
			want = append(want, strconv.Itoa(len(want)))
			last, err = m.Submit(machine, []byte(want[len(want)-1]))
			must(t, err)
		}
		count, err := last.Wait(c.ctx)
		must(t, err)
		if got := m.journal.read(); count != len(want) || !slices.Equal(got, want) {
			t.Fatalf("the last result is %v, and the journal %v", count, got)
		}
	}
}
