//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/test/e2e/lab"
)

// release is a copy of the checkout and a registry, from which to install in place of the development operator.
type release struct {
	// The Lab outlives the operator under test, so the test's cluster needs another.
	*lab.Lab
	source, repository string
}

// newRelease leaves Kubernetes without an operator or the CRD. The development operator is back when the test ends.
func newRelease(t *testing.T) release {
	t.Helper()
	needLong(t)
	needOwnNetwork(t)
	address, programs := os.Getenv("QUORATE_REGISTRY"), t.TempDir()
	r := release{lab.New(t, "unserved"), t.TempDir(), address + "/quorate"}
	r.Run("go", "-C", checkout+"/hack", "build", "-o", programs, "./cmd/registry")
	startProcess(t, filepath.Join(programs, "registry"), address)
	r.Await("the registry", func() error {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	for _, name := range []string{"Makefile", "charts", "config", "hack"} {
		r.Run("cp", "-R", filepath.Join(checkout, name), r.source)
	}

	r.Cleanup(func(ctx context.Context) error {
		// Whichever way the operator was installed, its objects carry this label.
		output, err := exec.CommandContext(ctx, "sh", "-ec", `
			kubectl delete --ignore-not-found namespace/quorate-system crd/raftclusters.quorate.dev
			kubectl delete --ignore-not-found validatingadmissionpolicy,validatingadmissionpolicybinding raftclusters.quorate.dev
			kubectl delete clusterroles,clusterrolebindings --selector app.kubernetes.io/instance=quorate
			"$0"/hack/deploy install "$QUORATE_IMAGE"`, checkout).CombinedOutput()
		return lab.Expect(err == nil, "%v: %s", err, output)
	})
	r.Run(checkout+"/hack/deploy", "uninstall")
	r.Kubectl("delete", "namespace/quorate-system", "crd/raftclusters.quorate.dev")
	r.Kubectl("delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "raftclusters.quorate.dev")
	return r
}

// push publishes the programs of `make image`. The tag is new to the nodes, so that they have to pull it.
func (r release) push(number int) (tag string) {
	r.T.Helper()
	tag = fmt.Sprintf("v0.%d.0-%s", number, r.Namespace)
	built := "../bin/linux-" + runtime.GOARCH
	r.Run("go", "-C", checkout+"/hack", "run", "./cmd/image", "-push", "-tag", r.repository+":"+tag, "-arg", "serve",
		built+"/raftnode", built+"/quorate-operator")
	return tag
}

// charts gives the paths of the packaged charts for the image with that tag.
func (r release) charts(tag string) (operator, cluster string) {
	r.T.Helper()
	r.Run("make", "-C", r.source, "dist", "PLATFORMS=", "IMG="+r.repository+":"+tag)
	return fmt.Sprintf("%s/bin/dist/quorate-%s.tgz", r.source, tag[1:]), fmt.Sprintf("%s/bin/dist/raftcluster-%s.tgz", r.source, tag[1:])
}

// awaitImage waits until the cluster is Ready, with three members of the image with that tag.
func (r release) awaitImage(cluster *lab.Cluster, tag string) {
	r.T.Helper()
	for ordinal := 2; ordinal >= 0; ordinal-- {
		r.Await(cluster.Pod(ordinal)+" to run "+tag, func() error {
			var pod corev1.Pod
			if err := cluster.Get(cluster.Pod(ordinal), &pod); err != nil {
				return err
			}
			return lab.Expect(pod.Spec.Containers[0].Image == r.repository+":"+tag && isUp(&pod), "%+v", pod.Status.ContainerStatuses)
		})
	}
	cluster.AwaitReady(3, 0)
}

func isUp(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
}

func (r release) wantPulled(tag string) {
	r.T.Helper()
	events := r.Kubectl("get", "events", "--namespace=quorate-system", "--field-selector=reason=Pulled")
	r.Must(lab.Expect(strings.Contains(events, fmt.Sprintf(`Successfully pulled image "%s:%s"`, r.repository, tag)), "no pull in:\n%s", events))
}

// shrinkAfterGrowth ends the main job: it waits for five voters, and goes back to three with the leader leaving.
func shrinkAfterGrowth(t *testing.T, cluster *lab.Cluster, writer *lab.Writer) {
	t.Helper()
	cluster.AwaitReady(5, 0)
	writer.Spread()
	cluster.MoveLeader("demo-4")
	cluster.Scale(3)
	wantTransitions(t, cluster.AwaitReady(3, 0), "Joint 3 to 5 Committed", "Joint 5 to 3 Committed")
	cluster.AwaitGone(3, 4)
}

func TestLongKustomizeFromAGitURL(t *testing.T) {
	r := newRelease(t)
	tag, overlay := r.push(1), t.TempDir()
	r.Run("sh", "-ec", `cd "$0"; git init; git add config; git -c user.name=e2e -c user.email= commit --no-gpg-sign -m Release; git tag --no-sign "$1"`, r.source, tag)
	r.Must(os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), fmt.Appendf(nil,
		"resources: ['file://%s//config/default?ref=%s']\nimages: [{name: quorate, newName: '%s', newTag: %[2]s}]\n", r.source, tag, r.repository), 0o600))
	r.Run("kubectl", "apply", "--kustomize", overlay)
	r.Kubectl("rollout", "status", "deployment/quorate-operator", "--namespace=quorate-system")
	r.wantPulled(tag)

	cluster, writer := start(t, "kustomize", "{}")
	r.awaitImage(cluster, tag)
	cluster.Scale(5)
	shrinkAfterGrowth(t, cluster, writer)
	writer.FinishWithoutFailure()
}

func TestLongThePackagedChart(t *testing.T) {
	r := newRelease(t)
	l, first := lab.New(t, "helm"), r.push(1)
	operatorChart, clusterChart := r.charts(first)
	r.Kubectl("create", "namespace", "quorate-system")
	r.Kubectl("label", "namespace/quorate-system", "pod-security.kubernetes.io/enforce=restricted")
	flags := []string{"--namespace=quorate-system", "--wait", "--set=namespaces={" + l.Namespace + "},dashboard.enabled=true,networkPolicy.enabled=true"}
	r.Run("helm", append([]string{"install", "quorate", operatorChart}, flags...)...)
	r.wantPulled(first)
	unserved := r.Kubectl("apply", "--filename", checkout+"/config/samples/minimal.yaml", "--output=name")

	cluster := l.InstallCluster("demo", clusterChart, "--set=networkPolicy.enabled=true")
	r.awaitImage(cluster, first)
	writer := cluster.StartWriter()
	writer.Spread()

	// An editor asks for five. The operator that began the work leaves before it can be finished.
	wantRights(t, l)
	letStart := cluster.KeepPending("demo-4")
	l.Kubectl("scale", "raft/demo", "--replicas=5", "--as=edit")
	cluster.AwaitStatus("the first learner", sized(3, 1))
	handOver(cluster)
	letStart()
	shrinkAfterGrowth(t, cluster, writer)

	down := map[string]bool{}
	l.Follow(&corev1.PodList{}, func(object client.Object) {
		if pod := object.(*corev1.Pod); pod.Labels[v1alpha1.ClusterLabel] == "" || isUp(pod) {
			delete(down, pod.Name)
		} else if down[pod.Name] = true; len(down) > 1 {
			t.Errorf("these are down at once: %v", down)
		}
	})
	before, second := cluster.Status(), r.push(2)
	operatorChart, _ = r.charts(second)
	r.Run("helm", append([]string{"upgrade", "quorate", operatorChart}, flags...)...)
	r.awaitImage(cluster, second)
	equal(t, "members", membersOf(cluster.Status()), membersOf(before))
	wantChartMetrics(t, cluster)
	logs := r.Kubectl("logs", "--namespace=quorate-system", "--selector=app.kubernetes.io/instance=quorate", "--tail=-1")
	r.Must(lab.Expect(!strings.Contains(logs, "forbidden"), "the operator lacks a right:\n%s", logs))
	equal(t, "the generation seen in another namespace",
		r.Kubectl("get", strings.TrimSpace(unserved), "--output=jsonpath={.status.observedGeneration}"), "-1")

	kept := cluster.Objects()
	r.Run("helm", "uninstall", "quorate", "--namespace=quorate-system", "--wait")
	r.Kubectl("wait", "pods", "--all", "--for=delete", "--namespace=quorate-system", "--timeout=2m")
	equal(t, "the cluster's id", cluster.Status().ClusterID, before.ClusterID)
	equal(t, "pods and claims", cluster.Objects(), kept)
	writer.FinishWithoutFailure()
}

// wantRights binds each of Kubernetes' own roles to a user of its name, and checks what those may do.
func wantRights(t *testing.T, l *lab.Lab) {
	t.Helper()
	for role, writes := range map[string]bool{"view": false, "edit": true, "admin": true} {
		l.Kubectl("create", "rolebinding", role, "--clusterrole="+role, "--user="+role)
		for request, want := range map[string]bool{
			"watch raft": true, "get raft --subresource=scale": true, "create raft": writes, "delete raft": writes,
			"patch raft --subresource=scale": writes, "update raft --subresource=status": false,
		} {
			l.Await(fmt.Sprintf("%s to be able to %s: %t", role, request, want), func() error {
				output, _ := l.TryKubectl("", append([]string{"auth", "can-i", "--as=" + role}, strings.Fields(request)...)...)
				return lab.Expect(strings.HasPrefix(output, map[bool]string{true: "yes", false: "no"}[want]), "%s", output)
			})
		}
	}
}

// handOver deletes the operator's pod that acts, and waits until another has taken its place.
func handOver(cluster *lab.Cluster) {
	cluster.T.Helper()
	namespace, acting := cluster.ActingOperator()
	pods := strings.Fields(cluster.Kubectl("get", "pods", "--namespace", namespace, "--output=jsonpath={.items[*].metadata.name}"))
	cluster.Must(lab.Expect(len(pods) == 2, "the operator's pods are %v", pods))
	for _, pod := range pods {
		reports := strings.Contains(cluster.Scrape(namespace, pod, 8080), "quorate_cluster_replicas")
		cluster.Must(lab.Expect(reports == (pod == acting), "%s acts, and %s reports clusters: %t", acting, pod, reports))
	}
	cluster.Kubectl("delete", "pod", acting, "--namespace", namespace, "--wait=false")
	cluster.Await("another operator to act", func() error {
		_, now := cluster.ActingOperator()
		return lab.Expect(now != "" && now != acting, "the lease is held by %q", now)
	})
}
