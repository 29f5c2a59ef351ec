//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/test/e2e/history"
	"quorate.dev/quorate/test/e2e/lab"
)

var benchRounds = flag.Int("rounds", 3, "how often a benchmark measures each thing")

// benchRate puts a write at least every 4 ms, which is then the least gap that can be seen.
const benchRate = "--rate=500"

// BenchmarkScaling times a RaftCluster beside a bare StatefulSet, and shows what a writer sees of a leader that
// leaves. Run it with -benchtime 1x, and with nothing else on the cluster.
func BenchmarkScaling(b *testing.B) {
	if *benchRounds < 1 {
		b.Fatal("-rounds must be 1 or more")
	}
	l := lab.New(b, "bench")
	seen, results := watchAll(l), &figures{of: map[string]*[2][]float64{}}
	for round := range *benchRounds {
		ours := &raftSide{seen: seen, Cluster: l.Track(fmt.Sprint("raft", round))}
		bare := &bareSide{seen: seen, Lab: l, name: fmt.Sprint("bare", round)}
		both := func(work string, replicas int) {
			for turn := range 2 {
				// Each goes first in turn, since the second has the other's new pods beside it.
				which := (turn + round) % 2
				results.add(work, which, timeGrowth([]side{ours, bare}[which], replicas).Seconds())
			}
		}
		both("Create, to three voters, s", 3)
		both("3 → 5, to five voters, s", 5)

		resize(l, bare.object(), 3)
		writer := ours.StartWriter(benchRate)
		bare.dropClaims(3, 4)
		measureGaps(ours, bare, writer, results)
		measurePlugin(ours.Cluster, filepath.Join(b.TempDir(), "backup"), results)
		ours.AwaitGone(3, 4)

		both("3 → 9, to seven voters and two caught-up learners, s", 9)
		empty(l, ours.object(), bare.object())
	}
	fmt.Printf("\nMedian (range) of %d rounds:\n\n%s\n", *benchRounds, results)
	b.ReportMetric(0, "ns/op")
}

// BenchmarkRepair times the operator's answer to a lost disk and to a silent leader, while a pod writes.
func BenchmarkRepair(b *testing.B) {
	l, results := lab.New(b, "bench"), &figures{of: map[string]*[2][]float64{}}
	cluster := l.Apply("demo", "{}")
	cluster.AwaitReady(3, 0)
	writer := cluster.StartWriter()
	for range *benchRounds {
		results.add("A wiped voter, from the start of its new process to its vote, s", 0, wipe(cluster).Seconds())
	}
	cluster.Scale(4)
	for range *benchRounds {
		took, thaw := silence(cluster, cluster.AwaitReady(3, 1).Leader)
		results.add("A silent leader, until the standby votes in its place, s", 0, took.Seconds())
		thaw()
		writer.AwaitWrites()
	}
	writer.Finish()
	fmt.Printf("\nMedian (range) of %d rounds:\n\n%s\n", *benchRounds, results)
	b.ReportMetric(0, "ns/op")
}

// side is one of the two things compared.
type side interface {
	// grow creates it if replicas is 3, and else scales it. It returns once that is done.
	grow(replicas int)
	// settle waits for whatever follows.
	settle()
}

func timeGrowth(s side, replicas int) time.Duration {
	// The scheduler and the kubelets each look once a second. Without this, every start would meet the same phase.
	time.Sleep(rand.N(time.Second))
	began := time.Now()
	s.grow(replicas)
	took := time.Since(began)
	s.settle()
	return took
}

// resize goes straight to the API server: the start of kubectl would add the same to both sides, and shrink the ratio.
func resize(l *lab.Lab, object client.Object, replicas int) {
	l.Must(l.API.Patch(l.T.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))))
}

// measureGaps takes a cluster of five to three, with its leader among those that leave, and then restarts the leader.
func measureGaps(ours *raftSide, bare *bareSide, writer *lab.Writer, results *figures) {
	type period struct {
		work     string
		from, to time.Duration
	}
	var periods []period
	now := func() time.Duration {
		calls, err := writer.History()
		ours.Must(err)
		return calls[len(calls)-1].End
	}
	during := func(work string, do func()) {
		writer.Spread()
		from := now()
		do()
		writer.AwaitWrites()
		periods = append(periods, period{work, from, now()})
	}

	ours.MoveLeader(ours.Pod(4))
	during("nothing happens for 1 s", func() { time.Sleep(time.Second) })
	during("a bare pod beside it is restarted", func() { restart(ours.seen, bare.Lab, bare.pod(0)) })
	during("the leader is scaled away", func() {
		if leader := ours.Status().Leader; leader != ours.Pod(4) {
			ours.T.Fatalf("%s leads, and it is not leaving", leader)
		}
		ours.ask(3)
		ours.settle()
	})
	during("the leader is restarted", func() {
		restart(ours.seen, ours.Lab, ours.Status().Leader)
		ours.settle()
	})

	// Only now has every call ended, also one that hung.
	writer.Finish()
	calls, err := writer.History()
	ours.Must(err)
	for _, p := range periods {
		summary := slices.DeleteFunc(slices.Clone(calls), func(call history.Call) bool { return call.End < p.from || call.Start > p.to }).Summarize()
		results.add("Longest write gap when "+p.work+", ms", 0, summary.LongestGap.Seconds()*1000)
		results.add("Failed writes when "+p.work, 0, float64(summary.FailedWrites))
	}
}

func restart(seen *watched, l *lab.Lab, name string) {
	var old corev1.Pod
	l.Must(l.API.Get(l.T.Context(), client.ObjectKey{Name: name}, &old))
	l.Must(l.API.Delete(l.T.Context(), &old))
	seen.await("the pod to be ready again", func() bool {
		pod := seen.pods[name]
		return pod.UID != old.UID && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Ready })
	})
}

func measurePlugin(cluster *lab.Cluster, file string, results *figures) {
	timed := func(work string, do func()) {
		began := time.Now()
		do()
		results.add(work+", s", 0, time.Since(began).Seconds())
	}
	timed("kubectl get raft", func() { cluster.Kubectl("get", "raft") })
	for _, command := range [][]string{{"status"}, {"plan", "--replicas=5"}, {"backup", file}, {"transfer-leader"}} {
		timed("kubectl raft "+command[0], func() {
			_, err := cluster.TryRaft(command[0], command[1:]...)
			cluster.Must(err)
		})
	}
}

// empty deletes the owners, and then every pod and claim, so that the next round has the machine to itself.
func empty(l *lab.Lab, owners ...client.Object) {
	ctx := l.T.Context()
	for _, owner := range owners {
		l.Must(l.API.Delete(ctx, owner))
	}
	l.Await("the namespace to be empty", func() error {
		var (
			sets   appsv1.StatefulSetList
			pods   corev1.PodList
			claims corev1.PersistentVolumeClaimList
		)
		l.Must(l.API.List(ctx, &sets))
		if len(sets.Items) == 0 {
			l.Must(l.API.DeleteAllOf(ctx, &corev1.Pod{}))
			l.Must(l.API.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}))
		}
		l.Must(l.API.List(ctx, &pods))
		l.Must(l.API.List(ctx, &claims))
		return lab.Expect(len(sets.Items)+len(pods.Items)+len(claims.Items) == 0, "%d pods and %d claims are left", len(pods.Items), len(claims.Items))
	})
}

// figures holds, for each kind of work, the results of Quorate and of the bare pods.
type figures struct {
	order []string
	of    map[string]*[2][]float64
}

func (f *figures) add(work string, column int, value float64) {
	if f.of[work] == nil {
		f.order, f.of[work] = append(f.order, work), &[2][]float64{}
	}
	f.of[work][column] = append(f.of[work][column], value)
}

func (f *figures) String() string {
	var table strings.Builder
	table.WriteString("| Work | Quorate | Bare pods, to Running | Ratio |\n|---|---|---|---|\n")
	for _, work := range f.order {
		var cells [3]string
		var medians [2]float64
		for column, values := range f.of[work] {
			if n := len(values); n > 0 {
				slices.Sort(values)
				medians[column] = (values[(n-1)/2] + values[n/2]) / 2
				cells[column] = fmt.Sprintf("%.4g (%.4g–%.4g)", medians[column], values[0], values[n-1])
			}
		}
		if medians[1] > 0 {
			cells[2] = fmt.Sprintf("×%.2f", medians[0]/medians[1])
		}
		fmt.Fprintf(&table, "| %s | %s |\n", work, strings.Join(cells[:], " | "))
	}
	return table.String()
}
