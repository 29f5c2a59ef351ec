package controllers_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

func memberIDs(status v1alpha1.RaftClusterStatus) (ids []string) {
	for _, member := range status.Members {
		ids = append(ids, member.ID)
	}
	return ids
}

func transitions(status v1alpha1.RaftClusterStatus) (described []string) {
	for _, t := range status.Transitions {
		described = append(described, fmt.Sprintf("%s %d->%d %s", t.Kind, len(t.From), len(t.To), t.Outcome))
	}
	return described
}

func (w *world) podUIDs() (uids []types.UID) {
	for _, pod := range list(w, &corev1.PodList{}).Items {
		uids = append(uids, pod.UID)
	}
	return uids
}

func (w *world) expect(what string, got, want any) {
	w.t.Helper()
	if !reflect.DeepEqual(got, want) {
		w.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// moveLeadership goes through the admin API, with the Secret that the operator keeps for that.
func (w *world) moveLeadership(pod string) {
	w.t.Helper()
	all := w.running()
	leader := all[slices.IndexFunc(all, func(p *process) bool { return p.Status().State == membership.Leader })]
	successor := all[slices.IndexFunc(all, func(p *process) bool { return p.pod == pod })]
	node, err := admin.Dial(leader.ip+":2380", w.identity("demo-admin").PeerClient())
	must(w.t, err)
	must(w.t, node.Transfer(w.t.Context(), admin.Target{Cluster: leader.Status().Cluster, Member: leader.Status().ID}, successor.Status().ID))
	must(w.t, node.Close())
	w.await(pod+" to be labelled the leader", func() bool {
		return w.cluster().Status.Leader == pod && get(w, pod, &corev1.Pod{}).Labels[v1alpha1.LeaderLabel] == "true"
	})
}

func TestThreeToFiveToThree(t *testing.T) {
	w, _ := newCluster(t)
	founded, pods := w.cluster().Status, w.podUIDs()
	minAvailable := func() int { return get(w, "demo", &policyv1.PodDisruptionBudget{}).Spec.MinAvailable.IntValue() }
	w.underLoad(func() {
		w.edit("replicas: 5")
		w.awaitReady(5, 0)
		w.await("a budget of 3", func() bool { return minAvailable() == 3 })
		w.moveLeadership("demo-4")
		w.edit("replicas: 3")
		w.awaitReady(3, 0)
		w.await("the two claims to go", func() bool { return len(list(w, &corev1.PersistentVolumeClaimList{}).Items) == 3 })
	})
	status := w.cluster().Status
	w.expect("transitions", transitions(status), []string{"Joint 3->5 Committed", "Joint 5->3 Committed"})
	w.expect("members", memberIDs(status), memberIDs(founded))
	w.expect("pods", w.podUIDs(), pods)
	w.expect("minAvailable", minAvailable(), 2)
	w.expect("fault tolerance", status.FaultTolerance, &v1alpha1.FaultTolerance{Members: 1, Nodes: 1, Zones: 1})
	for _, step := range [][2]string{
		{"Founding", ""}, {"AddingLearners", "demo-3"}, {"AddingLearners", "demo-4"}, {"ChangingVoters", ""}, {"TransitionCommitted", ""},
		{"TransferringLeadership", ""}, {"RemovingLearners", ""}, {"DeletingClaim", "demo-3"}, {"DeletingClaim", "demo-4"},
	} {
		w.awaitEvent(step[0], step[1])
	}
}

func TestS2APodThatNeverStartsHoldsNothingUp(t *testing.T) {
	w, _ := newCluster(t)
	w.hold("demo-4", true)
	w.underLoad(func() {
		w.edit("replicas: 5")
		w.await("demo-3 to join", func() bool { return w.cluster().Status.Learners == 1 })
		w.awaitCondition(v1alpha1.Reconciling, "demo-4")
		w.edit("replicas: 3")
		w.expect("transitions", transitions(w.awaitReady(3, 0)), []string(nil))
	})
}

func TestS6ZeroAndBack(t *testing.T) {
	w, _ := newCluster(t)
	before := w.cluster().Status
	must(t, w.write())
	w.edit("replicas: 0")
	w.await("the pods to go", func() bool { return len(w.podUIDs()) == 0 && w.cluster().Status.Replicas == 0 })
	w.edit("replicas: 3")
	after := w.awaitReady(3, 0)
	w.expect("cluster", after.ClusterID, before.ClusterID)
	w.expect("members", memberIDs(after), memberIDs(before))
	w.checkData()
}

func TestS4TheOperatorStopsAfterEveryFewWrites(t *testing.T) {
	w := newWorld(t)
	w.apply("")
	reach := func(voters int32) {
		for settled, runs := false, 0; !settled; runs++ {
			if runs == 50 {
				t.Fatalf("%d operators did not reach %d voters", runs, voters)
			}
			o := startOperator(t, w.namespace)
			w.await("a few writes, or the end", func() bool {
				cluster := w.cluster()
				settled = isCurrentlyReady(cluster) && cluster.Status.Voters == voters
				return settled || len(o.written()) > 3
			})
			o.stop()
		}
	}
	reach(3)
	before, pods := w.cluster().Status, w.podUIDs()
	w.underLoad(func() {
		w.edit("replicas: 5")
		reach(5)
		w.edit("replicas: 3")
		reach(3)
	})
	w.expect("members", memberIDs(w.cluster().Status), memberIDs(before))
	w.expect("pods", w.podUIDs(), pods)
}

func isCurrentlyReady(cluster *v1alpha1.RaftCluster) bool {
	for _, condition := range cluster.Status.Conditions {
		if condition.Type == v1alpha1.Ready {
			return condition.Status == "True" && condition.ObservedGeneration == cluster.Generation
		}
	}
	return false
}

func passes(t testing.TB) (total float64) {
	t.Helper()
	families, err := metrics.Registry.Gather()
	must(t, err)
	for _, family := range families {
		if family.GetName() == "controller_runtime_reconcile_total" {
			for _, metric := range family.GetMetric() {
				total += metric.GetCounter().GetValue()
			}
		}
	}
	return total
}

// provoke has the operator look again and again, across at least two of the nodes' periodic reports.
func (w *world) provoke() {
	w.t.Helper()
	for i, start := 0, time.Now(); i < 5 || time.Since(start) < 2*time.Second; i++ {
		before := passes(w.t)
		w.patch(&v1alpha1.RaftCluster{ObjectMeta: w.named("demo")}, fmt.Sprintf(`metadata: {annotations: {poke: "%d"}}`, time.Now().UnixNano()))
		w.await("another pass", func() bool { return passes(w.t) > before })
	}
}

func TestAnIdleClusterCausesNoWrites(t *testing.T) {
	w, o := newCluster(t)
	w.await("every pod to be ready", func() bool { return w.cluster().Status.ReadyReplicas == 3 })
	before := len(o.written())
	w.underLoad(w.provoke)
	w.expect("writes", o.written()[before:], []string{})

	// A new operator writes the StatefulSet once, to no effect, to learn which defaults the API server adds.
	o.stop()
	o = startOperator(t, w.namespace)
	w.await("the new operator", func() bool { return len(o.written()) > 0 })
	w.provoke()
	w.expect("writes after a restart", o.written(), []string{"PATCH /apis/apps/v1/namespaces/" + w.namespace + "/statefulsets/demo"})
}

func TestRollingRestart(t *testing.T) {
	w, _ := newCluster(t)
	before := w.cluster().Status
	w.underLoad(func() {
		w.edit("image: 'quorate:next'")
		w.expect("members", memberIDs(w.awaitReady(3, 0)), memberIDs(before))
	})
	for _, pod := range list(w, &corev1.PodList{}).Items {
		w.expect("the image of "+pod.Name, pod.Spec.Containers[0].Image, "quorate:next")
	}
}

func TestF1ALostVolumeIsReplaced(t *testing.T) {
	w, _ := newCluster(t)
	before := w.cluster().Status
	w.underLoad(func() {
		must(t, api.Delete(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: w.named("data-demo-0")}))
		must(t, api.Delete(t.Context(), &corev1.Pod{ObjectMeta: w.named("demo-0")}))
		w.await("the old member to go", func() bool { return !slices.Contains(memberIDs(w.cluster().Status), before.Members[0].ID) })
		w.expect("cluster", w.awaitReady(3, 0).ClusterID, before.ClusterID)
	})
}
