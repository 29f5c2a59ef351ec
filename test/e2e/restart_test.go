//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"quorate.dev/quorate/test/e2e/lab"
)

func TestThePluginAndARollingRestart(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "plugin", "{replicas: 5}")
	before, kept, all := cluster.AwaitReady(5, 0), cluster.Objects(), cluster.Pods(0, 1, 2, 3, 4)

	cluster.MoveLeader("demo-0")
	cluster.Raft("transfer-leader", "demo-2")
	equal(t, "the leader", cluster.Status().Leader, "demo-2")
	contains(t, cluster.Raft("status"), append([]string{before.ClusterID, "Leader:    demo-2", "2 members"}, all...)...)
	var shown struct{ Live bool }
	output, err := cluster.TryRaft("status", "--output=json")
	cluster.Must(err)
	cluster.Must(json.Unmarshal([]byte(output), &shown))
	equal(t, "the members were asked", shown.Live, true)
	contains(t, cluster.Raft("plan", "--replicas=3"), "Joint transition from 5 to 3 voters", "Result: Ready")
	equal(t, "pods and claims", cluster.Objects(), kept)

	deleted, round := cluster.Deletions(), cluster.Node("demo-2").Ballot.Round
	cluster.Raft("restart")
	after := cluster.AwaitReady(5, 0)
	equal(t, "restarted pods", slices.Sorted(slices.Values(deleted())), all)
	equal(t, "the last of them", deleted()[len(deleted())-1], "demo-2")
	equal(t, "elections", cluster.Node(after.Leader).Ballot.Round-round, 1)
	equal(t, "members", membersOf(after), membersOf(before))

	cluster.Raft("replace", after.Leader)
	wantTransitions(t, awaitReplaced(cluster, before, after.Leader), "Joint 5 to 5 Committed")
	writer.FinishWithoutFailure()
}

func TestARolloutWithTooLittleMemoryStalls(t *testing.T) {
	t.Parallel()
	needLong(t)
	cluster, writer := start(t, "memory", "{}")
	writer.Preload(40)
	kept, deleted := cluster.Objects(), cluster.Deletions()

	cluster.Patch("{" + withContainer("resources: {limits: {memory: 64Mi}}") + "}")
	awaitStalled(t, cluster, "MemoryTooLow", "64Mi")
	wantUntouched(cluster, kept)

	cluster.Patch("{" + withContainer("resources: {limits: {memory: 1Gi}}") + "}")
	cluster.AwaitReady(3, 0)
	equal(t, "restarts", len(deleted()), 3)
	writer.FinishWithoutFailure()
}

func TestF5TheUnhealthyPodRestartsFirst(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	needLong(t)
	cluster, writer := start(t, "f5", "{}")
	before, all := cluster.AwaitReady(3, 0), cluster.Pods(0, 1, 2)

	// Both ends of the order, so that no fixed one passes. The images are two names of one.
	for _, test := range []struct{ pod, image string }{
		{"demo-0", "docker.io/library/" + os.Getenv("QUORATE_IMAGE")}, {"demo-2", os.Getenv("QUORATE_IMAGE")},
	} {
		heal := cluster.Cut(lab.Between([]string{test.pod}, without(all, test.pod))...)
		cluster.AwaitLeader(without(all, test.pod)...)
		cluster.AwaitStatus("it to be missed", unwell(test.pod))
		deleted := cluster.Deletions()
		cluster.Patch("{image: '" + test.image + "'}")
		equal(t, "members", membersOf(cluster.AwaitReady(3, 0)), membersOf(before))
		heal()
		equal(t, "restarted pods", slices.Sorted(slices.Values(deleted())), all)
		equal(t, "the first of them", deleted()[0], test.pod)
	}
	writer.Finish()
}

func TestF6ABadImageCostsOnePod(t *testing.T) {
	t.Parallel()
	needLong(t)
	// With this policy, no registry is asked for the image that is missing.
	cluster, writer := start(t, "f6", "{"+withContainer("imagePullPolicy: Never")+"}")
	before, kept := cluster.AwaitReady(3, 0), cluster.Objects()

	for _, test := range []struct{ image, problem string }{
		{os.Getenv("QUORATE_WRITER_IMAGE"), "CrashLoopBackOff"}, {"absent", "ErrImageNeverPull"},
	} {
		deleted := cluster.Deletions()
		cluster.Patch("{image: '" + test.image + "'}")
		cluster.AwaitStatus("word of the problem", says(test.problem))
		cluster.Throughout(5*time.Second, "one pod to be affected", func() error { return lab.Expect(len(deleted()) == 1, "%v", deleted()) })
		writer.AwaitWrites()

		cluster.Patch("{image: null}")
		equal(t, "members", membersOf(cluster.AwaitReady(3, 0)), membersOf(before))
		equal(t, "restarted pods", deleted(), []string{deleted()[0], deleted()[0]})
	}
	for ordinal := range 3 {
		equal(t, cluster.Claim(ordinal), cluster.Objects()[cluster.Claim(ordinal)], kept[cluster.Claim(ordinal)])
	}
	writer.FinishWithoutFailure()
}
