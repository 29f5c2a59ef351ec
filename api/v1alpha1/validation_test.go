package v1alpha1_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"quorate.dev/quorate/api/v1alpha1"
)

func TestAgainstAPIServer(t *testing.T) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Skip("KUBEBUILDER_ASSETS is not set; `make test` sets it")
	}
	server := &envtest.Environment{CRDDirectoryPaths: []string{"../../config/crd"}, ErrorIfCRDPathMissing: true}
	t.Cleanup(func() { must(t, server.Stop()) })
	config, err := server.Start()
	must(t, err)
	scheme := runtime.NewScheme()
	must(t, v1alpha1.AddToScheme(scheme))
	c, err := client.New(config, client.Options{Scheme: scheme, FieldValidation: "Strict"})
	must(t, err)

	for name, test := range map[string]func(*testing.T, client.Client){
		"defaults": testDefaults, "samples": testSamples, "specs": testSpecs, "names": testNames, "updates": testUpdates,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
	t.Run("nesting", func(t *testing.T) { testNesting(t, c) })
	t.Run("saved", func(t *testing.T) { testSavedManifests(t, server) })
}

func testDefaults(t *testing.T, c client.Client) {
	bare := &v1alpha1.RaftCluster{}
	bare.Name, bare.Namespace = "bare", "default"
	must(t, c.Create(t.Context(), bare))
	if want := (v1alpha1.RaftClusterSpec{}).WithDefaults(); !equality.Semantic.DeepEqual(bare.Spec, want) {
		t.Errorf("the server's defaults are %+v, and those of Go %+v", bare.Spec, want)
	}
	if bare.Status.ObservedGeneration != -1 || len(bare.Status.Conditions) != 0 {
		t.Errorf("a status that nobody wrote is %+v, want only observedGeneration -1", bare.Status)
	}
	// A Go client sends back what it decoded, in its own spelling.
	must(t, c.Update(t.Context(), bare))
}

func testSamples(t *testing.T, c client.Client) {
	paths, err := filepath.Glob("../../config/samples/*.yaml")
	must(t, err)
	if len(paths) < 6 {
		t.Fatalf("found %v, want the minimal sample and one for each rule", paths)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		if err := c.Create(t.Context(), parse(t, string(text)), client.DryRunAll); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func testSpecs(t *testing.T, c client.Client) {
	sixteen := "[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]"
	most := "[" + strings.Repeat(sixteen+",", 47) + sixteen + "]"
	for _, test := range []struct{ spec, refusal string }{
		{`replicas: 0`, ""},
		{`replicas: 64, voters: 16`, ""},
		{`replicas: -1`, "replicas must be from 0 to 64"},
		{`replicas: 65`, "replicas must be from 0 to 64"},
		{`replicas: 4294967299`, "replicas"},
		{`voters: 0`, "voters must be from 1 to 16"},
		{`voters: 17`, "voters must be from 1 to 16"},
		{`image: "a b"`, "image must be"},
		{`podTemplate: {spec: {containers: [{name: node}]}}`, ""},
		{`podTemplate: 3`, "podTemplate"},
		{`bootstrap: AwaitRestore`, ""},
		{`bootstrap: Later`, "bootstrap"},
		{`tls: {clientCASecret: apps-ca, serverSecret: demo.tls}`, ""},
		{`tls: {clientCASecret: other/ca}`, "tls.clientCASecret must be"},
		{`tls: {serverSecret: Demo}`, "tls.serverSecret must be"},

		{`request: {id: a, kind: Restart, clusterID: 00000000000000aa}`, ""},
		{`request: {id: a, kind: Recover, clusterID: 00000000000000aa, members: [demo-0, demo-1]}`, ""},
		{`request: {id: a, kind: Restore, successor: 00000000000000bb, members: [demo-0]}`, ""},
		{`request: {id: a, kind: Restart}`, "request.clusterID is missing"},
		{`request: {id: "", kind: Restart, clusterID: 00000000000000aa}`, "request.id"},
		{`request: {id: a, kind: Reboot, clusterID: 00000000000000aa}`, "request.kind"},
		{`request: {id: a, kind: Restart, clusterID: 00000000000000aa, members: [demo]}`, "request.members"},
		{`request: {id: a, kind: Replace, clusterID: 00000000000000aa}`, "request.members is empty"},
		{`request: {id: a, kind: Recover, clusterID: 00000000000000aa, members: []}`, "request.members is empty"},
		{`request: {id: a, kind: TransferLeader, clusterID: 00000000000000aa, members: [demo-0, demo-1]}`, "names several pods"},
		{`request: {id: a, kind: Restore, members: [demo-0]}`, "a Restore needs"},
		{`request: {id: a, kind: Restart, clusterID: 00000000000000aa, successor: 00000000000000bb}`, "only for Recover and Restore"},
		{`request: {id: a, kind: Restore, clusterID: 00000000000000aa, successor: 00000000000000aa, members: [demo-0]}`, "must be a new"},
		{`request: {id: a, kind: Restore, successor: ffffffffffffffff, members: [demo-0]}`, "must be a new"},

		{`storage: {size: 1.5Gi, storageClassName: fast}`, ""},
		{`storage: {size: 2000000000}`, ""},
		{`storage: {size: 1}`, "storage.size must be"},
		{`storage: {size: 500m}`, "storage.size must be"},
		{`storage: {size: -1Gi}`, "storage.size must be"},
		{`storage: {size: "1e1.5"}`, "storage.size must be"},
		{`storage: {size: "1e999999999"}`, "storage.size must be"},
		{`storage: {size: 1GB}`, "storage.size"},
		{`storage: {storageClassName: "No Such"}`, "storage.storageClassName must be"},
		{`kv: {quota: 2Gi, keepHistory: 87600h}`, ""},
		{`kv: {quota: 9999999999999999Pi}`, "kv.quota must be"},
		{`kv: {keepHistory: 7d}`, "kv.keepHistory must be a duration"},
		{`kv: {keepHistory: 9999999999h}`, "kv.keepHistory must be a duration"},
		{`kv: {keepHistory: ""}`, "kv.keepHistory must be a duration"},
		{`catchUp: {snapshotBytesPerSecond: 0}`, "catchUp.snapshotBytesPerSecond must be"},
		{`catchUp: {maxLagEntries: 0}`, "catchUp.maxLagEntries"},
		{`catchUp: {maxLagEntries: 4294967299}`, "catchUp.maxLagEntries"},
		{`timing: {electionTimeout: 1.5s, replaceAfter: 1h30m}`, ""},
		{`timing: {electionTimeout: 1ms}`, "timing.electionTimeout must be a duration from 100ms"},
		{`timing: {electionTimeout: 5}`, "timing.electionTimeout"},
		{`timing: {electionTimeout: 10s}`, "timing.transitionTimeout is shorter"},
		{`timing: {replaceAfter: -5m}`, "timing.replaceAfter must be a duration"},

		{`ports: [{name: a, port: 1}, {name: b, port: 2, targetPort: 3}]`, ""},
		{`ports: [{name: a, port: 1}, {name: b, port: 1}]`, "ports lists a port twice"},
		{`ports: [{name: A, port: 1}]`, "a name in ports"},
		{`tls: {extraNames: [db.example.com, "*.example.com", 10.0.0.1, "::1"]}`, ""},
		{`tls: {extraNames: ["https://db"]}`, "tls.extraNames must be"},

		{`quorum: {}`, ""},
		{`quorum: {threshold: {write: 2}, grid: {columns: 3}}`, "quorum holds more than one rule"},
		{`quorum: {threshold: {write: 4}}`, "quorum.threshold.write is more than"},
		{`replicas: 5, voters: 3, quorum: {threshold: {write: 4}}`, "quorum.threshold.write is more than"},
		{`quorum: {weighted: {weights: {"0": 3}, write: 5}}`, ""},
		{`quorum: {weighted: {weights: {}, write: 2}}`, ""},
		{`quorum: {weighted: {weights: {"0": 3}, write: 6}}`, "quorum.weighted.write is more than"},
		{`quorum: {weighted: {weights: {"3": 2}, write: 2}}`, "names an ordinal that does not vote"},
		{`quorum: {weighted: {weights: {"01": 2}, write: 2}}`, "the keys of quorum.weighted.weights"},
		{`quorum: {weighted: {weights: {"-1": 2}, write: 2}}`, "the keys of quorum.weighted.weights"},
		{`quorum: {weighted: {weights: {"0": 0}, write: 2}}`, "must be from 1 to 1000"},
		{`replicas: 0, quorum: {weighted: {weights: {}, write: 4294967299}}`, "quorum.weighted.write"},
		{`quorum: {hierarchical: {topologyKeys: ["not a key"]}}`, "must be label keys"},
		{`quorum: {grid: {columns: 4}}`, "leaves no full row"},
		{`quorum: {explicit: {read: [[0]], write: [[1]]}}`, "share no member"},
		{`quorum: {explicit: {read: [[0]], write: [[0, 3]]}}`, "names an ordinal past replicas"},
		{`quorum: {explicit: {read: [[]], write: [[0]]}}`, "quorum.explicit.read"},
		{`replicas: 0, quorum: {explicit: {read: [[0]], write: [[0, 3]]}}`, ""},
		{`voters: 1, quorum: {explicit: {read: [[0]], write: [[0]]}}`, "remove voters"},
		{`replicas: 16, quorum: {explicit: {read: ` + most + `, write: ` + most + `}}`, ""},
		{`neverLead: [0, 1, 8]`, ""},
		{`neverLead: [0, 1, 2]`, "neverLead names every replica"},
	} {
		object := manifest(t, "spec", test.spec)
		err := c.Create(t.Context(), object, client.DryRunAll)
		expect(t, test.spec, err, test.refusal)
		if err != nil && strings.Contains(err.Error(), "evaluating rule") {
			t.Errorf("%s: a rule stumbled over the value: %v", test.spec, err)
		}
		if err == nil {
			text, err := object.MarshalJSON()
			must(t, err)
			decoded := &v1alpha1.RaftCluster{}
			must(t, yaml.UnmarshalStrict(text, decoded))
			decoded.ResourceVersion = ""
			expect(t, test.spec+", as Go writes it", c.Create(t.Context(), decoded, client.DryRunAll), "")
		}
	}
}

func testNames(t *testing.T, c client.Client) {
	for name, refusal := range map[string]string{
		strings.Repeat("a", 52): "",
		strings.Repeat("a", 53): "at most 52 characters",
		"1st":                   "start with a letter",
		"a.b":                   "use only a-z",
	} {
		expect(t, name, c.Create(t.Context(), manifest(t, name, ""), client.DryRunAll), refusal)
	}
}

func testUpdates(t *testing.T, c client.Client) {
	object := manifest(t, "updates", `replicas: 4, storage: {size: 2Gi}, quorum: {explicit: {read: [[0]], write: [[0, 3]]}}`)
	must(t, c.Create(t.Context(), object))
	patch := func(spec string) client.Patch {
		return client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`))
	}
	for spec, refusal := range map[string]string{
		`{"storage":{"size":"3Gi"}}`:              "",
		`{"storage":{"size":"2048Mi"}}`:           "",
		`{"storage":{"size":"1Gi"}}`:              "storage.size cannot shrink",
		`{"storage":null}`:                        "storage.size cannot shrink",
		`{"storage":{"storageClassName":"fast"}}`: "storage.storageClassName cannot change",
	} {
		expect(t, spec, c.Patch(t.Context(), object.DeepCopy(), patch(spec), client.DryRunAll), refusal)
	}
	for replicas, refusal := range map[int]string{0: "", 5: "", 3: "names an ordinal past replicas", 65: "from 0 to 64"} {
		scale := &unstructured.Unstructured{}
		scale.SetAPIVersion("autoscaling/v1")
		scale.SetKind("Scale")
		spec := fmt.Sprintf(`{"replicas":%d}`, replicas)
		err := c.SubResource("scale").Patch(t.Context(), object, patch(spec), client.WithSubResourceBody(scale), client.DryRunAll)
		expect(t, "scale "+spec, err, refusal)
	}
}

func manifest(t *testing.T, name, spec string) *unstructured.Unstructured {
	return parse(t, fmt.Sprintf("{apiVersion: quorate.dev/v1alpha1, kind: RaftCluster, metadata: {name: %q}, spec: {%s}}", name, spec))
}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(text), object))
	object.SetNamespace("default")
	return object
}

func expect(t *testing.T, input string, err error, refusal string) {
	t.Helper()
	if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("%.200s: got %v, want %q", input, err, refusal)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
