//go:build e2e

package e2e

import (
	"testing"
	"time"

	"quorate.dev/quorate/test/e2e/lab"
)

// Clients reach both sides throughout, so a stale read or a write to a deposed leader would be in the history.
func TestPartitionsBetweenPods(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	cluster, writer := start(t, "partition", "{replicas: 5}")
	before, kept, all := cluster.AwaitReady(5, 0), cluster.Objects(), cluster.Pods(0, 1, 2, 3, 4)

	for _, test := range []struct {
		name string
		// with is how many followers are on the leader's side.
		with  int
		links func(side, rest []string) []lab.Link
	}{
		{"the leader is cut off", 0, lab.Between},
		{"the leader is in a minority", 1, lab.Between},
		{"no packet reaches the leader", 0, func(side, rest []string) []lab.Link { return []lab.Link{{From: rest, To: side}} }},
		{"C16: the leader sends, and hears nothing", 0, func(side, rest []string) []lab.Link { return []lab.Link{{From: rest, To: side, Dialled: true}} }},
	} {
		leader := cluster.AwaitLeader(all...).Name
		side := append(without(all, leader)[:test.with], leader)
		rest := without(all, side...)
		heal := cluster.Cut(test.links(side, rest)...)
		successor := cluster.AwaitLeader(rest...).Name
		t.Logf("%s: %s took over from %s", test.name, successor, leader)
		wantService(cluster, successor)
		wantNoService(cluster, side...)
		cluster.AwaitStatus("the lesser side to be missed", unwell(side...))
		heal()
		cluster.AwaitReady(5, 0)
		wantService(cluster, leader)
	}

	// C16: a follower that only the leader cannot reach must not depose it.
	leader := cluster.AwaitLeader(all...)
	follower := without(all, leader.Name)[:1]
	heal := cluster.Cut(lab.Between([]string{leader.Name}, follower)...)
	cluster.AwaitStatus("the follower to be missed", unwell(follower...))
	cluster.Throughout(3*time.Second, "the same leader", func() error {
		now := cluster.AwaitLeader(all...)
		return lab.Expect(now.Ballot == leader.Ballot, "%s leads under %v", now.Name, now.Ballot)
	})
	heal()

	equal(t, "members", membersOf(cluster.AwaitReady(5, 0)), membersOf(before))
	equal(t, "pods and claims", cluster.Objects(), kept)
	writer.Finish()
}
