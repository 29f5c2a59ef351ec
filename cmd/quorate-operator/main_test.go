package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"quorate.dev/quorate/controllers"
)

// The operator runs as config/default installs it: under that role, and in a pod whose image it must find.
func TestItLeadsReconcilesAndLetsGo(t *testing.T) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Skip("needs an API server: run `make test`")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctrl.SetLogger(logr.Discard())
	env := &envtest.Environment{UseExistingCluster: new(false)}
	_, err := env.Start()
	must(err)
	t.Cleanup(func() { must(env.Stop()) })
	admin, err := env.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, nil)
	must(err)
	tool, err := admin.Kubectl()
	must(err)
	kubectl := func(command string) string {
		t.Helper()
		stdout, stderr, err := tool.Run(strings.Fields(command)...)
		output, readErr := io.ReadAll(io.MultiReader(stdout, stderr))
		if err != nil || readErr != nil {
			t.Fatalf("kubectl %s: %v, %v: %s", command, err, readErr, output)
		}
		return string(output)
	}
	dir := t.TempDir()
	must(os.WriteFile(filepath.Join(dir, "demo.yaml"), []byte("apiVersion: quorate.dev/v1alpha1\nkind: RaftCluster\nmetadata: {name: demo}"), 0o600))
	kubectl("apply -k ../../config/default")
	kubectl("wait --for=condition=Established crd/raftclusters.quorate.dev")
	kubectl("label namespace quorate-system pod-security.kubernetes.io/enforce-")
	kubectl("run operator -n quorate-system --image=mirror.example/quorate:v7")

	account, err := env.AddUser(envtest.User{Name: "system:serviceaccount:quorate-system:quorate-operator"}, nil)
	must(err)
	kubeconfig, err := account.KubeConfig()
	must(err)
	must(os.WriteFile(filepath.Join(dir, "kubeconfig"), kubeconfig, 0o600))
	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	t.Setenv("POD_NAME", "operator")
	t.Setenv("POD_NAMESPACE", "quorate-system")

	options := ctrl.Options{LeaderElection: true}
	options.Metrics.BindAddress = "0"
	options.Controller.SkipNameValidation = new(true)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, controllers.Settings{ClusterDomain: "k8s.test"}, options) }()

	kubectl("apply -f " + filepath.Join(dir, "demo.yaml"))
	kubectl("wait --for=create statefulset/demo --timeout=45s")
	const holder = "get lease quorate-operator -n quorate-system -o jsonpath={.spec.holderIdentity}"
	if got := kubectl(holder); got != "operator" {
		t.Errorf("the lease is held by %q", got)
	}
	if got := kubectl("get statefulset demo -o jsonpath={.spec.template.spec.containers[0].image}"); got != "mirror.example/quorate:v7" {
		t.Errorf("members run %q", got)
	}
	stop()
	must(<-ended)
	if got := kubectl(holder); got != "" {
		t.Errorf("after the end, the lease is held by %q", got)
	}
}
