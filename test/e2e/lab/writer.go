package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/test/e2e/history"
)

// Writer is a pod that calls a cluster through its Service. See test/e2e/writer.
type Writer struct {
	clientPod

	mu      sync.Mutex
	history history.History
}

// StartWriter returns once the cluster has acknowledged a write. The arguments are further flags of the writer.
func (c *Cluster) StartWriter(args ...string) *Writer {
	c.T.Helper()
	w := &Writer{clientPod: c.startClient("writer", args...)}
	c.Await("the writer to start", func() error {
		_, err := w.History()
		return err
	})
	w.AwaitWrites()
	return w
}

// clientPod runs one program of the writer's image, with the cluster's client certificate.
type clientPod struct {
	cluster *Cluster
	pod     string
}

func (c *Cluster) startClient(program string, args ...string) clientPod {
	c.T.Helper()
	pod := restrictedPod(program+"-", os.Getenv("QUORATE_WRITER_IMAGE"))
	pod.Spec.Volumes = []corev1.Volume{{
		Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: c.Name + objects.ClientSecret}},
	}}
	container := &pod.Spec.Containers[0]
	container.Command = []string{program}
	container.Args = append([]string{fmt.Sprintf("--endpoint=%s:%d", c.Name, v1alpha1.ClientPort), "--tls-dir=/tls"}, args...)
	container.VolumeMounts = []corev1.VolumeMount{{Name: "tls", MountPath: "/tls", ReadOnly: true}}
	c.Must(c.API.Create(c.T.Context(), pod))
	return clientPod{c, pod.Name}
}

func restrictedPod(prefix, image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: prefix},
		Spec: corev1.PodSpec{
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{Name: "main", Image: image, SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			}}},
		},
	}
}

// call reaches the program through the API server.
func (w clientPod) call(method, path string, answer any) error {
	c := w.cluster
	ctx, cancel := context.WithTimeout(c.T.Context(), patience)
	defer cancel()
	body, err := c.clientset.CoreV1().RESTClient().Verb(method).Namespace(c.Namespace).
		Resource("pods").Name(w.pod + ":8080").SubResource("proxy").Suffix(path).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("%s: %s: %w: %s", w.pod, path, err, body)
	}
	return json.Unmarshal(body, answer)
}

// History gives the calls that have ended so far, in the order of their ends. Any goroutine may ask.
func (w *Writer) History() (history.History, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var news history.History
	err := w.call(http.MethodGet, fmt.Sprint("history/", len(w.history)), &news)
	w.history = append(w.history, news...)
	return w.history, err
}

// Summary is that of the history so far.
func (w *Writer) Summary() history.Summary {
	w.cluster.T.Helper()
	calls, err := w.History()
	w.cluster.Must(err)
	return calls.Summarize()
}

// AwaitWrites waits until the cluster has acknowledged some more writes.
func (w *Writer) AwaitWrites() {
	w.cluster.T.Helper()
	enough := w.Summary().Writes + 20
	w.cluster.Await("writes", func() error {
		summary := w.Summary()
		return Expect(summary.Writes >= enough, "%v", summary)
	})
}

// Spread waits until the writer keeps a connection to every member.
func (w *Writer) Spread() {
	c := w.cluster
	c.T.Helper()
	c.AwaitStatus("connections to every member", func(cluster *v1alpha1.RaftCluster) error {
		var reached map[uint64]bool
		c.Must(w.call(http.MethodPost, "spread", &reached))
		for _, member := range cluster.Status.Members {
			var id membership.ID
			c.Must(id.UnmarshalText([]byte(member.ID)))
			if !reached[uint64(id)] {
				return fmt.Errorf("none leads to %s", member.Name)
			}
		}
		return nil
	})
}

// Preload stores that much random data.
func (w *Writer) Preload(megabytes int) {
	w.cluster.T.Helper()
	w.cluster.Must(w.call(http.MethodPost, fmt.Sprint("preload/", megabytes), new(any)))
}

// Resolves looks a name up from inside the writer's pod.
func (w *Writer) Resolves(name string) (found bool) {
	w.cluster.T.Helper()
	w.cluster.Must(w.call(http.MethodGet, "lookup/"+name, &found))
	return found
}

// Finish stops the writer. The cluster must still take writes, and the whole history must be linearizable.
func (w *Writer) Finish() history.Summary {
	c := w.cluster
	c.T.Helper()
	w.AwaitWrites()
	c.Must(w.call(http.MethodPost, "finish", new(any)))
	calls, err := w.History()
	c.Must(err)
	summary := calls.Summarize()
	c.T.Logf("%v", summary)
	c.Must(calls.Check())
	return summary
}

// FinishWithoutFailure is Finish after planned work, which may fail no call.
func (w *Writer) FinishWithoutFailure() {
	w.cluster.T.Helper()
	if summary := w.Finish(); summary.FailedWrites+summary.FailedReads > 0 {
		w.cluster.T.Errorf("planned work failed calls: %v", summary)
	}
}
