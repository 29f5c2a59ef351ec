//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/test/e2e/lab"
	"quorate.dev/quorate/test/e2e/visitor/report"
)

const clusterChart = checkout + "/charts/raftcluster"

// kubectl scale writes to the same subresource as an autoscaler, and can jump at the worst moments.
func TestAnAutoscalerThatJumpsGetsOneTransitionAtATime(t *testing.T) {
	t.Parallel()
	cluster := lab.New(t, "jumps").InstallCluster("demo", clusterChart)
	writer := cluster.StartWriter()
	writer.Spread()
	jump := func(replicas int, until string, met func(v1alpha1.RaftClusterStatus) bool) {
		t.Helper()
		cluster.Scale(replicas)
		cluster.AwaitStatus(until, func(c *v1alpha1.RaftCluster) error { return lab.Expect(met(c.Status), "%+v", c.Status.Members) })
	}
	began := time.Now()
	jump(9, "the first new member", func(s v1alpha1.RaftClusterStatus) bool { return len(s.Members) > 3 })
	jump(4, "the operator to hear", func(v1alpha1.RaftClusterStatus) bool { return true })
	cluster.Scale(7)
	t.Logf("3, 9, 4 and 7 were asked for within %v", time.Since(began).Round(time.Millisecond))
	grown := cluster.AwaitReady(7, 0)

	// Again from there, turning round as soon as the voters have begun to change.
	writer.Spread()
	jump(4, "a transition", func(s v1alpha1.RaftClusterStatus) bool { return len(s.Transitions) > len(grown.Transitions) })
	cluster.Scale(7)
	last := cluster.AwaitReady(7, 0)
	cluster.AwaitGone(7, 8)

	for _, version := range cluster.Versions() {
		transitions := version.Status.Transitions
		for i := 1; i < len(transitions); i++ {
			equal(t, "the outcome of a transition that has a successor", transitions[i-1].Outcome, "Committed")
			equal(t, "the voters from which a transition began", transitions[i].From, transitions[i-1].To)
		}
	}
	for _, transition := range last.Transitions {
		t.Logf("%s, %d to %d voters: %s in %s", transition.Kind, len(transition.From), len(transition.To), transition.Outcome, transition.Duration)
	}
	writer.FinishWithoutFailure()
}

func TestLongF17ReadsMakeARealAutoscalerScale(t *testing.T) {
	needLong(t)
	if os.Getenv("QUORATE_BACKEND") == "existing" {
		t.Skip("needs a local cluster, to add metrics-server")
	}
	l := lab.New(t, "autoscale")
	l.Run(os.Getenv("QUORATE_CLUSTER"), "metrics")
	// The request and the target are the defaults. Only the five minutes' wait before scaling down is not.
	values := "--set=autoscaling.enabled=true,autoscaling.maxReplicas=5,autoscaling.behavior.scaleDown.stabilizationWindowSeconds=30"
	cluster := l.InstallCluster("demo", clusterChart, values)
	writer, visitor := cluster.StartWriter("--rate=10"), cluster.StartVisitor()
	// measured waits until the autoscaler sees the members use at least, or under, its target of 70%.
	measured := func(busy bool) {
		t.Helper()
		var percent int32
		l.Await("the autoscaler's measure", func() error {
			var autoscaler autoscalingv2.HorizontalPodAutoscaler
			l.Must(l.Get("demo", &autoscaler))
			metrics := autoscaler.Status.CurrentMetrics
			if len(metrics) == 0 || metrics[0].ContainerResource == nil {
				return fmt.Errorf("there is none: %+v", autoscaler.Status.Conditions)
			}
			percent = *metrics[0].ContainerResource.Current.AverageUtilization
			return lab.Expect(percent >= 70 == busy, "it is %d%%", percent)
		})
		t.Logf("the members use %d%% of their request", percent)
	}
	measured(false)
	cluster.AwaitReady(3, 0)

	began := time.Now()
	visitor.Do(report.Read)
	measured(true)
	cluster.AwaitStatus("five voters", sized(5, 0))
	grown := cluster.AwaitReady(5, 0)
	t.Logf("five were Ready %v after the load began", time.Since(began).Round(time.Second))

	var before v1alpha1.RaftCluster
	l.Must(l.Get("demo", &before))
	l.Run("helm", "upgrade", "demo", clusterChart, "--namespace", l.Namespace, "--wait", values)
	l.Run("helm", "upgrade", "demo", clusterChart, "--namespace", l.Namespace, "--wait", values, "--set=spec.neverLead={8}")
	l.Run("helm", "upgrade", "demo", clusterChart, "--namespace", l.Namespace, "--wait", values)
	for _, flags := range [][]string{{"--server-side"}, {"--server-side", "--force-conflicts", "--field-manager=gitops"}, {}} {
		_, err := l.TryKubectl(lab.Manifest("demo", "{}"), append([]string{"apply", "--filename=-"}, flags...)...)
		l.Must(err)
	}

	var reads map[uint64]int
	l.Await("every member to serve the readers", func() error {
		reads = visitor.Do(report.Nothing).Reads
		for _, member := range grown.Members {
			if served := reads[idOf(cluster, member)]; served < 1000 {
				return fmt.Errorf("%s has served %d", member.Name, served)
			}
		}
		return nil
	})
	t.Logf("after %v, the reads of each member were %v", time.Since(began).Round(time.Second), reads)
	for _, version := range cluster.Versions() {
		if version.Generation >= before.Generation {
			equal(t, "replicas in version "+version.ResourceVersion, *version.Spec.Replicas, 5)
		}
	}

	began = time.Now()
	visitor.Do(report.Stop)
	measured(false)
	cluster.AwaitStatus("three members", sized(3, 0))
	cluster.AwaitReady(3, 0)
	t.Logf("three were Ready %v after the load ended", time.Since(began).Round(time.Second))
	cluster.AwaitGone(3, 4)
	writer.FinishWithoutFailure()
}
