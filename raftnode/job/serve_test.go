package job

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// held is an attempt that lasts until the test gives it an ending, or its node stops.
type held struct {
	*Run
	ctx    context.Context
	member *member
	end    chan func() error
}

type member struct {
	*raftnode.Node
	jobs *Scheduler
}

func (m *member) describe() membership.Member {
	return membership.Member{ID: m.Status().ID, Name: m.Status().Name, Address: m.PeerAddr().String()}
}

type fleet struct {
	t        *testing.T
	attempts chan held
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	return &fleet{t, make(chan held, 16)}
}

// other is a user's own state machine.
type other struct{}

func (other) Apply(raftnode.Command) (any, error) { return "applied", nil }
func (other) Restore(io.Reader) error             { return nil }
func (other) Snapshot() (raftnode.Snapshot, error) {
	return raftnode.SnapshotFunc(func(io.Writer) error { return nil }), nil
}

func (f *fleet) start(name string, version uint32) *member {
	m := new(member)
	var err error
	m.jobs, err = New(Job{Name: "j", Every: 20 * time.Millisecond, Backlog: maxBacklog, MinApplicationVersion: 2, Func: func(ctx context.Context, run *Run) error {
		attempt := held{run, ctx, m, make(chan func() error, 1)}
		f.attempts <- attempt
		select {
		case ending := <-attempt.end:
			return ending()
		case <-m.Done():
			return nil
		}
	}})
	must(f.t, err)
	m.Node, err = raftnode.Start(raftnode.Config{
		Name: name, DataDir: f.t.TempDir(), PeerAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Insecure: true, ApplicationVersion: version,
		Machines: map[string]raftnode.StateMachine{MachineName: m.jobs.Machine(), "other": other{}},
		Logger:   slog.New(slog.NewTextHandler(f.t.Output(), nil)),
	})
	must(f.t, err)
	served := make(chan error, 1)
	go func() { served <- m.jobs.Serve(context.Background(), m.Node) }()
	f.t.Cleanup(func() { must(f.t, errors.Join(m.Shutdown(f.t.Context()), <-served)) })
	return m
}

func (f *fleet) found(members ...*member) {
	var (
		described []membership.Member
		ids       []membership.ID
	)
	for _, m := range members {
		described, ids = append(described, m.describe()), append(ids, m.Status().ID)
	}
	for _, m := range members {
		must(f.t, m.Found(f.t.Context(), 1, described, quorum.Majority(ids...)))
	}
}

// next also checks that the attempt goes on from an earlier one.
func (f *fleet) next(before held, resume string) held {
	f.t.Helper()
	select {
	case a := <-f.attempts:
		if before.Run != nil && (a.Token <= before.Token || a.Attempt != before.Attempt+1 || a.Scheduled != before.Scheduled) || string(a.Resume) != resume {
			f.t.Fatalf("%+v follows %+v, and should resume from %q", a.Run, before.Run, resume)
		}
		return a
	case <-time.After(time.Minute):
		panic("no attempt began")
	}
}

func (a held) expectRefused(t *testing.T) {
	t.Helper()
	if err := a.Checkpoint(t.Context(), []byte("stale")); !errors.Is(err, ErrClaimLost) || a.ctx.Err() == nil {
		t.Fatalf("a stale checkpoint gave %v, and its context has %v", err, a.ctx.Err())
	}
}

func succeed() error { return nil }

func TestSuccessorResumesAndFencesItsPredecessor(t *testing.T) {
	f := newFleet(t)
	f.found(f.start("a", 2), f.start("b", 2))
	first := f.next(held{}, "")
	largest := strings.Repeat("\xff", MaxCheckpoint)
	must(t, first.Checkpoint(first.ctx, []byte(largest)))
	if err := first.Checkpoint(first.ctx, []byte(largest+"x")); err == nil {
		t.Fatal("an oversized checkpoint was taken")
	}
	if result, err := first.member.Propose(t.Context(), "other", nil); result != "applied" {
		t.Fatalf("the other machine gave %v, %v", result, err)
	}
	must(t, first.member.Transfer(t.Context(), 0))
	<-first.ctx.Done()
	second := f.next(first, largest)
	first.expectRefused(t)
	first.end <- succeed
	must(t, second.Checkpoint(second.ctx, []byte("second")))
	must(t, first.member.Read(t.Context()))
	if status, _ := first.member.jobs.Status("j"); !status.Open || status.Holder != second.member.Status().Name || string(status.Checkpoint) != "second" {
		t.Fatalf("the status is %+v", status)
	}

	second.end <- succeed
	if following := f.next(held{}, ""); following.Since != first.Scheduled || following.Scheduled.Sub(following.Since) != 20*time.Millisecond {
		t.Fatalf("%+v follows %+v", following.Run, first.Run)
	}
	second.expectRefused(t)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+second.member.HTTPAddr().String()+"/metrics", nil)
	must(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	metrics, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	if !bytes.Contains(metrics, []byte(`quorate_job_runs_finished_total{name="j"} 1`+"\n")) {
		t.Errorf("the metrics are %s", metrics)
	}
}

func TestFailedRunIsTriedAgain(t *testing.T) {
	for name, ending := range map[string]func() error{"error": func() error { return io.EOF }, "panic": func() error { panic("oops") }} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.found(f.start("a", 2))
			first := f.next(held{}, "")
			must(t, first.Checkpoint(first.ctx, []byte("half")))
			first.end <- ending
			f.next(first, "half")
		})
	}
}

func TestCutOffRunnerIsCancelledAndItsNilDoesNotCount(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", 2), f.start("b", 2)
	f.found(a, b)
	first := f.next(held{}, "")
	if first.member == b {
		a, b = b, a
	}
	// A fenced member is silent.
	must(t, b.Fence(2))
	<-first.ctx.Done()
	if cause := context.Cause(first.ctx); !errors.Is(cause, ErrClaimLost) {
		t.Fatalf("the cause is %v", cause)
	}
	first.end <- succeed
	must(t, b.Fence(1))
	f.next(first, "")
	must(t, a.Read(t.Context()))
	if status, _ := a.jobs.Status("j"); status.Finished != 0 {
		t.Fatalf("the status is %+v", status)
	}
}

func TestTokensRiseThroughRecoveryAndRestore(t *testing.T) {
	f := newFleet(t)
	a := f.start("a", 2)
	f.found(a)
	first := f.next(held{}, "")
	must(t, first.Checkpoint(first.ctx, []byte("backed up")))
	var backup bytes.Buffer
	must(t, a.Backup(t.Context(), &backup))
	must(t, first.Checkpoint(first.ctx, []byte("later")))

	must(t, errors.Join(a.Fence(2), a.Recover(t.Context(), 2, a.describe())))
	first.expectRefused(t)
	first.end <- succeed
	recovered := f.next(first, "later")

	b := f.start("b", 2)
	must(t, errors.Join(b.Stage(t.Context(), 3, b.describe(), &backup), b.Fence(3), b.Restore(t.Context(), 3)))
	if restored := f.next(first, "backed up"); restored.Token <= recovered.Token {
		t.Fatalf("token %d follows %d", restored.Token, recovered.Token)
	}
}

func TestJobWaitsForTheRollout(t *testing.T) {
	f := newFleet(t)
	updated, old := f.start("updated", 2), f.start("old", 1)
	f.found(updated, old)
	var err error
	for status := range updated.Watch(t.Context()) {
		if status.Settled {
			break
		}
		if status.Leader == old.Status().ID {
			_ = old.Transfer(t.Context(), status.ID)
		}
	}
	for range 20 {
		_, err = updated.Propose(t.Context(), "other", nil)
		must(t, err)
	}
	if status, found := updated.jobs.Status("j"); found {
		t.Fatalf("the job began beside an old member: %+v", status)
	}
	_, err = updated.Change(t.Context(), membership.Change{
		Base: updated.Status().ConfigurationIndex, Members: []membership.Member{updated.describe()}, Rules: quorum.Majority(updated.Status().ID),
	})
	must(t, err)
	f.next(held{}, "")

	stranger, err := New()
	must(t, err)
	if err := stranger.Serve(t.Context(), updated.Node); err == nil {
		t.Error("a scheduler serves on a node that lacks its machine")
	}
}
