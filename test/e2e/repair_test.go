//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/test/e2e/lab"
)

const logFile, journalFile, snapshotFile = "quorate.db", "quorate.journal", "quorate.snapshot"

// awaitVoters gives the time at which the leader first has settled voters that meet the condition.
func awaitVoters(cluster *lab.Cluster, leaders []string, met func(*membership.Configuration) bool) time.Time {
	cluster.T.Helper()
	cluster.Await("other voters", func() error {
		leader := cluster.AwaitLeader(leaders...)
		return lab.Expect(met(&leader.Configuration), "%+v", leader.Configuration)
	})
	return time.Now()
}

// wipe deletes the claim and pod of the first of three voters. It gives the time from the start of the new process
// to its vote.
func wipe(cluster *lab.Cluster) time.Duration {
	before, wiped := cluster.AwaitReady(3, 0), cluster.Node(cluster.Pod(0)).ID
	cluster.Kubectl("delete", "--wait=false", "pvc/"+cluster.Claim(0), "pod/"+cluster.Pod(0))
	voted := awaitVoters(cluster, cluster.Pods(1, 2), func(c *membership.Configuration) bool { return !c.IsVoter(wiped) })
	awaitReplaced(cluster, before, cluster.Pod(0))
	stamp, _, _ := strings.Cut(cluster.Kubectl("logs", cluster.Pod(0), "--timestamps"), " ")
	started, err := time.Parse(time.RFC3339Nano, stamp)
	cluster.Must(err)
	return voted.Sub(started)
}

// silence freezes one of three voters that have a standby. It gives the time until the standby votes instead.
func silence(cluster *lab.Cluster, pod string) (took time.Duration, thaw func()) {
	dead, died := cluster.Node(pod).ID, time.Now()
	thaw = cluster.Freeze(pod)
	swapped := awaitVoters(cluster, without(cluster.Pods(0, 1, 2, 3), pod), func(c *membership.Configuration) bool { return !c.IsVoter(dead) })
	return swapped.Sub(died), thaw
}

func TestF1AWipedVoterThenAStandby(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	cluster, writer := start(t, "f1", "{}")
	before := cluster.AwaitReady(3, 0)
	wipe(cluster)
	after := cluster.Status()
	wantTransitions(t, after, "Joint 3 to 3 Committed")
	equal(t, "the cluster's id", after.ClusterID, before.ClusterID)
	writer.FinishWithoutFailure()

	cluster.Scale(4)
	dead := cluster.AwaitReady(3, 1).Leader
	writer = cluster.StartWriter()
	kept := cluster.Objects()
	_, thaw := silence(cluster, dead)
	cluster.AwaitStatus("a member to spare", func(c *v1alpha1.RaftCluster) error {
		spare := c.Status.FaultTolerance
		return lab.Expect(lab.MemberOf(c.Status, dead).Role == v1alpha1.Learner && spare != nil && spare.Members == 1, "%+v", c.Status)
	})
	thaw()
	cluster.AwaitReady(3, 1)
	equal(t, "pods and claims", cluster.Objects(), kept)
	writer.Finish()
}

func TestF3DamagedAndRolledBackVolumes(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	cluster, writer := start(t, "f3", "{"+snapshotAfter(1_000_000)+"}")
	writer.Preload(2)
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		cluster.Must(err)
		return data
	}
	// flip turns one key into another, wherever the file has it.
	flip := func(file, key string) func(string) {
		return func(dir string) {
			path := filepath.Join(dir, file)
			data := read(path)
			cluster.Must(lab.Expect(bytes.Contains(data, []byte(key)), "%s does not hold %q", file, key))
			cluster.Freeze("demo-1")
			cluster.Must(os.WriteFile(path, bytes.ReplaceAll(read(path), []byte(key), append([]byte{key[0] ^ 1}, key[1:]...)), 0o600))
		}
	}
	rollBack := func(dir string) {
		thaw := cluster.Freeze("demo-1")
		files := map[string][]byte{}
		for _, name := range []string{logFile, journalFile, snapshotFile} {
			files[name] = read(filepath.Join(dir, name))
		}
		thaw()
		id, copied := cluster.Node("demo-1").ID, cluster.AwaitLeader("demo-0").Last.Index
		cluster.Await("the leader to see it acknowledge more", func() error {
			leader := cluster.AwaitLeader("demo-0")
			return lab.Expect(leader.ProgressOf(id).Match > copied, "%+v", leader.Progress)
		})
		cluster.Freeze("demo-1")
		for name, data := range files {
			cluster.Must(os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
	}

	for _, harm := range []func(dir string){flip(snapshotFile, "preload/0/0"), flip(journalFile, "/key/"), rollBack} {
		cluster.MoveLeader("demo-0")
		writer.AwaitWrites()
		before, claim, dir := cluster.AwaitReady(3, 0), cluster.Objects()[cluster.Claim(1)], cluster.DataDir(1)
		cluster.Await("a snapshot", func() error { _, err := os.Stat(filepath.Join(dir, snapshotFile)); return err })
		harm(dir)
		cluster.Signal("SIGKILL", "demo-1")
		awaitReplaced(cluster, before, "demo-1")
		cluster.Must(lab.Expect(cluster.Objects()[cluster.Claim(1)] != claim, "the claim is the old one"))
	}
	t.Log(cluster.Kubectl("get", "events", "--field-selector=reason=Replacing", "--output=custom-columns=:.message"))
	writer.Finish()
	want := dataIn(cluster, "demo-0")
	equal(t, "keys", len(want), 20+4)
	for _, pod := range cluster.Pods(1, 2) {
		equal(t, "the data in "+pod, dataIn(cluster, pod), want)
	}
}

// The member's long start is a snapshot that comes slowly.
func TestF12ASlowStartAndKillsInMidSnapshot(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	needLong(t)
	cluster, writer := start(t, "f12", "{replicas: 1, catchUp: {snapshotBytesPerSecond: 27k}, "+snapshotAfter(4_000_000)+"}", "--rate=10")
	writer.Preload(5)
	cluster.Await("a snapshot", func() error { return lab.Expect(cluster.AwaitLeader("demo-0").Snapshot > 0, "there is none") })
	cluster.Scale(2)
	joined := cluster.AwaitStatus("the learner", unwell("demo-1"))
	dir := cluster.DataDir(1)
	partial := func() []string {
		files, err := filepath.Glob(filepath.Join(dir, "quorate.partial-*"))
		cluster.Must(err)
		return files
	}

	const kills = 2
	var last []string
	for killed := range int32(kills + 1) {
		cluster.Await("one new partial file", func() error {
			files := partial()
			return lab.Expect(len(files) == 1 && len(without(files, last...)) == 1 && restartsOf(cluster, "demo-1") == killed, "%v", files)
		})
		if last = partial(); killed < kills {
			cluster.Signal("SIGKILL", "demo-1")
		}
	}
	probe := cluster.ReadPod("demo-1").Spec.Containers[0].LivenessProbe
	cluster.Throughout(time.Duration(probe.PeriodSeconds*probe.FailureThreshold+5)*time.Second, "it to be left to load", func() error {
		status := cluster.ReadPod("demo-1").Status.ContainerStatuses[0]
		return lab.Expect(!status.Ready && status.RestartCount == kills, "%+v", status)
	})
	equal(t, "its id", lab.MemberOf(cluster.AwaitReady(2, 0), "demo-1").ID, lab.MemberOf(joined, "demo-1").ID)
	equal(t, "restarts", restartsOf(cluster, "demo-1"), kills)
	cluster.Await("no partial file", func() error { return lab.Expect(partial() == nil, "%v", partial()) })
	writer.FinishWithoutFailure()
}
