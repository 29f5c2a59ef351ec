// Package lab drives RaftClusters on the Kubernetes cluster of `hack/cluster exec`, for the end-to-end tests and
// the demo. Whatever goes wrong ends the test, and whatever it makes is removed at the end.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"quorate.dev/quorate/api/v1alpha1"
)

const (
	// patience is how long any one thing may take. It is far above what a busy machine needs.
	patience = 2 * time.Minute
	pollEach = 100 * time.Millisecond
)

// quiet silences the libraries, whose errors also reach their callers.
var quiet = sync.OnceFunc(func() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
})

// T is the part of a *testing.T that a Lab needs.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	Context() context.Context
}

// Lab is one namespace, which enforces the restricted Pod Security level.
type Lab struct {
	T         T
	Namespace string
	// API reads past any cache, within the namespace.
	API client.Client

	config    *rest.Config
	anywhere  client.WithWatch
	clientset kubernetes.Interface
}

// New makes a namespace whose name begins with the prefix. If the test fails, all that is in it is shown.
func New(t T, prefix string) *Lab {
	t.Helper()
	if os.Getenv("QUORATE_CLUSTER") == "" {
		t.Fatalf("run this through make, or under 'hack/cluster exec', so that it cannot reach the current context")
	}
	quiet()
	l := &Lab{T: t}
	var err error
	l.config, err = config.GetConfig()
	l.Must(err)
	l.config.QPS = -1
	types := runtime.NewScheme()
	l.Must(errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)))
	l.anywhere, err = client.NewWithWatch(l.config, client.Options{Scheme: types})
	l.Must(err)
	l.clientset, err = kubernetes.NewForConfig(l.config)
	l.Must(err)

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: prefix + "-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	l.Must(l.anywhere.Create(t.Context(), namespace))
	l.Namespace, l.API = namespace.Name, client.NewNamespacedClient(l.anywhere, namespace.Name)
	l.Cleanup(func(ctx context.Context) error {
		if t.Failed() {
			l.dump(ctx)
		}
		// A namespace takes seconds to empty, in which the operator would still be at work there.
		return errors.Join(l.API.DeleteAllOf(ctx, &v1alpha1.RaftCluster{}), l.anywhere.Delete(ctx, namespace))
	})
	l.Await("the namespace's account", func() error { return l.Get("default", &corev1.ServiceAccount{}) })
	return l
}

// Must ends the test on an error.
func (l *Lab) Must(err error) {
	l.T.Helper()
	if err != nil {
		l.T.Fatalf("%v", err)
	}
}

// Cleanup runs undo at the end of the test, when the test's own context has ended.
func (l *Lab) Cleanup(undo func(context.Context) error) {
	l.T.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := client.IgnoreNotFound(undo(ctx)); err != nil {
			l.T.Errorf("cleaning up: %v", err)
		}
	})
}

// Get reads an object of the namespace.
func (l *Lab) Get(name string, into client.Object) error {
	return l.API.Get(l.T.Context(), client.ObjectKey{Name: name}, into)
}

// Await waits until the condition returns nil. Its error says what is still missing.
func (l *Lab) Await(what string, condition func() error) {
	l.T.Helper()
	l.Must(await(l.T.Context(), what, condition))
}

func await(ctx context.Context, what string, condition func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := condition()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s (%w): %w", what, ctx.Err(), err)
		case <-time.After(pollEach):
		}
	}
}

// Throughout requires the condition to return nil for a while. It is for what must not happen.
func (l *Lab) Throughout(while time.Duration, what string, condition func() error) {
	l.T.Helper()
	for end := time.Now().Add(while); time.Now().Before(end); time.Sleep(pollEach) {
		if err := condition(); err != nil {
			l.T.Fatalf("expected %s: %v", what, err)
		}
	}
}

// Expect makes a condition's error: nil if all is well.
func Expect(well bool, format string, args ...any) error {
	if well {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Kubectl runs kubectl in the namespace, and gives all that it printed.
func (l *Lab) Kubectl(args ...string) string {
	l.T.Helper()
	output, err := l.TryKubectl("", args...)
	l.Must(err)
	return output
}

// TryKubectl is Kubectl with an input, for a command that may fail.
func (l *Lab) TryKubectl(input string, args ...string) (string, error) {
	return run(l.T.Context(), input, "kubectl", append([]string{"--namespace", l.Namespace}, args...)...)
}

// Run runs a program to its end.
func (l *Lab) Run(program string, args ...string) {
	l.T.Helper()
	_, err := run(l.T.Context(), "", program, args...)
	l.Must(err)
}

func run(ctx context.Context, input, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output), err
}
