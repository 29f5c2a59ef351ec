package plugin

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	encoding "golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	const (
		plain = "apiVersion: quorate.dev/v1alpha1\nkind: RaftCluster\nmetadata:\n  name: demo\nspec:\n  quorum: {weighted: {weights: {0: 2, \"1\": 3}}}\n"
		spec  = `{"quorum":{"weighted":{"weights":{"0":2,"1":3}}}}`
		asOne = `{"apiVersion":"quorate.dev/v1alpha1","kind":"RaftCluster","metadata":{"name":"demo"},"spec":` + spec + "}"
	)
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	utf16 := func(order encoding.Endianness, text string) string {
		encoded, err := encoding.UTF16(order, encoding.UseBOM).NewEncoder().String(crlf(text))
		must(t, err)
		return encoded
	}
	other := strings.Replace(plain, "demo", "other", 1)
	several := "---\n# only a comment\n---\napiVersion: v1\nkind: Namespace\n---\n" + other + "---\n" + plain + "---\n"
	for name, c := range map[string]struct{ text, name, problem string }{
		"plain":             {text: plain},
		"CRLF and a BOM":    {text: "\ufeff" + crlf(several), name: "demo"},
		"UTF-16":            {text: utf16(encoding.LittleEndian, several), name: "demo"},
		"big-endian JSON":   {text: utf16(encoding.BigEndian, asOne)},
		"a List":            {text: `{"kind":"List","items":[` + asOne + `]}`},
		"which one":         {text: several, problem: "name one: other, demo"},
		"another":           {text: other, name: "demo", problem: `named "demo", only other`},
		"twice":             {text: plain + "---\n" + plain, name: "demo", problem: "more than once"},
		"empty":             {problem: "no object of kind RaftCluster"},
		"a tab":             {text: plain + "---\nspec:\n\treplicas: 3\n", problem: "line 2"},
		"another API":       {text: strings.Replace(plain, "v1alpha1", "v9", 1), problem: `apiVersion "quorate.dev/v9"`},
		"no name":           {text: strings.Replace(plain, "name:", "title:", 1), problem: "no metadata.name"},
		"not a YAML object": {text: "- 1\n", problem: "document 1"},
	} {
		t.Run(name, func(t *testing.T) {
			manifest, err := findCluster(strings.NewReader(c.text), c.name)
			if c.problem != "" {
				if err == nil || !strings.Contains(err.Error(), c.problem) {
					t.Fatalf("got %v, want %q", err, c.problem)
				}
				return
			}
			must(t, err)
			if got, _ := json.Marshal(manifest.Object["spec"]); manifest.GetName() != "demo" || string(got) != spec {
				t.Errorf("got %v", manifest.Object)
			}
		})
	}
}

func TestTextFromTheClusterIsInert(t *testing.T) {
	const text = "\x1b[2J\r\n\t\u009b\u202e\x7f\U000e0001 100%s é"
	s := newScene(3, 3).crashing(1)
	s.seen.Pods[1].Problem, s.seen.Pods[0].Node.Build, s.seen.Pods[2].Topology[plan.ZoneKey] = text, text, text
	r := s.reported().report()
	r.Notes = []string{text}
	asJSON, err := inertJSON(r)
	must(t, err)
	for _, output := range []string{r.page(noon, nil).String(), news(nil, r.lines(nil), noon).String(), string(asJSON)} {
		if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || !strings.Contains(output, "100%s é") {
			t.Errorf("the text is not shown, or not inert: %q", output)
		}
	}
	var back report
	if must(t, json.Unmarshal(asJSON, &back)); back.Members[0].Version != text {
		t.Errorf("JSON changed the text to %q", back.Members[0].Version)
	}
}

func TestARedrawNeverScrolls(t *testing.T) {
	got := redraw("one\nthis wraps once\nthree\nfour\n", 10, 5)
	if want := "\x1b[Hone\x1b[K\nthis wraps once\x1b[K\nthree\x1b[K\n\x1b[J"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestPodNames(t *testing.T) {
	cluster := newScene(3, 3).cluster
	if names, err := podNames(cluster, []string{"2", "pod/demo-0", "demo-2"}); err != nil || list(names) != "demo-2, demo-0" {
		t.Errorf("got %v, %v", names, err)
	}
	for _, word := range []string{"3", "demo-01", "other-0", "-1", "demo--1", "", "demo"} {
		if names, err := podNames(cluster, []string{word}); err == nil {
			t.Errorf("%q was taken for %v", word, names)
		}
	}
}

func TestOnlyAStalledSuccessionIsReplaced(t *testing.T) {
	for _, c := range []struct {
		successor string
		stalled   metav1.ConditionStatus
		kind      v1alpha1.RequestKind
		allowed   bool
	}{
		{"c2", metav1.ConditionTrue, v1alpha1.RequestRecover, true},
		{"c2", metav1.ConditionTrue, v1alpha1.RequestRestore, true},
		{"c2", metav1.ConditionTrue, v1alpha1.RequestRestart, false},
		{"c2", metav1.ConditionFalse, v1alpha1.RequestRecover, false},
		{"", metav1.ConditionTrue, v1alpha1.RequestRecover, false},
	} {
		cluster := newScene(3, 3).cluster
		cluster.Status.Request = &v1alpha1.RequestStatus{Phase: v1alpha1.RequestRunning, Successor: c.successor}
		cluster.Status.Conditions = []metav1.Condition{{Type: v1alpha1.Stalled, Status: c.stalled}}
		if err := mayRequest(cluster, c.kind); (err == nil) != c.allowed {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestARestoreMayFollowASuccessionThatHasChosen(t *testing.T) {
	cluster := newScene(3, 3).cluster
	cluster.Status.Request = &v1alpha1.RequestStatus{Phase: v1alpha1.RequestRunning, Successor: "c2", Chosen: &v1alpha1.Founder{}}
	if restore, recovery := mayRequest(cluster, v1alpha1.RequestRestore), mayRequest(cluster, v1alpha1.RequestRecover); restore != nil || recovery == nil {
		t.Errorf("a restore: %v; a recovery: %v", restore, recovery)
	}
}

func TestCommandLinesThatNeedNoCluster(t *testing.T) {
	for line, c := range map[string]struct {
		code int
		says string
	}{
		"version":                       {0, "kubectl raft "},
		"completion bash":               {0, "__complete"},
		"status":                        {1, "usage: kubectl raft status NAME"},
		"status demo -o wide":           {1, "only format is json"},
		"status demo --kubeconfig=none": {1, "none"},
		"statsu":                        {1, "Did you mean"},
	} {
		var output strings.Builder
		if code := Run(t.Context(), strings.Fields(line), Options{Out: &output, Err: &output}); code != c.code || !strings.Contains(output.String(), c.says) {
			t.Errorf("%s: exit code %d, and:\n%s", line, code, &output)
		}
	}
}

func TestWhichHostsAreOpen(t *testing.T) {
	host := func(name string, spec corev1.NodeSpec) corev1.Node {
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{plan.ZoneKey: "a", "other": "b"}}, Spec: spec}
	}
	tainted := func(key string, effect corev1.TaintEffect) corev1.NodeSpec {
		return corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Effect: effect}}}
	}
	got := openHosts([]corev1.Node{
		host("cordoned", corev1.NodeSpec{Unschedulable: true}),
		host("down", tainted(corev1.TaintNodeNotReady, corev1.TaintEffectNoSchedule)),
		host("ours", tainted("db", corev1.TaintEffectNoSchedule)),
		host("spot", tainted("spot", corev1.TaintEffectPreferNoSchedule)),
	}, &v1alpha1.RaftClusterSpec{}, &corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "db"}}})
	want := []map[string]string{{plan.HostKey: "ours", plan.ZoneKey: "a"}, {plan.HostKey: "spot", plan.ZoneKey: "a"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheBarMovesDuringASnapshotAndNeverFallsBack(t *testing.T) {
	var progress catchUp
	for _, snapshotPercent := range []uint32{40, 0} {
		m := memberReport{Lag: new(uint64(500)), CatchingUp: true, SnapshotPercent: snapshotPercent}
		if progress = progress.update(&report{Members: []memberReport{m}}); progress.bar(m) != "[########------------] 40% " {
			t.Errorf("at %d%% of a snapshot: got %q", snapshotPercent, progress.bar(m))
		}
	}
}
