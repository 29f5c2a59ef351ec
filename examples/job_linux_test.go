package examples

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode/job"
)

const (
	every = 600 * time.Millisecond
	steps = 8
)

// event is a line of the job example's log.
type event struct {
	Msg             string
	Scheduled, From time.Time
	Token           uint64
	Step            int
	pod             *pod
}

// events gives those with a message, by token and then as they were printed.
func (f *fleet) events(messages ...string) (found []event) {
	for _, p := range f.pods {
		for line := range strings.Lines(p.log()) {
			if e := (event{pod: p}); json.Unmarshal([]byte(line), &e) == nil && slices.Contains(messages, e.Msg) {
				found = append(found, e)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b event) int { return cmp.Compare(a.Token, b.Token) })
	return found
}

func (f *fleet) awaitEvent(message string, match func(event) bool) (found event) {
	f.t.Helper()
	eventually(f.t, "a member prints "+message, func() bool {
		all := f.events(message)
		i := slices.IndexFunc(all, match)
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

// pauseRunner stops the runner in the middle of a run, and gives its last checkpoint.
func (f *fleet) pauseRunner() (saved event) {
	latest := func() (last event) {
		for _, last = range f.events("Starting", "Checkpoint saved", "Run interrupted") {
		}
		return last
	}
	eventually(f.t, "the runner is paused in mid-run", func() bool {
		if saved = latest(); saved.Msg != "Checkpoint saved" || saved.Step > steps/2 || saved.pod.command == nil {
			return false
		}
		process := saved.pod.command.Process
		must(f.t, process.Signal(syscall.SIGSTOP))
		eventually(f.t, "it has stopped", func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Pid))
			return strings.Contains(string(stat), ") T ")
		})
		if latest() == saved {
			return true
		}
		must(f.t, process.Signal(syscall.SIGCONT))
		return false
	})
	return saved
}

func (f *fleet) expectSuccessor(saved event) {
	f.t.Helper()
	next := f.awaitEvent("Starting", func(e event) bool { return e.Token > saved.Token })
	// One more checkpoint may have been on its way.
	if next.pod == saved.pod || !next.Scheduled.Equal(saved.Scheduled) || next.Step < saved.Step || next.Step >= steps {
		f.t.Fatalf("after %+v on %s came %+v on %s", saved, saved.pod.Name, next, next.pod.Name)
	}
}

func (f *fleet) jobStatus(p *pod) (status job.Status) {
	f.t.Helper()
	code, answer := f.call(p, http.MethodGet, "/", "")
	if err := json.Unmarshal([]byte(answer), &status); err != nil {
		f.t.Fatalf("%s answered %d %s", p.Name, code, answer)
	}
	return status
}

func TestJobOutlivesScalingAndItsRunners(t *testing.T) {
	f := newFleet(t, "job", fmt.Sprint("JOB_EVERY=", every), fmt.Sprint("JOB_STEPS=", steps), "JOB_STEP_TIME=25ms")
	f.growTo(1)
	f.awaitEvent("Run finished", func(event) bool { return true })
	f.growTo(5)
	sameClaim := func(saved event) func(event) bool { return func(e event) bool { return e.Token == saved.Token } }

	killed := f.pauseRunner()
	_ = killed.pod.end(syscall.SIGKILL)
	f.expectSuccessor(killed)
	f.start(killed.pod)
	f.jobStatus(killed.pod)

	paused := f.pauseRunner()
	f.expectSuccessor(paused)
	must(t, paused.pod.command.Process.Signal(syscall.SIGCONT))
	f.awaitEvent("Checkpoint refused", sameClaim(paused))
	f.awaitEvent("Run interrupted", sameClaim(paused))

	cutOff := f.pauseRunner()
	f.relay.cutOff(cutOff.pod)
	must(t, cutOff.pod.command.Process.Signal(syscall.SIGCONT))
	f.expectSuccessor(cutOff)
	f.awaitEvent("Run finished", func(e event) bool { return e.Token > cutOff.Token })
	if slices.ContainsFunc(f.events("Checkpoint refused"), sameClaim(cutOff)) {
		t.Fatal("the runner heard from the cluster while it was cut off")
	}
	f.relay.heal()
	f.awaitEvent("Checkpoint refused", sameClaim(cutOff))

	holder := f.jobStatus(f.pods[0]).Holder
	others := slices.DeleteFunc(slices.Clone(f.pods), func(p *pod) bool { return p.Name == holder })
	stayers := others[:2]
	f.remove(stayers[0], slices.DeleteFunc(slices.Clone(f.pods), func(p *pod) bool { return slices.Contains(stayers, p) })...)
	end := time.Now()
	var status job.Status
	eventually(t, "the job has caught up", func() bool {
		status = f.jobStatus(stayers[1])
		return status.Scheduled.After(end)
	})
	checkRuns(t, f, status)
}

// checkRuns compares the cluster's count and the logs with the schedule.
func checkRuns(t *testing.T, f *fleet, status job.Status) {
	begun := f.events("Job scheduled")[0].From.UnixNano()
	saved, due := f.events("Checkpoint saved"), uint64(0)
	for at := time.Unix(0, begun-begun%int64(every)).Add(every); at.Before(status.Scheduled); at = at.Add(every) {
		due++
		if !slices.ContainsFunc(saved, func(e event) bool { return e.Scheduled.Equal(at) && e.Step == steps }) {
			t.Errorf("the run of %v did not take its last step", at)
		}
	}
	if !status.Open {
		due++
	}
	if status.Finished != due {
		t.Errorf("%d runs were due, and %d have finished", due, status.Finished)
	}
	var before event
	for _, e := range f.events("Starting", "Checkpoint saved") {
		if cmp.Or(e.Scheduled.Compare(before.Scheduled), cmp.Compare(e.Step, before.Step)) < 0 || e.Token == before.Token && e.pod != before.pod {
			t.Errorf("%+v follows %+v", e, before)
		}
		before = e
	}
	t.Logf("%d runs finished, under %d claims", status.Finished, len(f.events("Run claimed")))
}
