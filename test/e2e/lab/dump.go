package lab

import (
	"context"
	"slices"
	"strings"
)

// dump shows what is needed to understand a failure.
func (l *Lab) dump(ctx context.Context) {
	kubectl := func(namespace string, args ...string) string {
		output, err := run(ctx, "", "kubectl", append([]string{"--namespace", namespace, "--request-timeout=10s"}, args...)...)
		if err != nil {
			return err.Error()
		}
		return output
	}
	l.T.Logf("RaftClusters:\n%s", kubectl(l.Namespace, "get", "raft", "--output=yaml"))
	l.T.Logf("Objects:\n%s", kubectl(l.Namespace, "get", "statefulsets,pods,persistentvolumeclaims", "--output=wide"))
	l.T.Logf("Events:\n%s", kubectl(l.Namespace, "events"))
	for pod := range strings.FieldsSeq(kubectl(l.Namespace, "get", "pods", "--output=name")) {
		l.T.Logf("Log of %s:\n%s", pod, kubectl(l.Namespace, "logs", pod, "--all-containers", "--tail=60"))
	}
	lines := slices.Collect(strings.Lines(kubectl(operatorNamespace, "logs", "--selector", operatorSelector, "--tail=-1")))
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, `"namespace":`) && !strings.Contains(line, l.Namespace)
	})
	l.T.Logf("Log of the operator, without other namespaces:\n%s", strings.Join(lines[max(len(lines)-100, 0):], ""))
}
