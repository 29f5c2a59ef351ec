package objects

import (
	"reflect"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"quorate.dev/quorate/api/v1alpha1"
)

func demo() *v1alpha1.RaftCluster {
	return &v1alpha1.RaftCluster{ObjectMeta: metav1.ObjectMeta{
		Name: "demo", Namespace: "ns", UID: "1",
		Labels: map[string]string{"gitops": "x"}, Annotations: map[string]string{"gitops": "x"},
	}}
}

func withPodTemplate(t *testing.T, text string) *v1alpha1.RaftCluster {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	cluster := demo()
	cluster.Spec.PodTemplate = &runtime.RawExtension{Raw: raw}
	return cluster
}

func templateOf(t *testing.T, cluster *v1alpha1.RaftCluster) *corev1.PodTemplateSpec {
	t.Helper()
	template, err := Template(cluster, "quorate:test")
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func TestWhatRestartsMembers(t *testing.T) {
	type spec = v1alpha1.RaftClusterSpec
	for name, test := range map[string]struct {
		spec     spec
		restarts bool
	}{
		"replicas":                          {spec: spec{Replicas: new(int32(9))}},
		"voters":                            {spec: spec{Voters: new(int32(1))}},
		"quorum":                            {spec: spec{Quorum: v1alpha1.Quorum{Hierarchical: &v1alpha1.HierarchicalRule{TopologyKeys: []string{"rack"}}}}},
		"neverLead":                         {spec: spec{NeverLead: []int32{1}}},
		"extraNames":                        {spec: spec{TLS: v1alpha1.TLS{ExtraNames: []string{"db"}}}},
		"ports":                             {spec: spec{Ports: []v1alpha1.Port{{Name: "web", Port: 80}}}},
		"storage, and so the default quota": {spec{Storage: v1alpha1.Storage{Size: resource.MustParse("9Gi")}}, true},
		"tls":                               {spec: spec{TLS: v1alpha1.TLS{ClientCASecret: "ca", ServerSecret: "server"}}},
		"a request":                         {spec: spec{Bootstrap: v1alpha1.AwaitRestore, Request: &v1alpha1.Request{ID: "a"}}},
		"replaceAfter":                      {spec: spec{Timing: v1alpha1.Timing{ReplaceAfter: metav1.Duration{Duration: time.Hour}}}},
		"an empty patch":                    {spec: spec{PodTemplate: &runtime.RawExtension{Raw: []byte("{}")}}},
		"image":                             {spec{Image: "other"}, true},
		"electionTimeout":                   {spec{Timing: v1alpha1.Timing{ElectionTimeout: metav1.Duration{Duration: 2 * time.Second}}}, true},
		"quota":                             {spec{KV: v1alpha1.KV{Quota: new(resource.MustParse("1G"))}}, true},
	} {
		cluster := demo()
		cluster.Spec = test.spec
		if got := TemplateHash(templateOf(t, cluster)) != TemplateHash(templateOf(t, demo())); got != test.restarts {
			t.Errorf("%s: restarts is %t", name, got)
		}
	}
}

func TestMemory(t *testing.T) {
	bigQuota := demo()
	bigQuota.Spec.KV.Quota = new(resource.MustParse("2Gi"))
	node := func(text string) *v1alpha1.RaftCluster {
		return withPodTemplate(t, "spec: {containers: [{name: node, "+text+"}]}")
	}
	for name, test := range map[string]struct {
		cluster              *v1alpha1.RaftCluster
		request, limit, heap string
	}{
		"default":         {demo(), "256Mi", "2Gi", "1717986912"},
		"a larger quota":  {bigQuota, "256Mi", "8288Mi", "6952478304"},
		"a low limit":     {node("resources: {limits: {memory: 100M}}"), "100M", "100M", "80000000"},
		"a high request":  {node("resources: {requests: {memory: 10G}}"), "10G", "10G", "8000000000"},
		"the user's heap": {node("env: [{name: GOMEMLIMIT, value: 1GiB}]"), "256Mi", "2Gi", "1GiB"},
	} {
		got := templateOf(t, test.cluster).Spec.Containers[0]
		request, limit, heap := got.Resources.Requests.Memory().String(), got.Resources.Limits.Memory().String(), find(got.Env, variableName, "GOMEMLIMIT").Value
		if request != test.request || limit != test.limit || heap != test.heap {
			t.Errorf("%s: request %s, limit %s, GOMEMLIMIT %s", name, request, limit, heap)
		}
	}
}

func TestPodTemplateIsMerged(t *testing.T) {
	template := templateOf(t, withPodTemplate(t, `
metadata: {labels: {team: a}}
spec:
  topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]
  volumes: [{name: scratch, emptyDir: {}}]
  containers:
  - {name: sidecar, image: busybox}
  - name: node
    args: [--mine]
    env: [{name: WHO, value: $(QUORATE_NAME)}, {name: QUORATE_DRAIN_DELAY, value: 5s}]
    volumeMounts: [{name: scratch, mountPath: /var/lib/quorate-scratch}]
    readinessProbe: {tcpSocket: {port: 80}}
    livenessProbe: {periodSeconds: 60}
`))
	node, spread := template.Spec.Containers[0], template.Spec.TopologySpreadConstraints
	for what, holds := range map[string]bool{
		"labels are added":             template.Labels["team"] == "a" && template.Labels[v1alpha1.ClusterLabel] == "demo",
		"the node comes first":         node.Name == Container && node.Image == "quorate:test" && len(template.Spec.Containers) == 2,
		"args are the user's":          reflect.DeepEqual(node.Args, []string{"--mine"}),
		"our variables come first":     node.Env[len(node.Env)-3].Name == "WHO",
		"the drain delay can be set":   find(node.Env, variableName, drainDelayVariable).Value == "5s",
		"volumes are added":            len(template.Spec.Volumes) == 2 && len(node.VolumeMounts) == 3,
		"another kind of probe wins":   node.ReadinessProbe.HTTPGet == nil && node.ReadinessProbe.TCPSocket != nil,
		"a probe can be tuned":         node.LivenessProbe.HTTPGet != nil && node.LivenessProbe.PeriodSeconds == 60,
		"spreading can be made a must": len(spread) == 1 && spread[0].WhenUnsatisfiable == corev1.DoNotSchedule && spread[0].LabelSelector != nil,
	} {
		if !holds {
			t.Errorf("not true: %s", what)
		}
	}
}

func TestABadPodTemplateNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{
		`spec: {nodeSelecter: {a: b}}`:                                           "spec.nodeSelecter",
		`spec: {NodeSelector: {a: b}}`:                                           "spec.NodeSelector",
		`spec: {containers: 3}`:                                                  "containers",
		`spec: {$patch: replace}`:                                                "$patch",
		`spec: {containers: [{name: raft, args: [x]}]}`:                          `"raft" has no image`,
		`spec: {containers: [{image: x}]}`:                                       "name",
		`metadata: {labels: {quorate.dev/cluster: other}}`:                       "quorate.dev/cluster",
		`metadata: {labels: {quorate.dev/role: null}}`:                           "quorate.dev/role",
		`metadata: {labels: null}`:                                               "labels",
		`spec: null`:                                                             "container",
		`spec: {volumes: null}`:                                                  "volumes",
		`spec: {volumes: [{name: data, emptyDir: {}}]}`:                          `"data"`,
		`spec: {containers: [{name: node, image: ""}]}`:                          "image",
		`spec: {containers: [{name: node, env: null}]}`:                          "env",
		`spec: {containers: [{name: node, volumeMounts: null}]}`:                 "volumeMounts",
		`spec: {containers: [{name: node, env: [{name: QUORATE_NAME}]}]}`:        "QUORATE_NAME",
		`spec: {containers: [{name: node, resources: {limits: {memory: 1GB}}}]}`: "limits.memory is",
		`spec: {containers: [{name: node, volumeMounts: [{name: x, mountPath: /var/lib//quorate/}]}]}`:  "would hide",
		`spec: {containers: [{name: node, volumeMounts: [{name: x, mountPath: var/lib/quorate/app}]}]}`: "would hide",
	} {
		if _, err := Template(withPodTemplate(t, text), "quorate:test"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that holds %s", text, err, want)
		}
	}
}

func TestOwns(t *testing.T) {
	ours, earlier, neighbour := &corev1.Service{}, &corev1.Service{}, &corev1.Service{}
	Own(demo(), ours)
	Own(&v1alpha1.RaftCluster{ObjectMeta: metav1.ObjectMeta{Name: "demo", UID: "0"}}, earlier)
	Own(&v1alpha1.RaftCluster{ObjectMeta: metav1.ObjectMeta{Name: "demo-peers", UID: "2"}}, neighbour)
	helm := []metav1.OwnerReference{{APIVersion: "other.example/v1", Kind: "RaftCluster", Name: "demo", Controller: new(true)}}
	for name, test := range map[string]struct {
		object metav1.Object
		want   bool
	}{
		"ours":                    {ours, true},
		"ours, without labels":    {&metav1.ObjectMeta{OwnerReferences: ours.OwnerReferences}, true},
		"an orphan":               {&metav1.ObjectMeta{Labels: ours.Labels}, true},
		"an earlier cluster's":    {earlier, true},
		"another cluster's":       {neighbour, false},
		"plain":                   {&metav1.ObjectMeta{}, false},
		"labelled by its user":    {&metav1.ObjectMeta{Labels: Selector(demo())}, false},
		"controlled by a foreign": {&metav1.ObjectMeta{Labels: ours.Labels, OwnerReferences: helm}, false},
	} {
		if got := Owns(demo(), test.object); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	if Own(demo(), earlier); !reflect.DeepEqual(earlier.OwnerReferences, ours.OwnerReferences) {
		t.Errorf("after adoption, the owners are %v", earlier.OwnerReferences)
	}
}

func TestWhatOutlivesTheCluster(t *testing.T) {
	ca := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "demo-client-ca"}}
	SetSecret(demo(), ca, nil)
	claim := NewStatefulSet(demo(), templateOf(t, demo()), 3).Spec.VolumeClaimTemplates[0]
	for _, object := range []metav1.ObjectMeta{ca.ObjectMeta, claim.ObjectMeta} {
		if object.OwnerReferences != nil || object.Annotations != nil || !reflect.DeepEqual(object.Labels, labels(demo())) {
			t.Errorf("%s could be collected or pruned: %+v", object.Name, object)
		}
	}
}

func TestOrdinal(t *testing.T) {
	for name, want := range map[string]bool{
		"data-demo-0": true, "data-demo-63": true, "data-demo-64": false, "data-demo-01": false, "data-demo-+1": false,
		"data-demo--1": false, "data-demo-1-2": false, "demo-1": false, "data-demo-": false, "": false,
	} {
		if _, got := Ordinal(demo(), name, ClaimName); got != want {
			t.Errorf("%q: got %t", name, got)
		}
	}
}

func TestOutdated(t *testing.T) {
	set := NewStatefulSet(demo(), templateOf(t, demo()), 3)
	set.Generation, set.Status = 2, appsv1.StatefulSetStatus{ObservedGeneration: 2, UpdateRevision: "a"}
	pod := &corev1.Pod{ObjectMeta: *set.Spec.Template.ObjectMeta.DeepCopy()}
	pod.Labels[appsv1.ControllerRevisionHashLabelKey] = "a"
	if Outdated(set, pod) {
		t.Error("a current pod is outdated")
	}

	restarted := set.DeepCopy()
	restarted.Spec.Template.Annotations[restartAnnotation], restarted.Status.UpdateRevision = "now", "b"
	SetStatefulSet(demo(), restarted, templateOf(t, demo()))
	if restarted.Spec.Template.Annotations[restartAnnotation] != "now" || !Outdated(restarted, pod) {
		t.Error("kubectl rollout restart has no effect")
	}

	set.Generation++
	SetStatefulSet(demo(), set, templateOf(t, withPodTemplate(t, "metadata: {labels: {a: b}}")))
	if !Outdated(set, pod) {
		t.Error("a pod is current until Kubernetes has seen the new template")
	}
}

func TestF4ADemotionChangesTheBudgetsSpec(t *testing.T) {
	var four, three policyv1.PodDisruptionBudget
	SetBudget(demo(), &four, 2, []string{"demo-0", "demo-1", "demo-2", "demo-3"})
	SetBudget(demo(), &three, 2, []string{"demo-0", "demo-1", "demo-2"})
	if reflect.DeepEqual(four.Spec, three.Spec) {
		t.Error("Kubernetes would go on counting the demoted pod")
	}
}
