package quorate_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const everything = "podMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true,networkPolicy.enabled=true"

func grants(t *testing.T, object *unstructured.Unstructured) []string {
	t.Helper()
	var role rbacv1.ClusterRole
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role); err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, rule := range role.Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				all = append(all, verb+" "+resource)
			}
		}
	}
	return all
}

func TestAListOfNamespacesNeedsOnlyRolesAndReads(t *testing.T) {
	whole := grants(t, objects(t, "helm", helm()...)["ClusterRole/quorate-operator"])
	split := objects(t, "helm", helm("--set", "namespaces={apps}")...)
	everywhere := grants(t, split["ClusterRole/quorate-operator"])
	for _, grant := range everywhere {
		if !regexp.MustCompile(`^(get|list|watch) (nodes|persistentvolumes|storageclasses)$`).MatchString(grant) {
			t.Errorf("it may %s everywhere", grant)
		}
	}
	together := append(grants(t, split["Role/quorate-operator"]), everywhere...)
	slices.Sort(together)
	slices.Sort(whole)
	if !slices.Equal(together, whole) || split["RoleBinding/quorate-operator"].GetNamespace() != "apps" {
		t.Errorf("in the namespace it may %v, want %v", together, whole)
	}
	if own := grants(t, split["Role/quorate-operator-election"]); !slices.Contains(own, "get pods") {
		t.Errorf("it cannot read its own pod's image, with %v", own)
	}
}

func TestOptionalObjects(t *testing.T) {
	plain, full := objects(t, "helm", helm()...), objects(t, "helm", helm("--set", everything)...)
	added := slices.DeleteFunc(slices.Sorted(maps.Keys(full)), func(key string) bool { return plain[key] != nil })
	want := []string{
		"ConfigMap/quorate-dashboard", "NetworkPolicy/quorate-operator", "PodMonitor/quorate-members", "PodMonitor/quorate-operator",
		"PrometheusRule/quorate",
	}
	if !slices.Equal(added, want) {
		t.Fatalf("got %v, want %v", added, want)
	}
	text, _, _ := unstructured.NestedString(full[want[0]].Object, "data", "quorate.json")
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(text), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("%v in %s", err, text)
	}
	for _, panel := range dashboard.Panels {
		if expr := panel.Targets[0].Expr; !strings.Contains(expr, `raftcluster="$raftcluster"`) {
			t.Errorf("%s is not about the cluster chosen", expr)
		}
	}
}

func TestOutputIsTheSameEachTime(t *testing.T) {
	arguments := helm("--set", everything+",namespaces={a,b},podLabels.x=y,podLabels.z=w")
	first, firstErr := run(t, "helm", arguments...)
	second, secondErr := run(t, "helm", arguments...)
	if firstErr != nil || secondErr != nil || !bytes.Equal(first, second) {
		t.Errorf("the two differ: %v, %v", firstErr, secondErr)
	}
}

func TestAlerts(t *testing.T) {
	promtool := os.Getenv("PROMTOOL")
	if promtool == "" {
		t.Skip("needs promtool: run `make test` on Debian or Ubuntu, or with promtool on PATH")
	}
	if output, err := exec.CommandContext(t.Context(), promtool, "test", "rules", "testdata/alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read("files/alerts.yaml"), -1) {
		for _, path := range []string{"testdata/alerts_test.yaml", "../../docs/monitoring.md"} {
			if !strings.Contains(read(path), alert[1]) {
				t.Errorf("%s lacks %s", path, alert[1])
			}
		}
	}
}

func TestF17TheClusterChartLeavesReplicasToTheAutoscaler(t *testing.T) {
	arguments := []string{"template", "demo", "../raftcluster", "--set", "autoscaling.enabled=true,networkPolicy.enabled=true"}
	made := objects(t, "helm", arguments...)
	spec, found, _ := unstructured.NestedMap(made["RaftCluster/demo"].Object, "spec")
	if !found || len(spec) != 0 || made["HorizontalPodAutoscaler/demo"] == nil || made["NetworkPolicy/demo"] == nil {
		t.Errorf("spec: %v, %v; objects: %v", spec, found, slices.Collect(maps.Keys(made)))
	}
	if _, err := run(t, "helm", append(arguments, "--set", "spec.replicas=5")...); err == nil || !strings.Contains(err.Error(), "minReplicas") {
		t.Errorf("with replicas too: %v", err)
	}
}
