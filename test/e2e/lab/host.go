package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// All in this file reaches past Kubernetes into its nodes, and so needs the netns back end.

// HostFile gives a path in the folder of a Kubernetes node.
func HostFile(host string, path ...string) string {
	return filepath.Join(os.Getenv("QUORATE_STATE"), host, filepath.Join(path...))
}

// HostNamespace names the network namespace of a Kubernetes node.
func (l *Lab) HostNamespace(host string) string {
	l.T.Helper()
	own, err := run(l.T.Context(), "", "ip", "netns", "identify")
	l.Must(err)
	prefix, inHub := strings.CutSuffix(strings.TrimSpace(own), "hub")
	l.Must(Expect(inHub, "this runs in the network namespace %q, not in the cluster's", own))
	return prefix + host
}

// Signal sends a signal, such as SIGKILL, to the member's process in each pod.
func (l *Lab) Signal(signal string, pods ...string) {
	l.T.Helper()
	l.Must(signalAll(l.T.Context(), signal, l.pods(pods)))
}

// Freeze stops the members in these pods in silence, until thaw is called or the test ends.
func (l *Lab) Freeze(pods ...string) (thaw func()) {
	l.T.Helper()
	frozen := l.pods(pods)
	l.Cleanup(func(ctx context.Context) error {
		_ = signalAll(ctx, "SIGCONT", frozen) // They may have been killed since.
		return nil
	})
	l.Must(signalAll(l.T.Context(), "SIGSTOP", frozen))
	return func() {
		l.T.Helper()
		l.Must(signalAll(l.T.Context(), "SIGCONT", frozen))
		frozen = nil
	}
}

func signalAll(ctx context.Context, signal string, pods []*corev1.Pod) error {
	var sending sync.WaitGroup
	errs := make([]error, len(pods))
	for i, pod := range pods {
		sending.Go(func() {
			_, errs[i] = run(ctx, "", "ctr", "--address", HostFile(pod.Spec.NodeName, "containerd.sock"), "--namespace=k8s.io",
				"tasks", "kill", "--signal", signal, strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://"))
		})
	}
	sending.Wait()
	return errors.Join(errs...)
}

// Link is the traffic from some pods to others.
type Link struct {
	From, To []string
	// Dialled spares the answers on connections that were opened from the other end.
	Dialled bool
}

// Between gives both directions.
func Between(these, those []string) []Link {
	return []Link{{From: these, To: those}, {From: those, To: these}}
}

// Cut drops the packets of these links, until heal is called or the test ends. Clients and the operator still
// reach every pod.
func (l *Lab) Cut(links ...Link) (heal func()) {
	l.T.Helper()
	table := "table ip cut-" + rand.Text()
	rules, namespaces := "", map[string]bool{}
	for _, link := range links {
		var from, to []string
		for _, pod := range l.pods(link.From) {
			from, namespaces[l.HostNamespace(pod.Spec.NodeName)] = append(from, pod.Status.PodIP), true
		}
		for _, pod := range l.pods(link.To) {
			to = append(to, pod.Status.PodIP)
		}
		rules += fmt.Sprintf("ip saddr {%s} ip daddr {%s} ", strings.Join(from, ","), strings.Join(to, ","))
		if link.Dialled {
			rules += fmt.Sprintf("tcp dport %d ", v1alpha1.PeerPort)
		}
		rules += "drop;"
	}
	nft := func(ctx context.Context, script string) (errs error) {
		for namespace := range namespaces {
			_, err := run(ctx, script, "nsenter", "--net=/run/netns/"+namespace, "nft", "--file", "-")
			errs = errors.Join(errs, err)
		}
		return errs
	}
	remove := fmt.Sprintf("add %s\ndelete %[1]s\n", table)
	l.Cleanup(func(ctx context.Context) error { return nft(ctx, remove) })
	l.Must(nft(l.T.Context(), fmt.Sprintf("%s {\nchain forward { type filter hook forward priority 0; %s }\n}\n", table, rules)))
	return func() {
		l.T.Helper()
		l.Must(nft(l.T.Context(), remove))
	}
}

// KillHost cuts the power of a Kubernetes node, until start is called or the test ends. No other test may run meanwhile.
func (l *Lab) KillHost(host string) (start func()) {
	return l.failHost(host, "kill-node", "start-node")
}

// CutHost is KillHost for a partition.
func (l *Lab) CutHost(host string) (heal func()) { return l.failHost(host, "cut-node", "heal-node") }

func (l *Lab) failHost(host, fail, mend string) func() {
	l.T.Helper()
	number := strings.TrimPrefix(host, "node")
	undo := func(ctx context.Context) error {
		if _, err := run(ctx, "", os.Getenv("QUORATE_CLUSTER"), mend, number); err != nil {
			return err
		}
		return await(ctx, host+" to take pods", func() error {
			taints, err := run(ctx, "", "kubectl", "get", "node", host, "--output=jsonpath={.spec.taints}")
			return errors.Join(err, Expect(taints == "", "it has the taints %s", taints))
		})
	}
	l.Cleanup(undo)
	l.Run(os.Getenv("QUORATE_CLUSTER"), fail, number)
	return func() {
		l.T.Helper()
		l.Must(undo(l.T.Context()))
	}
}

// Ask is Node by the pod's IP, for a pod that may not answer.
func (c *Cluster) Ask(name string) (membership.Status, error) {
	var pod corev1.Pod
	if err := c.Get(name, &pod); err != nil || pod.Status.PodIP == "" {
		return membership.Status{}, errors.Join(fmt.Errorf("%s has no address", name), err)
	}
	node, err := admin.Dial(net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(v1alpha1.PeerPort)), c.Identity(objects.AdminSecret).PeerClient())
	if err != nil {
		return membership.Status{}, err
	}
	ctx, cancel := context.WithTimeout(c.T.Context(), 10*time.Second)
	defer cancel()
	status, err := node.Status(ctx)
	return status, errors.Join(err, node.Close())
}

// AwaitLeader waits until the member in one of these pods leads, and has committed an entry of its own.
func (c *Cluster) AwaitLeader(pods ...string) (leader membership.Status) {
	c.T.Helper()
	c.Await(fmt.Sprint("a leader among ", pods), func() (errs error) {
		for _, pod := range pods {
			var err error
			if leader, err = c.Ask(pod); leader.Settled {
				return nil
			}
			errs = errors.Join(errs, err, fmt.Errorf("%s is %s", pod, leader.State))
		}
		return errs
	})
	return leader
}

// DataDir gives the folder that is the volume of an ordinal.
func (c *Cluster) DataDir(ordinal int) string {
	c.T.Helper()
	var claim corev1.PersistentVolumeClaim
	c.Must(c.Get(c.Claim(ordinal), &claim))
	return c.Kubectl("get", "persistentvolume", claim.Spec.VolumeName, "--output=jsonpath={.spec.local.path}")
}
