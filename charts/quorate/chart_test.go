package quorate_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func run(t *testing.T, tool string, args ...string) ([]byte, error) {
	t.Helper()
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		t.Skip("needs helm and kubectl: run `make test`")
	}
	output, err := exec.CommandContext(t.Context(), filepath.Join(assets, tool), args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.New(string(exit.Stderr))
	}
	return output, err
}

// objects gives what a tool prints, by kind and name.
func objects(t *testing.T, tool string, args ...string) map[string]*unstructured.Unstructured {
	t.Helper()
	output, err := run(t, tool, args...)
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(output)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return found
		} else if err != nil {
			t.Fatal(err)
		}
		found[object.GetKind()+"/"+object.GetName()] = object
	}
}

func helm(args ...string) []string {
	return append([]string{"template", "quorate", ".", "--namespace", "quorate-system"}, args...)
}

func TestChartEqualsKustomize(t *testing.T) {
	chart := objects(t, "helm", helm()...)
	kustomized := objects(t, "kubectl", "kustomize", "../../config/default")

	crd := chart["CustomResourceDefinition/raftclusters.quorate.dev"]
	if crd == nil || crd.GetAnnotations()["helm.sh/resource-policy"] != "keep" {
		t.Fatal("the chart has no CRD that is kept on uninstall")
	}
	delete(kustomized, "Namespace/quorate-system")
	for _, object := range chart {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "helm.sh/resource-policy")
		if len(object.GetAnnotations()) == 0 {
			object.SetAnnotations(nil)
		}
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", "helm.sh/chart")
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", "app.kubernetes.io/managed-by")
	}
	if diff := cmp.Diff(kustomized, chart); diff != "" {
		t.Errorf("-kustomize +chart:\n%s", diff)
	}
}

func TestValuesReachThePod(t *testing.T) {
	deployment := objects(t, "helm", helm("--set", strings.Join([]string{
		"image.repository=registry.example:5000/quorate", "image.tag=v1", "memberImage=mine:2", "clusterDomain=k8s.example",
		"nodeSelector.pool=system", "imagePullSecrets[0].name=pull", `podLabels.app\.kubernetes\.io/name=other`, "podLabels.team=a",
		"memberImagePullSecrets[0].name=members", "namespaces={a,b}",
	}, ","))...)["Deployment/quorate-operator"]
	printed, err := deployment.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"image":"registry.example:5000/quorate:v1"`, `"--member-image=mine:2"`, `"--cluster-domain=k8s.example"`,
		`"--member-pull-secret=members"`, `"--namespace=a","--namespace=b"`,
		`"nodeSelector":{"pool":"system"}`, `"imagePullSecrets":[{"name":"pull"}]`,
		`"app.kubernetes.io/name":"quorate-operator","team":"a"`,
	} {
		if !strings.Contains(string(printed), want) {
			t.Errorf("no %s in %s", want, printed)
		}
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for value, named := range map[string]string{"imgae.tag=v1": "imgae", "image.pullPolicy=Maybe": "pullPolicy", "replicas=-1": "replicas"} {
		if _, err := run(t, "helm", helm("--set", value)...); err == nil || !strings.Contains(err.Error(), named) {
			t.Errorf("--set %s: got %v, want an error that names %s", value, err, named)
		}
	}
}
