package controllers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers"
)

var (
	// api may do anything. operatorConfig has only the rights that the chart grants.
	api                         client.Client
	adminConfig, operatorConfig *rest.Config
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	// No pod's name resolves, so every test shows that nothing waits for DNS (S8).
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("these tests have no DNS")
	}}
	// Only Linux answers on all of 127.0.0.0/8, where the pods get their IPs.
	if os.Getenv("KUBEBUILDER_ASSETS") == "" || runtime.GOOS != "linux" {
		os.Exit(m.Run())
	}
	env := &envtest.Environment{UseExistingCluster: new(false)}
	env.ControlPlane.GetAPIServer().Configure().Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	code, err := 1, install(env)
	if err == nil {
		code = m.Run()
	}
	if err := errors.Join(err, env.Stop()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// install starts an API server, and installs the chart as a user would.
func install(env *envtest.Environment) (err error) {
	if adminConfig, err = env.Start(); err != nil {
		return err
	}
	kubeconfig := filepath.Join(env.ControlPlane.GetAPIServer().CertDir, "admin.kubeconfig")
	if err := errors.Join(os.WriteFile(kubeconfig, env.KubeConfig, 0o600), v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	for _, command := range []string{
		"helm install quorate ../charts/quorate -n quorate-system --create-namespace --set image.repository=quorate,image.tag=dev",
		"kubectl wait --for=condition=Established crd/raftclusters.quorate.dev",
	} {
		words := append(strings.Fields(command), "--kubeconfig", kubeconfig)
		if output, err := exec.Command(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), words[0]), words[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", command, err, output)
		}
	}
	operatorConfig = rest.CopyConfig(adminConfig)
	operatorConfig.Impersonate.UserName = "system:serviceaccount:quorate-system:quorate-operator"
	if api, err = client.New(adminConfig, client.Options{}); err != nil {
		return err
	}
	for i := range hosts {
		host := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: hostName(i), Labels: map[string]string{corev1.LabelTopologyZone: fmt.Sprint("zone-", i)}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}
		if err := api.Create(context.Background(), host); err != nil {
			return err
		}
	}
	return nil
}

const hosts = 3

func hostName(ordinal int) string { return fmt.Sprint("host-", ordinal%hosts) }

// operator is one run of the operator, over one namespace.
type operator struct {
	stop func()
	// denied, if set, fails each write whose path holds it.
	denied atomic.Pointer[string]

	mu     sync.Mutex
	writes []string
}

func startOperator(t *testing.T, namespace string) *operator {
	t.Helper()
	o := &operator{}
	config := rest.CopyConfig(operatorConfig)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{o, next} })
	options := ctrl.Options{Logger: logr.FromSlogHandler(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.Level(-1), ReplaceAttr: brief}))}
	options.Metrics.BindAddress = "0"
	options.Controller.SkipNameValidation = new(true)
	options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	manager, err := controllers.NewManager(config, options, controllers.Settings{MemberImage: "quorate:test", ClusterDomain: "k8s.test"})
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- manager.Start(ctx) }()
	o.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the operator ended with: %v", err)
		}
	})
	t.Cleanup(o.stop)
	return o
}

func brief(groups []string, attribute slog.Attr) slog.Attr {
	if len(groups) > 0 || slices.Contains([]string{"controller", "controllerGroup", "controllerKind", "RaftCluster", "namespace", "reconcileID"}, attribute.Key) {
		return slog.Attr{}
	}
	return attribute
}

// written lists the operator's requests so far that were neither reads nor Events.
func (o *operator) written() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.writes)
}

type recorder struct {
	*operator
	next http.RoundTripper
}

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/events") {
		r.mu.Lock()
		r.writes = append(r.writes, request.Method+" "+request.URL.Path)
		r.mu.Unlock()
	}
	if part := r.denied.Load(); part != nil && request.Method != http.MethodGet && strings.Contains(request.URL.Path, *part) {
		return nil, errors.New("denied by the test")
	}
	return r.next.RoundTrip(request)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
