//go:build e2e

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/test/e2e/lab"
)

// wantBlank requires that these pods come to hold no cluster and take no clients, and stay so.
func wantBlank(cluster *lab.Cluster, pods ...string) {
	cluster.T.Helper()
	blank := func() error {
		for _, pod := range pods {
			if status, err := cluster.Ask(pod); err != nil {
				return err
			} else if status.State != membership.Blank || status.Ready {
				return lab.Expect(false, "%+v", status)
			}
		}
		return lab.Expect(cluster.Status().ReadyReplicas == 0, "a pod is ready")
	}
	cluster.Await("blank nodes", blank)
	cluster.Throughout(3*time.Second, "no empty cluster", blank)
}

func TestF9F8TwoVolumesAreLostAndThenAll(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	cluster, writer := start(t, "f9", "{}")
	writer.Preload(1)
	before := cluster.AwaitReady(3, 0)
	output, err := cluster.TryRaft("recover", "--yes")
	cluster.Must(lab.Expect(err != nil, "a healthy cluster was recovered: %s", output))

	// The survivor leads, so it holds every acknowledged write, and one history can span the recovery.
	cluster.MoveLeader("demo-1")
	cluster.LoseVolumes(0, 2)
	awaitStalled(t, cluster, "VolumesLost", "demo-0", "demo-2")
	contains(t, cluster.Raft("recover", "--yes"), "What can be lost", "demo is Ready")
	after := awaitReplaced(cluster, before, "demo-0", "demo-2")
	equal(t, "predecessors", after.Predecessors, []string{before.ClusterID})
	writer.Finish()
	data := dataIn(cluster, "demo-1")
	equal(t, "keys", len(data), 10+4)
	for _, pod := range cluster.Pods(0, 2) {
		equal(t, "the data in "+pod, dataIn(cluster, pod), data)
	}

	file := filepath.Join(t.TempDir(), "backup")
	cluster.Raft("backup", file)
	cluster.LoseVolumes(0, 1, 2)
	wantBlank(cluster, cluster.Pods(0, 1, 2)...)
	awaitStalled(t, cluster, "VolumesLost")
	cluster.Raft("restore", file, "--yes")
	cluster.AwaitReady(3, 0)
	equal(t, "the restored data", dataIn(cluster, "demo-2"), data)
}

func TestABackupUnderLoadRestoresIntoANewCluster(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	cluster, writer := start(t, "backup", "{}")
	restored := cluster.Apply("restored", "{replicas: 2, bootstrap: AwaitRestore}")
	writer.Preload(3)
	revisionOf := func(c *lab.Cluster) (current, lastWrite int64) {
		response, err := clientOf(c, c.Pod(0)).Get(t.Context(), "", clientv3.WithLastRev()...)
		c.Must(err)
		return response.Header.Revision, response.Kvs[0].ModRevision
	}
	file := filepath.Join(t.TempDir(), "backup")
	began, _ := revisionOf(cluster)
	cluster.Raft("backup", file)

	whole, err := os.ReadFile(file)
	cluster.Must(err)
	before, kept := cluster.AwaitReady(3, 0), cluster.Objects()
	for name, content := range map[string][]byte{"truncated": whole[:len(whole)-1], "foreign": []byte(lab.Manifest("demo", "{}"))} {
		cluster.Must(os.WriteFile(file+"."+name, content, 0o600))
		output, err := cluster.TryRaft("restore", file+"."+name, "--yes")
		t.Logf("%s: %s", name, output)
		cluster.Must(lab.Expect(err != nil, "it was taken"))
		contains(t, output, "nothing was changed")
	}
	output, _ := cluster.TryRaft("restore", file)
	contains(t, output, "not confirmed")
	after := cluster.AwaitReady(3, 0)
	equal(t, "the id and the request", []any{after.ClusterID, after.Request}, []any{before.ClusterID, before.Request})
	equal(t, "pods and claims", cluster.Objects(), kept)

	wantBlank(restored, restored.Pods(0, 1)...)
	restored.Raft("restore", file)
	restored.AwaitReady(2, 0)
	writer.FinishWithoutFailure()
	current, taken := revisionOf(restored)
	latest, _ := revisionOf(cluster)
	if taken < began || current <= latest {
		t.Errorf("the backup began at revision %d and holds %d; the copy goes on from %d, and the original is at %d", began, taken, current, latest)
	}
	want := dataIn(cluster, "demo-0", clientv3.WithRev(taken))
	equal(t, "keys", len(want), 30+4)
	for _, pod := range restored.Pods(0, 1) {
		equal(t, pod+" has the data of that revision", maps.Equal(dataIn(restored, pod), want), true)
	}
	wantService(restored, "restored-1")
}

func TestF7ApplyingAgainAdoptsTheData(t *testing.T) {
	t.Parallel()
	needLong(t)
	cluster, writer := start(t, "f7", "{}")
	id := cluster.AwaitReady(3, 0).ClusterID
	for _, test := range []struct {
		spec   string
		voters int32
	}{{"{replicas: 5}", 5}, {"{replicas: 1}", 1}} {
		before := cluster.Status()
		cluster.Kubectl("delete", "raft/demo", "--cascade=foreground")
		cluster.Await("the claims alone to be left", func() error {
			objects := cluster.Objects()
			return lab.Expect(len(objects) == len(before.Members), "%v", objects)
		})
		_, err := cluster.TryKubectl(lab.Manifest("demo", test.spec), "apply", "--filename=-")
		cluster.Must(err)
		after := cluster.AwaitReady(test.voters, 0)
		equal(t, "the cluster's id", after.ClusterID, id)
		for _, pod := range podsBy(after, roleOf)[v1alpha1.Voter][:min(before.Voters, after.Voters)] {
			equal(t, pod, membersOf(after)[pod], membersOf(before)[pod])
		}
		writer.AwaitWrites()
	}
	writer.Finish()
}

func TestF15TheObjectsOfAnOldEtcdAreLeftAlone(t *testing.T) {
	t.Parallel()
	l := lab.New(t, "f15")
	_, err := l.TryKubectl(`# What an etcd of the same name left behind.
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: demo}, spec: {replicas: 0, selector: {matchLabels: {app: etcd}},
  template: {metadata: {labels: {app: etcd}}, spec: {containers: [{name: etcd, image: absent}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-demo-1, labels: {app: etcd}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, "create", "--filename=-")
	l.Must(err)
	show := func(object string) string {
		return l.Kubectl("get", object, "--output=jsonpath={.metadata.uid} {.metadata.labels} {.metadata.annotations} {.metadata.ownerReferences} {.spec}")
	}
	set, claim := show("statefulset/demo"), show("pvc/data-demo-1")

	cluster := l.Apply("demo", "{}")
	awaitStalled(t, cluster, "ForeignObject", "StatefulSet demo")
	equal(t, "the StatefulSet", show("statefulset/demo"), set)
	l.Kubectl("delete", "statefulset/demo")
	cluster.AwaitStatus("word of the claim", says("data-demo-1"))
	awaitStalled(t, cluster, "ForeignObject", "data-demo-1")
	wantUntouched(cluster, nil)
	equal(t, "the claim", show("pvc/data-demo-1"), claim)
	l.Kubectl("delete", "pvc/data-demo-1")
	cluster.AwaitReady(3, 0)
}
