//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/test/e2e/lab"
)

func TestS1GrowingBackOverOldClaims(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "s1", "{}")
	// shrinkAndGrow lets go of the claims only once the operator has met them on its way back to three.
	shrinkAndGrow := func(terminating bool, release func()) {
		t.Helper()
		before, old := cluster.Status(), cluster.Objects()
		cluster.Scale(1)
		cluster.AwaitStatus("one member", sized(1, 0))
		cluster.Await("the claims alone to be left", func() error {
			want := maps.Clone(old)
			for ordinal := 1; ordinal < 3; ordinal++ {
				delete(want, cluster.Pod(ordinal))
				if terminating {
					want[cluster.Claim(ordinal)] = ""
				}
			}
			got := cluster.Objects()
			return lab.Expect(maps.Equal(got, want), "got %v, want %v", got, want)
		})
		cluster.Scale(3)
		cluster.AwaitStatus("the new spec to be seen", sized(1, 0))
		cluster.Throughout(3*time.Second, "no member on an old claim", func() error {
			members := cluster.Status().Members
			return lab.Expect(len(members) == 1, "%+v", members)
		})
		release()
		after, now := cluster.AwaitReady(3, 0), cluster.Objects()
		for ordinal := range 3 {
			pod, claim := cluster.Pod(ordinal), cluster.Claim(ordinal)
			equal(t, pod+" has its old id", lab.MemberOf(after, pod).ID == lab.MemberOf(before, pod).ID, ordinal == 0)
			equal(t, pod+" has its old claim", now[claim] == old[claim], ordinal == 0)
		}
	}

	shrinkAndGrow(false, cluster.KeepClaims())

	setFinalizers := func(finalizers string) {
		cluster.Kubectl("patch", "pvc", cluster.Claim(1), cluster.Claim(2), "--type=merge", "--patch=metadata: {finalizers: "+finalizers+"}")
	}
	setFinalizers("[kubernetes.io/pvc-protection, e2e.quorate.dev/keep]")
	shrinkAndGrow(true, func() { setFinalizers("[]") })
	writer.FinishWithoutFailure()
}

func TestS2APendingPodThenBackToThree(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "s2", "{}")
	before := cluster.AwaitReady(3, 0)

	cluster.KeepPending("demo-4")
	cluster.Scale(5)
	cluster.AwaitStatus("one learner to catch up, and word of the other pod", func(c *v1alpha1.RaftCluster) error {
		message := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.Ready).Message
		return lab.Expect(lab.MemberOf(c.Status, "demo-3").Healthy && strings.Contains(message, "demo-4") &&
			strings.Contains(message, "anti-affinity"), "%s: %+v", message, c.Status.Members)
	})
	cluster.Throughout(2*time.Second, "no promotion of one learner alone", func() error {
		return sized(3, 1)(&v1alpha1.RaftCluster{Status: cluster.Status()})
	})

	cluster.Scale(3)
	after := cluster.AwaitReady(3, 0)
	cluster.AwaitGone(3, 4)
	wantTransitions(t, after)
	equal(t, "members", membersOf(after), membersOf(before))
	for _, version := range cluster.Versions() {
		if version.Generation > 1 {
			equal(t, "voters in version "+version.ResourceVersion, version.Status.Voters, 3)
		}
	}
	writer.FinishWithoutFailure()
}

func TestS3OneLearnerIsGoneAndOthersAreSlow(t *testing.T) {
	t.Parallel()
	// Two snapshots of 4 MB or more take over 15 s, which is longer than any timeout but replaceAfter.
	cluster, writer := start(t, "s3", `{catchUp: {snapshotBytesPerSecond: 500k},
  podTemplate: {spec: {containers: [{name: node, env: [{name: QUORATE_SNAPSHOT_AFTER_BYTES, value: "4000000"}]}]}}}`)
	cluster.Scale(4)
	equal(t, "the role of demo-3", lab.MemberOf(cluster.AwaitReady(3, 1), "demo-3").Role, v1alpha1.Learner)
	cluster.TakeDown("demo-3")
	cluster.AwaitStatus("the learner to be missed", unwell("demo-3"))
	writer.Preload(5)

	cluster.Scale(6)
	joined := cluster.AwaitStatus("the slow learners to be added", unwell("demo-4", "demo-5"))
	began := time.Now()
	promoted := cluster.AwaitStatus("the slow learners to vote", func(c *v1alpha1.RaftCluster) error {
		last := len(c.Status.Transitions) - 1
		return lab.Expect(last >= 0 && c.Status.Transitions[last].Outcome != "InProgress", "%+v", c.Status.Members)
	})
	t.Logf("they took %v", time.Since(began).Round(time.Millisecond))
	wantTransitions(t, promoted, "Joint 3 to 5 Committed")
	for _, pod := range []string{"demo-4", "demo-5"} {
		equal(t, pod, membersOf(promoted)[pod], "Voter "+lab.MemberOf(joined, pod).ID)
		equal(t, "snapshots installed by "+pod, cluster.Node(pod).SnapshotsInstalled, 1)
	}

	cluster.Scale(3)
	cluster.AwaitReady(3, 0)
	cluster.AwaitGone(3, 4, 5)
	writer.FinishWithoutFailure()
}

func TestS5ShrinkingWaitsForAHealthyQuorum(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "s5", "{replicas: 5}")
	before := cluster.AwaitReady(5, 0)
	release := cluster.TakeDown("demo-0", "demo-1")
	cluster.AwaitStatus("both to be missed", unwell("demo-0", "demo-1"))
	kept := cluster.Objects()

	cluster.Scale(3)
	stalled := cluster.AwaitCondition(v1alpha1.Stalled)
	t.Logf("Stalled: %s: %s", stalled.Reason, stalled.Message)
	if stalled.Reason != "NoHealthyQuorum" || !strings.Contains(stalled.Message, "demo-0") || !strings.Contains(stalled.Message, "demo-1") {
		t.Errorf("want NoHealthyQuorum, naming both pods")
	}
	cluster.Throughout(3*time.Second, "no change", func() error {
		return lab.Expect(maps.Equal(membersOf(cluster.Status()), membersOf(before)), "%+v", cluster.Status().Members)
	})
	for ordinal := range 5 {
		equal(t, cluster.Claim(ordinal), cluster.Objects()[cluster.Claim(ordinal)], kept[cluster.Claim(ordinal)])
		if ordinal >= 2 {
			equal(t, cluster.Pod(ordinal), cluster.Objects()[cluster.Pod(ordinal)], kept[cluster.Pod(ordinal)])
		}
	}
	writer.AwaitWrites()

	release()
	after := cluster.AwaitReady(3, 0)
	wantTransitions(t, after, "Joint 5 to 3 Committed")
	for pod, member := range membersOf(after) {
		equal(t, pod, member, membersOf(before)[pod])
	}
	writer.FinishWithoutFailure()
}

func TestS6StoppingKeepsMembersAndData(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "s6", "{}")
	before, old := cluster.AwaitReady(3, 0), cluster.Objects()

	cluster.Scale(0)
	cluster.Await("the claims alone to be left", func() error {
		objects := cluster.Objects()
		return lab.Expect(len(objects) == 3, "%v", objects)
	})
	cluster.Scale(3)
	after := cluster.AwaitReady(3, 0)
	wantTransitions(t, after)
	equal(t, "members", membersOf(after), membersOf(before))
	for ordinal := range 3 {
		equal(t, cluster.Claim(ordinal), cluster.Objects()[cluster.Claim(ordinal)], old[cluster.Claim(ordinal)])
	}
	// One history spans the stop, so a lost write would make it illegal.
	writer.Finish()
}

func TestS7TheStatefulSetIsPutBack(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "s7", "{}")
	before, old := cluster.AwaitReady(3, 0), cluster.Objects()

	for _, command := range []string{
		"scale statefulset/demo --replicas=5",
		"scale statefulset/demo --replicas=1",
		"delete statefulset/demo --cascade=orphan",
		"delete statefulset/demo --cascade=foreground",
	} {
		cluster.Kubectl(strings.Fields(command)...)
		cluster.Await("the StatefulSet, after "+command, func() error {
			var set appsv1.StatefulSet
			if err := cluster.Get("demo", &set); err != nil {
				return err
			}
			objects := cluster.Objects()
			for ordinal := range 3 {
				if objects[cluster.Pod(ordinal)] == "" {
					return fmt.Errorf("%s is missing or being deleted", cluster.Pod(ordinal))
				}
			}
			return lab.Expect(*set.Spec.Replicas == 3 && set.Status.ObservedGeneration == set.Generation &&
				set.Status.Replicas == 3 && set.Status.ReadyReplicas == 3, "%d replicas: %+v", *set.Spec.Replicas, set.Status)
		})
		cluster.AwaitReady(3, 0)
		writer.AwaitWrites()
	}

	// The two further claims may stay: the operator deletes no volume whose content it has never seen.
	wantTransitions(t, cluster.Status())
	for _, version := range cluster.Versions() {
		if len(version.Status.Members) > 0 {
			equal(t, "members in version "+version.ResourceVersion, membersOf(version.Status), membersOf(before))
		}
	}
	for ordinal := range 3 {
		equal(t, cluster.Claim(ordinal), cluster.Objects()[cluster.Claim(ordinal)], old[cluster.Claim(ordinal)])
	}
	writer.Finish()
}
