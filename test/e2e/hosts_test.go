//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/test/e2e/lab"
)

// These tests act on whole Kubernetes nodes, so each runs alone.

func podsByHost(cluster *lab.Cluster) map[string][]string {
	return podsBy(cluster.Status(), func(m v1alpha1.Member) string { return cluster.ReadPod(m.Name).Spec.NodeName })
}

// One death serves two clusters. In the lab a Kubernetes node is a zone.
func TestF2F16AKubernetesNodeDies(t *testing.T) {
	needOwnNetwork(t)
	needLong(t)
	const replaceAfter = 5 * time.Second
	l, spec := lab.New(t, "f2"), fmt.Sprintf("timing: {replaceAfter: %v}, %s", replaceAfter, mustSpread)
	three, five := l.Apply("three", "{"+spec+"}"), l.Apply("five", "{replicas: 5, "+spec+"}")
	before, beforeFive := three.AwaitReady(3, 0), five.AwaitReady(5, 0)
	hosts, operators := l.Hosts()
	at := slices.IndexFunc(hosts, func(host string) bool { return host != operators && len(podsByHost(five)[host]) == 2 })
	if at < 0 {
		t.Skip("needs three Kubernetes nodes")
	}
	victim := hosts[at]
	lost, zone, old := podsByHost(three)[victim], podsByHost(five)[victim], five.Objects()
	uncordon := l.Cordon(victim)
	writers := []*lab.Writer{three.StartWriter("--rate=30"), five.StartWriter("--rate=30")}
	uncordon()
	releases := []func(){l.KeepPending(zone[0]), l.KeepPending(zone[1])}
	givenUp := func() []string {
		now := five.Objects()
		return slices.DeleteFunc(slices.Clone(zone), func(pod string) bool { return now["data-"+pod] == old["data-"+pod] })
	}

	died := time.Now()
	start := l.KillHost(victim)
	awaitReplaced(three, before, lost...)
	t.Logf("F2: %v was replaced %v after its node died", lost, time.Since(died).Round(time.Second))
	writers[0].Finish()

	l.Await("a volume to be given up", func() error { return lab.Expect(len(givenUp()) > 0, "none is") })
	l.Throughout(4*replaceAfter, "only one volume to be given up", func() error { return lab.Expect(len(givenUp()) == 1, "%v", givenUp()) })
	writers[1].AwaitWrites()
	replaced := givenUp()
	start()
	for _, release := range releases {
		release()
	}
	awaitReplaced(five, beforeFive, replaced...)
	writers[1].Finish()
}

func TestF9TwoNodesAreCutOffAndReturn(t *testing.T) {
	needOwnNetwork(t)
	needLong(t)
	cluster := lab.New(t, "f9-cut").Apply("demo", "{}")
	before := cluster.AwaitReady(3, 0)
	hosts, operators := cluster.Hosts()
	survivors, others := podsByHost(cluster)[operators], without(hosts, operators)
	if len(survivors) != 1 {
		t.Skip("needs one member beside the operator")
	}
	lost := without(cluster.Pods(0, 1, 2), survivors...)
	old := []uint64{uint64(cluster.Node(lost[0]).ID), uint64(cluster.Node(lost[1]).ID)}
	uncordon := cluster.Cordon(others...)
	writer := cluster.StartWriter("--rate=30")
	uncordon()

	// The survivor leads, so it holds every acknowledged write, and one history can span the recovery.
	cluster.MoveLeader(survivors[0])
	var heals []func()
	for _, host := range others {
		heals = append(heals, cluster.CutHost(host))
	}
	cluster.Await("the quorum to be lost", func() error {
		status, err := cluster.Ask(survivors[0])
		return errors.Join(err, lab.Expect(status.State != membership.Leader, "it leads"))
	})
	cluster.Raft("recover", "--yes", "--wait=false")
	cluster.AwaitStatus("the successor", func(c *v1alpha1.RaftCluster) error {
		return lab.Expect(c.Status.Request != nil && c.Status.Request.Phase == v1alpha1.RequestSucceeded, "%+v", c.Status)
	})
	earlier, err := writer.History()
	cluster.Must(err)

	// The two that return are a quorum of the old cluster, and clients still have connections open to them.
	for _, heal := range heals {
		heal()
	}
	awaitReplaced(cluster, before, lost...)
	calls, err := writer.History()
	cluster.Must(err)
	for _, call := range calls[len(earlier):] {
		if slices.Contains(old, call.Member) {
			t.Errorf("a member that was given up answered %+v", call)
		}
	}
	writer.Finish()
}

func evict(cluster *lab.Cluster, pod *corev1.Pod, dryRun ...string) error {
	options := &metav1.DeleteOptions{DryRun: dryRun, Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	return cluster.Evict(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, DeleteOptions: options})
}

func TestF4DrainingEveryNodeDuringAShrink(t *testing.T) {
	needOwnNetwork(t)
	needLong(t)
	cluster, writer := start(t, "f4", "{replicas: 5}")
	hosts, _ := cluster.Hosts()
	refusals := 0
	// kubectl drain would wait five seconds after each refusal.
	drain := func(host string) {
		defer cluster.Cordon(host)()
		cluster.Await(host+" to be empty", func() error {
			var pods corev1.PodList
			cluster.Must(cluster.API.List(t.Context(), &pods, client.HasLabels{v1alpha1.ClusterLabel}, client.MatchingFields{"spec.nodeName": host}))
			for _, pod := range pods.Items {
				if err := evict(cluster, &pod); apierrors.IsTooManyRequests(err) {
					refusals++
				} else if !apierrors.IsConflict(err) {
					cluster.Must(client.IgnoreNotFound(err))
				}
			}
			return lab.Expect(len(pods.Items) == 0, "%d pods are left", len(pods.Items))
		})
	}
	cluster.Scale(3)
	for _, host := range hosts {
		drain(host)
	}
	cluster.AwaitReady(3, 0)
	if refusals == 0 {
		t.Error("the budget refused no eviction")
	}
	for _, version := range cluster.Versions() {
		available := meta.FindStatusCondition(version.Status.Conditions, v1alpha1.Available)
		if version.Generation > 1 && available != nil && available.Reason == "NoQuorum" {
			t.Errorf("the quorum was lost: %+v", version.Status)
		}
	}
	writer.FinishWithoutFailure()

	thaw := cluster.Freeze("demo-0")
	cluster.Await("the budget to miss demo-0", func() error {
		err := evict(cluster, cluster.ReadPod("demo-1"), metav1.DryRunAll)
		return lab.Expect(apierrors.IsTooManyRequests(err), "evicting a healthy voter gives %v", err)
	})
	cluster.Must(evict(cluster, cluster.ReadPod("demo-0")))
	thaw()
	cluster.AwaitStatus("it to go", unwell("demo-0"))
	cluster.AwaitReady(3, 0)
}

func TestF14AnAddressGoesToAnotherCluster(t *testing.T) {
	needOwnNetwork(t)
	needLong(t)
	cluster, writer := start(t, "f14", "{}")
	before, pod := cluster.AwaitReady(3, 0), cluster.ReadPod("demo-1")
	host, address := pod.Spec.NodeName, netip.MustParseAddr(pod.Status.PodIP)
	release := cluster.TakeDown("demo-1")
	cluster.Await("its address to be free", func() error {
		_, err := os.Stat(lab.HostFile(host, "ipam", "pods", address.String()))
		return lab.Expect(errors.Is(err, fs.ErrNotExist), "it is reserved: %v", err)
	})
	// A node hands its addresses out in turn.
	cluster.Must(os.WriteFile(lab.HostFile(host, "ipam", "pods", "last_reserved_ip.0"), []byte(address.Prev().String()), 0o600))
	other := cluster.Apply("other", "{replicas: 1, podTemplate: {spec: {nodeSelector: {kubernetes.io/hostname: "+host+"}}}}")
	other.AwaitReady(1, 0)
	equal(t, "the address of other-0", other.ReadPod("other-0").Status.PodIP, address.String())

	alone := other.AwaitLeader("other-0")
	cluster.Throughout(5*time.Second, "both clusters to stay as they are", func() error {
		now := other.AwaitLeader("other-0")
		return errors.Join(unwell("demo-1")(&v1alpha1.RaftCluster{Status: cluster.Status()}),
			lab.Expect(now.Ballot == alone.Ballot && now.ConfigurationIndex == alone.ConfigurationIndex, "%+v", now))
	})
	release()
	equal(t, "members", membersOf(cluster.AwaitReady(3, 0)), membersOf(before))
	equal(t, "the other's data", dataIn(other, "other-0"), map[string]string{})
	writer.FinishWithoutFailure()
}
