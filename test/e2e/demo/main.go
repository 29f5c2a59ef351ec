// Command demo scales a RaftCluster from 3 to 5 and back while a pod writes, and shows each step as it happens.
// `make demo` runs it.
package main

import (
	"fmt"
	"strings"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/test/e2e/lab"
)

func main() { perform(play) }

func play(show *show) {
	l := lab.New(show, "demo")
	screen := newScreen(l)

	screen.scene("A RaftCluster with an empty spec has three voters.", "kubectl apply -f demo.yaml")
	cluster := l.Apply("demo", "{}")
	cluster.AwaitReady(3, 0)
	screen.table()

	fmt.Println("\nA pod starts to put, get and compare-and-swap through the Service: stock etcd client, 300 calls a second, no retries.")
	writer := cluster.StartWriter("--rate=300")
	screen.count(writer)

	// scale gives the time from the command until the status showed that many voters, and until it was Ready.
	scale := func(story string, replicas int32) (voting, ready time.Duration) {
		began := screen.scene(story, fmt.Sprint("kubectl scale raft/demo --replicas=", replicas))
		cluster.Scale(int(replicas))
		cluster.AwaitStatus("the voters to change", func(c *v1alpha1.RaftCluster) error {
			last := len(c.Status.Transitions) - 1
			return lab.Expect(c.Status.Voters == replicas && c.Status.Transitions[last].Outcome == "Committed", "%+v", c.Status.Members)
		})
		voting = time.Since(began)
		cluster.AwaitReady(replicas, 0)
		return voting, time.Since(began)
	}

	grown, grownReady := scale("Two pods join as learners, catch up, and become voters in one joint change.", 5)
	screen.table()

	screen.scene("To make it hard, demo-4 becomes the leader, and the writer connects to all five members.", "")
	cluster.MoveLeader("demo-4")
	writer.Spread()
	cluster.AwaitStatus("the new leader", func(c *v1alpha1.RaftCluster) error {
		return lab.Expect(c.Status.Leader == "demo-4", "%s leads", c.Status.Leader)
	})

	shrunk, shrunkReady := scale("Back to three, with the leader among those leaving.", 3)
	cluster.AwaitGone(3, 4)
	screen.table()

	summary := writer.Finish()
	fmt.Printf(`
%s
  3 -> 5, from the command to five voters    %.2f s (Ready at %.2f s)
  5 -> 3, from the command to three voters   %.2f s (Ready at %.2f s)
  Writes                                     %d acknowledged, %d failed
  Reads                                      %d answered, %d failed
  Longest gap between acknowledged writes    %d ms
  History                                    linearizable, checked by porcupine
`, strings.Repeat("-", 80), grown.Seconds(), grownReady.Seconds(), shrunk.Seconds(), shrunkReady.Seconds(),
		summary.Writes, summary.FailedWrites, summary.Reads, summary.FailedReads, summary.LongestGap.Milliseconds())
	l.Must(lab.Expect(summary.FirstFailure == "", "a call failed: %s", summary.FirstFailure))
}
