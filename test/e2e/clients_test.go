//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/test/e2e/history"
	"quorate.dev/quorate/test/e2e/lab"
	"quorate.dev/quorate/test/e2e/visitor/report"
)

// checkout is the top of the repository, from where the tests run.
const checkout = "../.."

func TestWatchesAndTheMemberListThroughAScaling(t *testing.T) {
	t.Parallel()
	cluster, writer := start(t, "watch", "{}")
	visitor := cluster.StartVisitor()
	visitor.Do(report.Watch)
	visitMembers(cluster, visitor)

	cluster.Scale(5)
	grown := cluster.AwaitReady(5, 0)
	visitMembers(cluster, visitor)
	leaving := map[uint64]bool{idOf(cluster, lab.MemberOf(grown, "demo-3")): true, idOf(cluster, lab.MemberOf(grown, "demo-4")): true}
	cluster.Await("a watch on each member that will leave", func() error {
		watches := visitor.Do(report.Watch).Watches
		delete(leaving, watches[len(watches)-1].Member)
		return lab.Expect(len(leaving) == 0, "there is none on %v", leaving)
	})
	wantChartMetrics(t, cluster)

	cluster.Scale(3)
	cluster.AwaitReady(3, 0)
	cluster.AwaitGone(3, 4)
	visitMembers(cluster, visitor)
	writer.FinishWithoutFailure()

	calls, err := writer.History()
	cluster.Must(err)
	written := map[string]bool{}
	for _, call := range calls {
		if call.Kind == history.Put || call.Kind == history.Swap && call.Found == call.Expect {
			written[call.Value] = true
		}
	}
	var watches []report.Stream
	cluster.Await("the last events", func() error {
		watches = visitor.Do(report.Nothing).Watches
		behind := slices.IndexFunc(watches, func(s report.Stream) bool { return len(s.Events) < len(written) })
		return lab.Expect(behind < 0, "watch %d has fewer than %d", behind, len(written))
	})
	for _, watch := range watches {
		unseen := maps.Clone(written)
		for i, event := range watch.Events {
			// An empty store is at revision 1, and no two writes have the same value.
			cluster.Must(lab.Expect(event.Revision == int64(i+2) && unseen[event.Value], "event %d is %+v", i, event))
			delete(unseen, event.Value)
		}
	}
	t.Logf("each of %d watches had all %d events, once and in order", len(watches), len(written))
}

// visitMembers requires the list to give each member a URL that leads to it, and then the Service's.
func visitMembers(cluster *lab.Cluster, visitor *lab.Visitor) {
	cluster.T.Helper()
	// DNS may remember for a while that a new member's name was missing.
	cluster.Await("the member list's URLs to work", func() error {
		seen, err := visitor.Try(report.VisitMembers)
		if err != nil {
			return err
		}
		members := cluster.Status().Members
		for _, member := range members {
			id := idOf(cluster, member)
			visits := slices.DeleteFunc(slices.Clone(seen.Visits), func(v report.Visit) bool { return v.Listed != id })
			service := fmt.Sprintf("https://%s.%s.svc:2379", cluster.Name, cluster.Namespace)
			if len(visits) != 2 || visits[0].Answered != id || !strings.Contains(visits[0].URL, member.Name) || visits[1].URL != service {
				return fmt.Errorf("%s, which is %d, has %+v", member.Name, id, visits)
			}
		}
		return lab.Expect(len(seen.Visits) == 2*len(members), "%d members have %+v", len(members), seen.Visits)
	})
}

func idOf(cluster *lab.Cluster, member v1alpha1.Member) uint64 {
	cluster.T.Helper()
	var id membership.ID
	cluster.Must(id.UnmarshalText([]byte(member.ID)))
	return uint64(id)
}

func TestExampleCounter(t *testing.T) {
	t.Parallel()
	// Each addition took effect once, and none was lost.
	for i, count := range scaleExample(t, "counter", report.Count) {
		if count != int64(i+1) {
			t.Fatalf("in order, answer %d is %d", i+1, count)
		}
	}
}

func TestExampleHashicorp(t *testing.T) {
	t.Parallel()
	indexes := scaleExample(t, "hashicorp", report.Store)
	equal(t, "puts with a log index of their own", len(slices.Compact(slices.Clone(indexes))), len(indexes))
}

// scaleExample builds and runs an example as examples/README.md says, and takes it from 3 to 5 and back under
// writes, with the leader leaving. It gives the answers to those, sorted.
func scaleExample(t *testing.T, name string, writes report.Task) []int64 {
	t.Helper()
	if os.Getenv("QUORATE_BACKEND") == "existing" {
		t.Skip("needs a local cluster, to load the example's image")
	}
	l, program := lab.New(t, name), filepath.Join(t.TempDir(), name)
	l.Run("env", "CGO_ENABLED=0", "GOOS=linux", "go", "-C", checkout, "build", "-o", program, "./examples/"+name)
	l.Run("go", "-C", checkout+"/hack", "run", "./cmd/image", "-tag", "quorate-"+name+":dev", "-out", program+".tar", program)
	l.Run(os.Getenv("QUORATE_CLUSTER"), "load", program+".tar")
	cluster := l.Track(name)
	l.Kubectl("apply", "--filename", filepath.Join(checkout, "examples", name, "raftcluster.yaml"))
	cluster.AwaitReady(3, 0)

	visitor := cluster.StartVisitor()
	awaitWrites := func() {
		t.Helper()
		enough := len(visitor.Do(report.Nothing).Answers) + 100
		l.Await("writes", func() error {
			answered := len(visitor.Do(report.Nothing).Answers)
			return lab.Expect(answered >= enough, "%d of %d", answered, enough)
		})
	}
	visitor.Do(writes)
	awaitWrites()
	cluster.Scale(5)
	cluster.AwaitReady(5, 0)
	cluster.MoveLeader(cluster.Pod(4))
	awaitWrites()
	cluster.Scale(3)
	wantTransitions(t, cluster.AwaitReady(3, 0), "Joint 3 to 5 Committed", "Joint 5 to 3 Committed")
	cluster.AwaitGone(3, 4)
	awaitWrites()
	answers := visitor.Do(report.Stop).Answers
	t.Logf("%d writes answered, and none failed", len(answers))
	return slices.Sorted(slices.Values(answers))
}
