package lab

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
)

// Pods gives the names of the pods with these ordinals.
func (c *Cluster) Pods(ordinals ...int) []string {
	var pods []string
	for _, ordinal := range ordinals {
		pods = append(pods, c.Pod(ordinal))
	}
	return pods
}

// ReadPod reads a pod as it is now.
func (l *Lab) ReadPod(name string) *corev1.Pod {
	l.T.Helper()
	var pod corev1.Pod
	l.Must(l.Get(name, &pod))
	return &pod
}

func (l *Lab) pods(names []string) []*corev1.Pod {
	l.T.Helper()
	var pods []*corev1.Pod
	for _, name := range names {
		pods = append(pods, l.ReadPod(name))
	}
	return pods
}

// Deletions gives the names of the cluster's pods that have been deleted since this call, in that order.
func (c *Cluster) Deletions() func() []string {
	c.T.Helper()
	var (
		mu    sync.Mutex
		names []string
		seen  = map[types.UID]bool{}
	)
	c.Follow(&corev1.PodList{}, func(pod client.Object) {
		mu.Lock()
		defer mu.Unlock()
		if pod.GetLabels()[v1alpha1.ClusterLabel] == c.Name && pod.GetDeletionTimestamp() != nil && !seen[pod.GetUID()] {
			names, seen[pod.GetUID()] = append(names, pod.GetName()), true
		}
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(names)
	}
}

// LoseVolumes deletes the pods and claims of these ordinals, so that none is replaced before all are gone.
func (c *Cluster) LoseVolumes(ordinals ...int) {
	c.T.Helper()
	release, old := c.TakeDown(c.Pods(ordinals...)...), c.Objects()
	for _, ordinal := range ordinals {
		// kubectl's own wait can mistake the next claim of that name for this one.
		c.Kubectl("delete", "persistentvolumeclaim", c.Claim(ordinal), "--wait=false")
		c.Await("a new claim", func() error {
			now := c.Objects()[c.Claim(ordinal)]
			return Expect(now != "" && now != old[c.Claim(ordinal)], "there is none")
		})
	}
	release()
}

// Hosts names the Kubernetes nodes, and the one among them that runs the operator.
func (l *Lab) Hosts() (all []string, operators string) {
	l.T.Helper()
	return strings.Fields(l.Kubectl("get", "nodes", "--output=jsonpath={.items[*].metadata.name}")),
		l.Kubectl("get", "pods", "--namespace", operatorNamespace, "--selector", operatorSelector, "--output=jsonpath={.items[0].spec.nodeName}")
}

// Cordon keeps new pods off Kubernetes nodes, until uncordon is called or the test ends. No other test may run meanwhile.
func (l *Lab) Cordon(hosts ...string) (uncordon func()) {
	l.T.Helper()
	undo := func(ctx context.Context) error {
		_, err := run(ctx, "", "kubectl", append([]string{"uncordon"}, hosts...)...)
		return err
	}
	l.Cleanup(undo)
	l.Kubectl(append([]string{"cordon"}, hosts...)...)
	return func() {
		l.T.Helper()
		l.Must(undo(l.T.Context()))
	}
}

// FillHost leaves no room on a Kubernetes node for the members of this namespace, as KeepPending does for one pod.
func (l *Lab) FillHost(host string) {
	l.T.Helper()
	l.block(host, corev1.LabelHostname, &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1alpha1.ClusterLabel, Operator: metav1.LabelSelectorOpExists}},
	})
}

// Create makes an object that belongs to no namespace, from YAML, until the test ends.
func (l *Lab) Create(manifest string) {
	l.T.Helper()
	l.Cleanup(func(ctx context.Context) error {
		_, err := run(ctx, manifest, "kubectl", "delete", "--filename=-", "--wait=false", "--ignore-not-found")
		return err
	})
	_, err := l.TryKubectl(manifest, "create", "--filename=-")
	l.Must(err)
}

// Raft runs a command of kubectl raft on the cluster, and gives all that it printed.
func (c *Cluster) Raft(command string, args ...string) string {
	c.T.Helper()
	output, err := c.TryRaft(command, args...)
	c.Must(err)
	c.T.Logf("kubectl raft %s %s %s\n%s", command, c.Name, strings.Join(args, " "), output)
	return output
}

// TryRaft is Raft for a command that may fail.
func (c *Cluster) TryRaft(command string, args ...string) (string, error) {
	return run(c.T.Context(), "", "kubectl", append([]string{"raft", command, c.Name, "--namespace", c.Namespace}, args...)...)
}

// Evict asks once. Left to itself, the client would wait ten seconds after a refusal and ask again.
func (l *Lab) Evict(eviction *policyv1.Eviction) error {
	return l.clientset.CoreV1().RESTClient().Post().Namespace(l.Namespace).Resource("pods").Name(eviction.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(l.T.Context()).Error()
}
