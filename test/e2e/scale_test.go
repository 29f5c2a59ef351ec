//go:build e2e

package e2e

import (
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/test/e2e/lab"
)

func TestGrowThenShrinkWithTheLeaderLeaving(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "scale", "{}")
	before, kept := cluster.AwaitReady(3, 0), cluster.Objects()

	began := time.Now()
	cluster.Scale(5)
	wantTransitions(t, cluster.AwaitReady(5, 0), "Joint 3 to 5 Committed")
	t.Logf("3 to 5 was Ready after %v", time.Since(began).Round(time.Millisecond))

	writer.Spread()
	cluster.MoveLeader("demo-4")
	began = time.Now()
	cluster.Scale(3)
	after := cluster.AwaitReady(3, 0)
	t.Logf("5 to 3 was Ready after %v", time.Since(began).Round(time.Millisecond))
	wantTransitions(t, after, "Joint 3 to 5 Committed", "Joint 5 to 3 Committed")
	equal(t, "members", membersOf(after), membersOf(before))
	cluster.AwaitGone(3, 4)
	equal(t, "pods and claims", cluster.Objects(), kept)
	writer.FinishWithoutFailure()

	events := cluster.Kubectl("events", "--for=raft/demo")
	for _, step := range []string{
		"Founding", "Resizing", "AddingLearners", "ChangingVoters", "TransitionCommitted",
		"TransferringLeadership", "RemovingLearners", "DeletingClaim",
	} {
		if !strings.Contains(events, step) {
			t.Errorf("no Event tells of %s", step)
		}
	}
	if strings.Contains(events, "Failed") {
		t.Errorf("a step failed:\n%s", events)
	}
}

func TestLearnersInstallASnapshotBeforeTheyVote(t *testing.T) {
	t.Parallel()
	const megabytes = 200
	cluster, writer := start(t, "snapshot", "{}")
	writer.Preload(megabytes)
	held := cluster.Node(cluster.AwaitReady(3, 0).Leader).Commit

	// Whoever leads must never show a voter that lacks the data.
	var (
		watching  sync.WaitGroup
		receiving sync.Map
	)
	t.Cleanup(watching.Wait)
	for ordinal := range 3 {
		node := cluster.Admin(cluster.Pod(ordinal))
		watching.Go(func() {
			for status, err := range node.Watch(t.Context()) {
				if err != nil {
					return
				}
				for _, progress := range status.Progress {
					member, _ := status.Configuration.Member(progress.ID)
					if member.Name != "demo-3" && member.Name != "demo-4" {
						continue
					}
					if progress.ReceivingSnapshot {
						receiving.Store(member.Name, true)
					}
					if status.Configuration.IsVoter(member.ID) && (progress.ReceivingSnapshot || 0 < progress.Match && progress.Match < held) {
						t.Errorf("%s votes before it holds entry %d: %+v", member.Name, held, progress)
					}
				}
			}
		})
	}

	began := time.Now()
	cluster.Scale(5)
	wantTransitions(t, cluster.AwaitReady(5, 0), "Joint 3 to 5 Committed")
	t.Logf("3 to 5 with %d MB was Ready after %v", megabytes, time.Since(began).Round(time.Millisecond))
	for _, pod := range []string{"demo-3", "demo-4"} {
		if _, seen := receiving.Load(pod); !seen {
			t.Errorf("the leader never showed %s receiving a snapshot", pod)
		}
		equal(t, "snapshots installed by "+pod, cluster.Node(pod).SnapshotsInstalled, 1)
		own, err := dialEtcd(cluster, pod, cluster.Identity(objects.ClientSecret).UserClient()).
			Get(t.Context(), "preload/", clientv3.WithPrefix(), clientv3.WithCountOnly(), clientv3.WithSerializable())
		cluster.Must(err)
		equal(t, "values of 100 kB in "+pod, own.Count, 10*megabytes)
	}
	writer.FinishWithoutFailure()
}

func TestEvenNumbersOfVotersOnlyOnRequest(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "even", "{}")

	cluster.Scale(4)
	status := cluster.AwaitReady(3, 1)
	wantTransitions(t, status)
	for _, member := range status.Members {
		if member.Role == v1alpha1.Learner {
			t.Logf("%s is a learner: %s", member.Name, member.Reason)
			cluster.Must(lab.Expect(strings.Contains(member.Reason, "voters"), "the reason does not point to voters"))
		}
	}

	cluster.Patch("{voters: 4}")
	wantTransitions(t, cluster.AwaitReady(4, 0), "Direct 3 to 4 Committed")
	cluster.Patch("{replicas: 6, voters: 6}")
	wantTransitions(t, cluster.AwaitReady(6, 0), "Direct 3 to 4 Committed", "Direct 4 to 6 Committed")
	writer.FinishWithoutFailure()
}
