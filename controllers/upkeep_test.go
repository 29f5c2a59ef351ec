package controllers_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode/membership"
)

func (w *world) ask(id, rest string) {
	w.t.Helper()
	w.edit("request: null")
	if cluster := w.cluster().Status.ClusterID; cluster != "" {
		rest += fmt.Sprintf(", clusterID: %q", cluster)
	}
	w.edit(fmt.Sprintf("request: {id: %s, %s}", id, rest))
}

func (w *world) awaitRequest(id string, want v1alpha1.RequestPhase) (request *v1alpha1.RequestStatus) {
	w.t.Helper()
	w.await("request "+id+" to end", func() bool {
		request = w.cluster().Status.Request
		return request != nil && request.ID == id && request.Phase != v1alpha1.RequestRunning
	})
	if request.Phase != want {
		w.t.Fatalf("got %+v, want it %s", request, want)
	}
	return request
}

func (w *world) process(pod string) (p *process) {
	w.t.Helper()
	w.await(pod+" to run", func() bool {
		all := w.running()
		if i := slices.IndexFunc(all, func(p *process) bool { return p.pod == pod }); i >= 0 {
			p = all[i]
		}
		return p != nil && get(w, pod, &corev1.Pod{}).Status.PodIP == p.ip
	})
	return p
}

// restore stages the backup and asks for it, as kubectl raft does.
func (w *world) restore(id, pod string, successor membership.ClusterID, backup []byte) {
	w.t.Helper()
	p := w.process(pod)
	must(w.t, p.Stage(w.t.Context(), successor, plan.NewMember(w.cluster(), p.Status().ID, pod), bytes.NewReader(backup)))
	w.ask(id, fmt.Sprintf("kind: Restore, members: [%s], successor: %q", pod, successor))
	w.awaitRequest(id, v1alpha1.RequestSucceeded)
	w.expect("cluster", w.awaitReady(3, 0).ClusterID, successor.String())
}

func TestRequestsAreCarriedOutOnce(t *testing.T) {
	w, _ := newCluster(t)
	members, pods := memberIDs(w.cluster().Status), w.podUIDs()
	w.underLoad(func() {
		w.ask("a", "kind: Restart")
		w.awaitRequest("a", v1alpha1.RequestSucceeded)
		for i, uid := range w.podUIDs() {
			w.expect("restarted", uid != pods[i], true)
		}
		w.ask("b", "kind: Replace, members: [demo-1]")
		w.awaitRequest("b", v1alpha1.RequestSucceeded)
		for i, id := range memberIDs(w.awaitReady(3, 0)) {
			w.expect("replaced", id != members[i], i == 1)
		}
		w.ask("c", "kind: TransferLeader, members: [demo-1]")
		w.awaitRequest("c", v1alpha1.RequestSucceeded)
		w.expect("leader", w.awaitReady(3, 0).Leader, "demo-1")
	})
	pods = w.podUIDs()
	w.ask("d", "kind: Recover, members: [demo-0, demo-2]")
	w.awaitRequest("d", v1alpha1.RequestRefused)
	w.ask("b", "kind: Replace, members: [demo-1]")
	w.expect("the last request", w.awaitReady(3, 0).Request.ID, "d")
	w.expect("pods", w.podUIDs(), pods)
}

func TestF9RecoveryFromTheLastOrdinal(t *testing.T) {
	w, o := newCluster(t)
	old := w.cluster().Status.ClusterID
	must(t, w.write())
	w.checkData()
	// demo-0 loses its volume. demo-1 keeps it, and stays away until the recovery is over.
	o.stop()
	w.hold("demo-1", true)
	must(t, api.Delete(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: w.named("data-demo-0")}))
	pods := w.podUIDs()
	for _, pod := range []string{"demo-0", "demo-1"} {
		must(t, api.Delete(t.Context(), &corev1.Pod{ObjectMeta: w.named(pod)}))
	}
	w.await("two new pods", func() bool {
		now := w.podUIDs()
		return len(now) == 3 && now[0] != pods[0] && now[1] != pods[1]
	})
	w.process("demo-0")

	startOperator(t, w.namespace)
	w.ask("a", "kind: Recover, members: [demo-0, demo-1]")
	request := w.awaitRequest("a", v1alpha1.RequestSucceeded)
	w.expect("chosen", request.Chosen.Name, "demo-2")
	w.expect("writes may be lost", request.WritesMayBeLost, new(true))
	w.expect("pods are told", string(get(w, "demo-fence", &corev1.Secret{}).Data[objects.FenceKey]), request.Successor)
	w.hold("demo-1", false)
	status := w.awaitReady(3, 0)
	w.expect("cluster", status.ClusterID, request.Successor)
	w.expect("predecessors", status.Predecessors, []string{old})
	w.expect("the survivor's pod", w.podUIDs()[2], pods[2])
	must(t, w.write())
	w.checkData()

	must(t, api.Delete(t.Context(), w.cluster()))
	w.apply("")
	w.expect("the adopted cluster", w.awaitReady(3, 0).ClusterID, request.Successor)
}

func TestRestoreOverDataAndIntoANewCluster(t *testing.T) {
	w, _ := newCluster(t)
	must(t, w.write())
	var backup bytes.Buffer
	must(t, w.process("demo-0").Backup(t.Context(), &backup))
	kept := slices.Clone(w.written)
	must(t, w.write())
	w.restore("a", "demo-1", 0xa, backup.Bytes())
	w.written = kept
	w.checkData()

	other := newWorld(t)
	startOperator(t, other.namespace)
	other.apply("bootstrap: AwaitRestore")
	other.expect("cluster", other.awaitCondition(v1alpha1.Stalled, "AwaitingRestore").Status.ClusterID, "")
	other.restore("a", "demo-2", 0xb, backup.Bytes())
	other.written = kept
	must(t, other.write())
	other.checkData()
}

func TestF13ClaimsThatCannotExpandAreReportedAndReplaced(t *testing.T) {
	w, _ := newCluster(t)
	pods := w.podUIDs()
	w.edit("storage: {size: 2Gi}")
	w.awaitCondition(v1alpha1.Stalled, "CannotExpand", "to 2Gi")
	w.expect("new claims", objects.ClaimSize(get(w, "demo", &appsv1.StatefulSet{})), int64(2<<30))
	w.expect("pods", w.podUIDs(), pods)
	w.ask("a", "kind: Replace, members: [demo-0]")
	w.awaitRequest("a", v1alpha1.RequestSucceeded)
	w.expect("the new claim", get(w, "data-demo-0", &corev1.PersistentVolumeClaim{}).Spec.Resources.Requests.Storage().String(), "2Gi")
}

func TestAMemoryLimitBelowTheDataStallsBeforeItStarts(t *testing.T) {
	w, _ := newCluster(t)
	pods := w.podUIDs()
	w.edit("podTemplate: {spec: {containers: [{name: node, resources: {limits: {memory: 24Mi}}}]}}")
	w.awaitCondition(v1alpha1.Stalled, "MemoryTooLow", "24Mi")
	w.expect("the template's limit", objects.MemoryLimit(&get(w, "demo", &appsv1.StatefulSet{}).Spec.Template), int64(2<<30))
	w.expect("pods", w.podUIDs(), pods)
}

func TestTheUsersCertificatesReachRunningPods(t *testing.T) {
	w, _ := newCluster(t)
	pods := w.podUIDs()
	w.edit("tls: {clientCASecret: mine, serverSecret: mine}")
	w.awaitCondition(v1alpha1.Stalled, "BadSecret", "mine", "does not exist")
	must(t, w.write())

	ca, err := certs.NewCA("mine", time.Now(), time.Hour)
	must(t, err)
	pair, err := ca.IssueServer([]string{"db.example.com"}, time.Now(), time.Hour)
	must(t, err)
	mine := &corev1.Secret{ObjectMeta: w.named("mine"), Data: map[string][]byte{"ca.crt": ca.Cert, "tls.crt": pair.Cert, "tls.key": pair.Key}}
	must(t, api.Create(t.Context(), mine))
	w.awaitCondition(v1alpha1.Ready)
	must(t, api.Delete(t.Context(), mine, client.Preconditions{UID: &mine.UID}))
	w.edit("neverLead: []")
	w.awaitCondition(v1alpha1.Stalled, "BadSecret")

	node := get(w, "demo-node", &corev1.Secret{}).Data
	_, err = tls.X509KeyPair(pair.Cert, node["client-tls.key"])
	must(t, err)
	w.expect("the user's CA is trusted", bytes.Contains(node["client-ca.crt"], ca.Cert), true)
	w.expect("pods", w.podUIDs(), pods)
}
