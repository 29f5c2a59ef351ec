//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/test/e2e/lab"
)

const (
	majority     = "{voters: null, quorum: null, neverLead: null}"
	threshold    = "{voters: 4, quorum: {threshold: {write: 2}}}"
	weighted     = `{voters: 4, quorum: {weighted: {weights: {"0": 2}, write: 3}}}`
	hierarchical = "{quorum: {hierarchical: {topologyKeys: [topology.kubernetes.io/zone]}}}"
	grid         = "{quorum: {grid: {columns: 3}}}"
	explicit     = "{neverLead: [8], quorum: {explicit: {read: [[0,1],[0,2],[1,2]], write: [[0,1,8],[0,2,8],[1,2,8]]}}}"
)

// works says whether the pods that are up hold both a read and a write quorum. The tests spell each rule out
// again, so that they do not judge the product by its own arithmetic.
type works func(up func(pods ...string) int) bool

// tolerance tries every loss of groups of pods, and gives how many can always be lost.
func (w works) tolerance(groups map[string][]string) int32 {
	all, least := slices.Collect(maps.Values(groups)), len(groups)
	for lost := range uint(1) << len(all) {
		up := func(pods ...string) int {
			for i, group := range all {
				if lost>>i&1 == 1 {
					pods = without(pods, group...)
				}
			}
			return len(pods)
		}
		if !w(up) {
			least = min(least, bits.OnesCount(lost))
		}
	}
	return int32(least - 1)
}

func wantTolerance(t *testing.T, cluster *lab.Cluster, status v1alpha1.RaftClusterStatus, rule works) {
	t.Helper()
	t.Logf("%d voters in %v survive %+v", status.Voters, podsBy(status, zoneOf), status.FaultTolerance)
	equal(t, "faultTolerance", status.FaultTolerance, &v1alpha1.FaultTolerance{
		Members: rule.tolerance(podsBy(status, func(m v1alpha1.Member) string { return m.Name })),
		Nodes:   rule.tolerance(podsBy(status, func(m v1alpha1.Member) string { return cluster.ReadPod(m.Name).Spec.NodeName })),
		Zones:   rule.tolerance(podsBy(status, zoneOf)),
	})
}

func majorityOf(status v1alpha1.RaftClusterStatus) works {
	voters := podsBy(status, roleOf)[v1alpha1.Voter]
	return func(up func(...string) int) bool { return 2*up(voters...) > len(voters) }
}

func TestEveryQuorumRule(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	cluster, writer := start(t, "rules", "{replicas: 9, "+mustSpread+"}")
	pods, all := cluster.Pods, cluster.Pods(0, 1, 2, 3, 4, 5, 6, 7, 8)
	zones := slices.Collect(maps.Values(podsBy(cluster.AwaitReady(7, 2), zoneOf)))
	cluster.Must(lab.Expect(len(zones) == 3 && len(zones[0]) == 3 && len(zones[1]) == 3, "the zones hold %v", zones))

	// stopping has leader lead, stops some pods, and shows what the rest can do.
	stopping := func(leader string, stopped []string, show func(alive []string)) {
		t.Helper()
		t.Logf("%s leads, and %v stop", leader, stopped)
		cluster.MoveLeader(leader)
		cluster.AwaitLeader(leader)
		thaw := cluster.Freeze(stopped...)
		show(without(all, stopped...))
		thaw()
		cluster.AwaitLeader(all...)
		cluster.AwaitCondition(v1alpha1.Ready)
	}
	elects := func(alive []string) {
		t.Helper()
		leader := cluster.AwaitLeader(alive...)
		t.Logf("%s was elected", leader.Name)
		wantService(cluster, leader.Name)
	}
	cannot := func(alive []string) { t.Helper(); wantNoService(cluster, alive...) }

	rules := []struct {
		spec   string
		voters int32
		works  works
		show   func()
	}{
		{threshold, 4, func(up func(...string) int) bool { return up(all[:4]...) >= 3 }, func() {
			stopping(all[0], pods(2, 3), func([]string) {
				cluster.Throughout(3*time.Second, "commits with one follower", func() error { wantService(cluster, all[0]); return nil })
			})
			stopping(all[0], pods(0, 1), cannot)
			stopping(all[0], pods(0), elects)
		}},
		{weighted, 4, func(up func(...string) int) bool { return up(all[0])+up(all[:4]...) >= 3 }, func() {
			stopping(all[3], pods(2, 3), elects)
		}},
		{hierarchical, 9, func(up func(...string) int) bool { return up(zones[0]...)/2+up(zones[1]...)/2+up(zones[2]...)/2 >= 2 }, func() {
			stopping(zones[2][0], slices.Concat(zones[0][2:], zones[1][2:], zones[2]), elects)
			stopping(zones[0][0], slices.Concat(zones[1][1:], zones[2][1:]), cannot)
		}},
		{grid, 9, func(up func(...string) int) bool {
			rows := []int{up(all[:3]...), up(all[3:6]...), up(all[6:]...)}
			return slices.Max(rows) == 3 && slices.Min(rows) > 0
		}, func() {
			stopping(all[5], pods(3, 5, 6, 7), elects)
		}},
		{explicit, 4, func(up func(...string) int) bool { return up(all[:3]...) >= 2 && up(all[8]) == 1 }, func() {
			wantWitness(t, cluster)
			stopping(all[0], pods(0), func([]string) { elects(pods(1, 2)) })
			stopping(all[1], pods(8), cannot)
		}},
	}

	for _, rule := range rules {
		t.Log(rule.spec)
		cluster.Patch(rule.spec)
		wantTolerance(t, cluster, cluster.AwaitReady(rule.voters, 9-rule.voters), rule.works)
		writer.AwaitWrites()
		switch rule.spec {
		case threshold:
			// One of three zones must hold two of the four.
			awaitEvent(cluster, "SinglePointOfFailure")
		case explicit:
			for _, command := range []string{"scale raft/demo --replicas=8", `patch raft/demo --type=merge --patch={"spec":{"replicas":8}}`} {
				output, _ := cluster.TryKubectl("", strings.Fields(command)...)
				contains(t, output, "names an ordinal past replicas")
			}
		}
		cluster.Patch(majority)
		status := cluster.AwaitReady(7, 2)
		wantTolerance(t, cluster, status, majorityOf(status))
		writer.AwaitWrites()
	}
	writer.FinishWithoutFailure()

	writer = cluster.StartWriter()
	writer.Spread()
	for _, rule := range rules {
		t.Log(rule.spec)
		cluster.Patch(majority)
		cluster.Patch(rule.spec)
		cluster.AwaitReady(rule.voters, 9-rule.voters)
		rule.show()
	}
	writer.Finish()
}

// wantWitness requires that member 8 holds all that is committed, and that leadership does not stay with it.
func wantWitness(t *testing.T, cluster *lab.Cluster) {
	t.Helper()
	witness, leader := cluster.Node("demo-8").ID, cluster.AwaitLeader(cluster.Pods(0, 1, 2)...)
	cluster.Throughout(2*time.Second, "every committed entry on demo-8", func() error {
		status := cluster.AwaitLeader(cluster.Pods(0, 1, 2)...)
		return lab.Expect(status.ProgressOf(witness).Match >= status.Commit, "%+v", status)
	})
	err := cluster.Admin(leader.Name).Transfer(t.Context(), admin.Target{Cluster: leader.Cluster, Member: leader.ID}, witness)
	t.Logf("a transfer to demo-8 gave: %v", err)
	cluster.AwaitLeader(cluster.Pods(0, 1, 2)...)
}

func TestAZoneCanBeLostAtEveryCount(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	needLong(t)
	cluster, writer := start(t, "zones", "{"+mustSpread+"}")
	for replicas := int32(3); replicas <= 9; replicas++ {
		cluster.Scale(int(replicas))
		voters := min(7, replicas-1+replicas%2)
		status := cluster.AwaitReady(voters, replicas-voters)
		wantTolerance(t, cluster, status, majorityOf(status))
		equal(t, fmt.Sprint("zones to spare at ", replicas), status.FaultTolerance.Zones, 1)
		for _, zone := range podsBy(status, zoneOf) {
			thaw := cluster.Freeze(zone...)
			wantService(cluster, cluster.AwaitLeader(without(slices.Collect(maps.Keys(membersOf(status))), zone...)...).Name)
			thaw()
			cluster.AwaitReady(voters, replicas-voters)
		}
	}
	for _, voters := range []int32{5, 3, 2} {
		cluster.Scale(int(voters))
		status := cluster.AwaitReady(voters, 0)
		wantTolerance(t, cluster, status, majorityOf(status))
	}
	writer.Finish()
}

func TestSpreadingIsPreferredUnlessRequired(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	needLong(t)
	l := lab.New(t, "spread")
	hosts, _ := l.Hosts()
	if len(hosts) != 3 {
		t.Skip("needs one Kubernetes node in each of three zones")
	}
	l.FillHost(hosts[0])
	preferred, required := l.Apply("preferred", "{}"), l.Apply("required", "{"+mustSpread+"}")

	equal(t, "faultTolerance", preferred.AwaitReady(3, 0).FaultTolerance, &v1alpha1.FaultTolerance{Members: 1})
	awaitEvent(preferred, "SinglePointOfFailure")
	required.AwaitStatus("word of the third pod", says("topology spread constraints"))
}

// says is met once the cluster is not Ready, with this in its message.
func says(part string) func(*v1alpha1.RaftCluster) error {
	return func(cluster *v1alpha1.RaftCluster) error {
		ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.Ready)
		return lab.Expect(ready != nil && ready.Status != "True" && strings.Contains(ready.Message, part), "%+v", ready)
	}
}
