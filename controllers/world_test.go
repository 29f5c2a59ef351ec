package controllers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"quorate.dev/quorate/api/v1alpha1"
)

// patience bounds each wait. It is only reached when a test fails.
const patience = 45 * time.Second

// world is one namespace, under the restricted Pod Security level, for a RaftCluster named demo.
type world struct {
	t         testing.TB
	namespace string
	dir       string
	// written are the writes acknowledged so far.
	written []string
	// reroute, if set, gives the IP at which others are to reach a process that has just started.
	reroute func(*process) (string, error)

	mu sync.Mutex
	// processes holds nil for a pod that has stopped.
	processes map[types.UID]*process
	// held names the pods that may not start.
	held map[string]bool
}

func newWorld(t *testing.T) *world {
	t.Helper()
	return newWorldPlayedBy(t, (*world).playKubernetes)
}

// newWorldPlayedBy gives a world in which play stands in for Kubernetes, until its context ends.
func newWorldPlayedBy(t testing.TB, play func(*world, context.Context, cache.Cache)) *world {
	t.Helper()
	if api == nil {
		t.Skip("needs Linux and an API server: run `make test`")
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	must(t, api.Create(t.Context(), namespace))
	w := &world{t: t, namespace: namespace.Name, dir: t.TempDir(), processes: map[types.UID]*process{}, held: map[string]bool{}}
	cached, err := cache.New(adminConfig, cache.Options{DefaultNamespaces: map[string]cache.Config{w.namespace: {}}})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		if err := cached.Start(t.Context()); err != nil {
			t.Error(err)
		}
	})
	cached.WaitForCacheSync(t.Context())
	running.Go(func() { play(w, t.Context(), cached) })
	t.Cleanup(func() {
		running.Wait()
		for _, p := range w.running() {
			running.Go(func() {
				if err := p.stop(); err != nil {
					t.Errorf("stopping %s: %v", p.pod, err)
				}
			})
		}
		running.Wait()
	})
	return w
}

// newCluster gives a world with an operator and a ready cluster of three.
func newCluster(t *testing.T) (*world, *operator) {
	t.Helper()
	w := newWorld(t)
	o := startOperator(t, w.namespace)
	w.apply("")
	w.awaitReady(3, 0)
	return w, o
}

func (w *world) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func get[T client.Object](w *world, name string, object T) T {
	w.t.Helper()
	must(w.t, api.Get(w.t.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, object))
	return object
}

func list[T client.ObjectList](w *world, objects T) T {
	w.t.Helper()
	must(w.t, api.List(w.t.Context(), objects, client.InNamespace(w.namespace)))
	return objects
}

func (w *world) cluster() *v1alpha1.RaftCluster { return get(w, "demo", &v1alpha1.RaftCluster{}) }

func (w *world) apply(spec string) {
	w.t.Helper()
	w.applyAs("demo", spec)
}

func (w *world) applyAs(name, spec string) {
	w.t.Helper()
	cluster := &v1alpha1.RaftCluster{ObjectMeta: w.named(name)}
	must(w.t, yaml.UnmarshalStrict([]byte(spec), &cluster.Spec))
	must(w.t, api.Create(w.t.Context(), cluster))
}

func (w *world) patch(object client.Object, patch string) {
	w.t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(patch))
	must(w.t, err)
	must(w.t, api.Patch(w.t.Context(), object, client.RawPatch(types.MergePatchType, encoded)))
}

func (w *world) edit(spec string) {
	w.t.Helper()
	w.editAs("demo", spec)
}

func (w *world) editAs(name, spec string) {
	w.t.Helper()
	w.patch(&v1alpha1.RaftCluster{ObjectMeta: w.named(name)}, "spec: {"+spec+"}")
}

func (w *world) hold(pod string, held bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held[pod] = held
}

func (w *world) running() (all []*process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.processes {
		if p != nil {
			all = append(all, p)
		}
	}
	return all
}

func (w *world) await(what string, reached func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); !reached(); time.Sleep(10 * time.Millisecond) {
		if w.t.Failed() || time.Now().After(deadline) {
			status, _ := yaml.Marshal(w.cluster().Status)
			w.t.Fatalf("waited in vain for %s. The status is:\n%s", what, status)
		}
	}
}

// awaitCondition waits until a condition is true of the current spec, and its reason and message hold the texts.
func (w *world) awaitCondition(kind string, texts ...string) (cluster *v1alpha1.RaftCluster) {
	w.t.Helper()
	w.await(fmt.Sprint(kind, texts), func() bool {
		cluster = w.cluster()
		c := meta.FindStatusCondition(cluster.Status.Conditions, kind)
		return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == cluster.Generation &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Reason+" "+c.Message, text) })
	})
	return cluster
}

// awaitReady checks that the first Ready of the current spec already has these members.
func (w *world) awaitReady(voters, learners int32) v1alpha1.RaftClusterStatus {
	w.t.Helper()
	status := w.awaitCondition(v1alpha1.Ready).Status
	if status.Voters != voters || status.Learners != learners {
		w.t.Fatalf("ready with %d voters and %d learners, want %d and %d", status.Voters, status.Learners, voters, learners)
	}
	return status
}

func (w *world) awaitEvent(reason, text string) {
	w.t.Helper()
	w.await(fmt.Sprintf("an Event %s with %q", reason, text), func() bool {
		return slices.ContainsFunc(list(w, &eventsv1.EventList{}).Items, func(e eventsv1.Event) bool {
			return e.Reason == reason && strings.Contains(e.Note, text)
		})
	})
}

// write goes to any ready member, as through the Service.
func (w *world) write() error {
	var through *process
	w.mu.Lock()
	for _, p := range w.processes {
		if p != nil && p.Status().Ready {
			through = p
			through.calls.Add(1)
			defer through.calls.Done()
			break
		}
	}
	w.mu.Unlock()
	if through == nil {
		return fmt.Errorf("write %d: no member is ready", len(w.written))
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	line := fmt.Sprint(len(w.written))
	if _, err := through.Propose(ctx, machine, []byte(line)); err != nil {
		return fmt.Errorf("write %s through %s: %w", line, through.pod, err)
	}
	w.written = append(w.written, line)
	return nil
}

// underLoad does the work while a client writes. No write may fail, and every member must end with them all.
func (w *world) underLoad(work func()) {
	w.t.Helper()
	must(w.t, w.write())
	func() {
		var writing sync.WaitGroup
		done := make(chan struct{})
		defer writing.Wait()
		defer close(done)
		writing.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(5 * time.Millisecond):
				}
				if err := w.write(); err != nil {
					w.t.Error(err)
					return
				}
			}
		})
		work()
	}()
	w.checkData()
}

func (w *world) checkData() {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	for _, p := range w.running() {
		must(w.t, p.Read(ctx))
		if lines := p.journal.read(); !slices.Equal(lines, w.written) {
			w.t.Errorf("%s holds %d writes, which are not the %d acknowledged", p.pod, len(lines), len(w.written))
		}
	}
}
