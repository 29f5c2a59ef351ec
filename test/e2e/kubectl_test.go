//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"quorate.dev/quorate/test/e2e/lab"
)

func TestInvalidSpecsAreRefusedAtApply(t *testing.T) {
	t.Parallel()
	l := lab.New(t, "invalid")
	for _, test := range []struct{ name, spec, field, fix string }{
		{"demo", "{replicas: 65}", "spec.replicas", "from 0 to 64"},
		{"demo", "{voters: 17}", "spec.voters", "from 1 to 16"},
		{"demo", "{storage: {size: 1GB}}", "spec.storage.size", "such as 1Gi"},
		{"demo", "{timing: {electionTimeout: 10s}}", "timing.transitionTimeout", "raise it"},
		{"demo", "{quorum: {threshold: {write: 4}}}", "quorum.threshold.write", "lower it"},
		{"demo", "{tls: {extraNames: ['https://db']}}", "spec.tls.extraNames", "without scheme or port"},
		{"demo", "{replica: 5}", "spec.replica", "unknown field"},
		{"3nodes", "{}", "metadata.name", "start with a letter"},
	} {
		output, err := l.TryKubectl(lab.Manifest(test.name, test.spec), "apply", "--filename=-")
		if err == nil || !strings.Contains(output, test.field) || !strings.Contains(output, test.fix) {
			t.Errorf("%s: got %q, want a refusal with %q and %q", test.spec, output, test.field, test.fix)
		}
	}
	equal(t, "RaftClusters", l.Kubectl("get", "raft", "--output=name"), "")
}

func TestKubectlGetAndWait(t *testing.T) {
	t.Parallel()
	cluster := lab.New(t, "kubectl").Apply("demo", "{}")
	wait := func(timeout string) (string, error) {
		return cluster.TryKubectl("", "wait", "raft/demo", "--for=condition=Ready", "--timeout="+timeout)
	}
	wantRow := func(replicas, voters, learners, ready string) {
		t.Helper()
		cells := strings.Fields(cluster.Kubectl("get", "raft"))
		equal(t, "kubectl get raft, but for the age", cells[:len(cells)-1], []string{
			"NAME", "REPLICAS", "VOTERS", "LEARNERS", "LEADER", "READY", "AGE",
			"demo", replicas, voters, learners, cluster.Status().Leader, ready,
		})
	}
	_, err := wait("2m")
	cluster.Must(err)
	wantRow("3", "3", "0", "True")

	if output, err := cluster.TryKubectl("", "scale", "raft/demo", "--replicas=65"); err == nil || !strings.Contains(output, "from 0 to 64") {
		t.Errorf("scaling to 65: %s", output)
	}

	release := cluster.KeepPending("demo-3")
	cluster.Scale(4)
	if output, _ := wait("2s"); !strings.Contains(output, "timed out") {
		t.Errorf("with a pod missing: %s", output)
	}
	wantRow("4", "3", "0", "False")
	release()
	_, err = wait("2m")
	cluster.Must(err)
	wantRow("4", "3", "1", "True")
}
