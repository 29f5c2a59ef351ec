package controllers_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/internal/plugin"
)

// These tests run `kubectl raft` against the operator and real nodes. Only the port-forward is left out.

// plugin gives a function that runs a command line in the namespace, and gives its exit code.
func (w *world) plugin(line, input string, output io.Writer) func(context.Context) int {
	w.t.Helper()
	kubeconfig := filepath.Join(w.dir, "kubeconfig")
	must(w.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: adminConfig.Host, CertificateAuthorityData: adminConfig.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: adminConfig.CertData, ClientKeyData: adminConfig.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: w.namespace}},
		CurrentContext: "test",
	}, kubeconfig))
	return func(ctx context.Context) int {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return plugin.Run(ctx, append(strings.Fields(line), "--kubeconfig", kubeconfig), plugin.Options{
			In: strings.NewReader(input), Out: output, Err: output,
			Dial: func(ctx context.Context, pod *corev1.Pod) (net.Conn, error) {
				return (&net.Dialer{}).DialContext(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, "2380"))
			},
		})
	}
}

// kubectl runs a command line with that input, and checks its exit code and that its output holds the texts.
func (w *world) kubectl(line, input string, code int, texts ...string) string {
	w.t.Helper()
	var output strings.Builder
	got := w.plugin(line, input, &output)(w.t.Context())
	w.t.Logf("$ kubectl raft %s\n%s", line, &output)
	if got != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output.String(), text) }) {
		w.t.Fatalf("the exit code is %d; want %d, and %q", got, code, texts)
	}
	return output.String()
}

// grant makes a user who may do only this, and only in the namespace.
func (w *world) grant(user string, rules ...rbacv1.PolicyRule) {
	w.t.Helper()
	must(w.t, api.Create(w.t.Context(), &rbacv1.Role{ObjectMeta: w.named(user), Rules: rules}))
	must(w.t, api.Create(w.t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: w.named(user), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: user}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}},
	}))
}

func may(verbs string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: resources, Verbs: strings.Fields(verbs)}
}

type writerFunc func(string)

func (write writerFunc) Write(p []byte) (int, error) {
	write(string(p))
	return len(p), nil
}

const manifest = "apiVersion: quorate.dev/v1alpha1\r\nkind: RaftCluster\r\nmetadata: {name: demo}\r\nspec: "

func TestPluginStatusAndPlan(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.grant("viewer", may("get", "raftclusters"))
	w.grant("owner", may("get patch", "raftclusters"), may("list", "pods", "persistentvolumeclaims"),
		may("get", "secrets", "statefulsets", "services", "poddisruptionbudgets"))
	w.kubectl("status demo", "", 1, `Error from server (NotFound): raftclusters.quorate.dev "demo" not found`)
	w.kubectl("plan -f -", manifest, 0, "a new cluster of 3 replicas", "founding cluster")
	startOperator(t, w.namespace)
	w.apply("")
	w.awaitReady(3, 0)
	generation := w.cluster().Generation

	w.kubectl("status raft/demo", "", 0, "2 of (demo-0, demo-1, demo-2)", "any 1 member, 1 node or 1 zone", "host-2")
	w.kubectl("status demo --as owner", "", 0, "2 of (demo-0, demo-1, demo-2)", "any 1 member, 1 node or 1 zone", "zone-2")
	w.kubectl("status demo --as viewer", "", 0, "zone-2", "the operator's last report", "forbidden")
	var status struct {
		Live    bool
		Members []struct{ Lag *int }
	}
	if must(t, json.Unmarshal([]byte(w.kubectl("status demo -o json", "", 0)), &status)); !status.Live || status.Members[2].Lag == nil {
		t.Errorf("the members were not asked: %+v", status)
	}

	w.kubectl("plan demo --replicas 65", "", 1, "replicas must be from 0 to 64")
	w.kubectl("plan demo --replicas 5 --as owner", "", 0, "No open Kubernetes node could be listed", "2 members, 2 nodes, 1 zone")
	w.kubectl("plan -f -", manifest+"{replicsa: 5}", 1, `unknown field "spec.replicsa"`)
	w.kubectl("plan -f -", manifest+"{storage: {size: 1G}}", 1, "storage.size cannot shrink")
	w.kubectl("plan -f -", manifest+`{neverLead: ["1"]}`, 1, "neverLead[0]", "integer")
	w.kubectl("plan -f -", manifest+"{storage: {size: 1024Mi}, timing: {replaceAfter: 90s}}", 0, "stay at 3", "with no change")
	w.kubectl("plan -f -", manifest+"{timing: {transitionTimeout: 1m30s}}", 0, "restarting demo-2", "moving leadership")
	w.kubectl("plan -f -", manifest+"{quorum: {hierarchical: {topologyKeys: [rack]}}}", 1, "has no label rack")
	w.kubectl("plan -f -", manifest+"{podTemplate: {spec: {volumse: []}}}", 1, "InvalidSpec", "volumse")
	w.kubectl("plan -f -", manifest+"{podTemplate: {spec: {containers: [{name: node, resources: {requests: {memory: 8Mi}, limits: {memory: 32Mi}}}]}}}", 1, "MemoryTooLow")
	w.kubectl("plan -f -", manifest+"{podTemplate: {metadata: {labels: {a: b}}}}", 0, "restarting demo-2")
	w.kubectl("plan -f -", manifest+"{storage: {size: 2G}}", 0, "expanding claim data-demo-2 to 2G")
	foreseen := w.kubectl("plan demo --replicas 5", "", 0, "Ready after 3 steps")
	if w.cluster().Generation != generation {
		t.Fatal("a plan changed the spec")
	}

	const step = "Joint transition from 3 to 5 voters; promoting demo-3, demo-4"
	watching, stop := context.WithCancel(t.Context())
	defer stop()
	grow, grown := sync.OnceFunc(func() { w.edit("replicas: 5") }), false
	code := w.plugin("status demo --watch", "", writerFunc(func(text string) {
		t.Log(text)
		if grow(); strings.Contains(text, "demo-4: voter, healthy") {
			grown = true
			stop()
		}
	}))(watching)
	if code != 0 || !grown {
		t.Errorf("the watch ended with code %d; it showed the new voter: %t", code, grown)
	}
	if w.awaitEvent("ChangingVoters", step); !strings.Contains(foreseen, step) {
		t.Error("the plan missed the operator's transition")
	}
}

func TestPluginRequests(t *testing.T) {
	t.Parallel()
	w, o := newCluster(t)
	follower := "demo-1"
	if w.cluster().Status.Leader == follower {
		follower = "demo-2"
	}
	pod, claim := get(w, "demo-0", &corev1.Pod{}), get(w, "data-demo-0", &corev1.PersistentVolumeClaim{})
	w.underLoad(func() {
		w.kubectl("transfer-leader demo "+follower, "", 0, "Succeeded", "the leader is "+follower)
		w.kubectl("restart demo 0", "", 0, "restarting demo-0", "demo is Ready")
		if get(w, "demo-0", &corev1.Pod{}).UID == pod.UID || get(w, claim.Name, &corev1.PersistentVolumeClaim{}).UID != claim.UID {
			t.Error("a restart must give a new pod on the old claim")
		}
		w.kubectl("replace demo demo-0", "", 0, "demo is Ready")
		if get(w, claim.Name, &corev1.PersistentVolumeClaim{}).UID == claim.UID {
			t.Error("the claim was not replaced")
		}
	})
	w.kubectl("replace demo demo-7", "", 1, "not one of the 3 pods")
	w.kubectl("recover demo --yes", "", 1, "needs no recovery")

	o.stop()
	w.kubectl("transfer-leader demo --timeout 1ms", "", 1, "timed out after 1ms, but the request stands")
	w.kubectl("restart demo --wait=false", "", 1, "has yet to take up the TransferLeader request")
	for _, owner := range w.cluster().ManagedFields {
		if fields := owner.FieldsV1.GetRawString(); (owner.Manager == "kubectl-raft") != strings.HasPrefix(fields, `{"f:spec":{"f:request"`) ||
			owner.Manager == "kubectl-raft" && strings.Contains(fields, "f:replicas") {
			t.Errorf("%s owns %s", owner.Manager, fields)
		}
	}
}

func TestPluginBackupAndRestore(t *testing.T) {
	t.Parallel()
	w, _ := newCluster(t)
	file, cut := filepath.Join(w.dir, "backup"), filepath.Join(w.dir, "cut")
	must(t, w.write())
	if said := w.kubectl("backup demo "+file, "", 0, "verified"); strings.Contains(said, "from "+w.cluster().Status.Leader) {
		t.Error("the backup came from the leader")
	}
	saved := slices.Clone(w.written)
	must(t, w.write())

	whole, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(cut, whole[:len(whole)-1], 0o600))
	w.kubectl("restore demo --yes "+cut, "", 1, "nothing was changed")
	w.kubectl("restore demo --yes "+filepath.Join(w.dir, "kubeconfig"), "", 1, "nothing was changed")
	w.kubectl("restore demo "+file, "", 1, "ALL DATA", "--yes")
	w.kubectl("restore demo "+file, "y\n", 1, "not the cluster's name")
	if w.checkData(); w.cluster().Spec.Request != nil {
		t.Fatal("a restore that was refused left a request")
	}
	w.kubectl("restore demo "+file, "demo\r\n", 0, "demo is Ready", "voters: 3")
	w.written = saved
	w.checkData()

	other := newWorld(t)
	startOperator(t, other.namespace)
	other.apply("{replicas: 1, bootstrap: " + string(v1alpha1.AwaitRestore) + "}")
	other.kubectl("restore demo "+file, "", 0, "demo is Ready", "voters: 1")
	other.written = saved
	other.checkData()
}

func TestPluginRecover(t *testing.T) {
	t.Parallel()
	w, o := newCluster(t)
	must(t, w.write())
	w.checkData()
	// The operator would otherwise repair the first loss before the second.
	o.stop()
	for _, name := range []string{"demo-0", "demo-2"} {
		claim := get(w, "data-"+name, &corev1.PersistentVolumeClaim{})
		must(t, api.Delete(t.Context(), claim))
		must(t, api.Delete(t.Context(), get(w, name, &corev1.Pod{})))
	}
	w.await("two blank pods", func() bool {
		return len(slices.DeleteFunc(w.running(), func(p *process) bool { return p.Status().Cluster != 0 })) == 2
	})
	startOperator(t, w.namespace)

	w.kubectl("recover demo --dry-run", "", 0, "Make demo-1", "give up demo-0, demo-2", "ACKNOWLEDGED WRITES")
	w.kubectl("recover demo", "no\n", 1, "nothing was changed")
	if w.cluster().Spec.Request != nil {
		t.Fatal("a recovery that was not confirmed left a request")
	}
	w.kubectl("recover demo", "demo\n", 0, "demo is Ready", "voters: 3")
	w.checkData()
}
