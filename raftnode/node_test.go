package raftnode_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

func TestAnyMemberWritesAndReads(t *testing.T) {
	c := founded(t, 3, nil)
	var want []string
	for i, m := range c.members {
		want = append(want, m.config.Name)
		if result, err := m.Propose(c.ctx, machine, []byte(m.config.Name)); err != nil || result != i+1 {
			t.Fatalf("result %v, %v; want %d", result, err, i+1)
		}
		c.expect(want, c.members...)
	}
}

func TestProposalsThatAreTurnedAwayAreNotApplied(t *testing.T) {
	c := founded(t, 2, nil)
	leader, follower, blank := c.leader(), c.followers()[0], c.blank(1)[0]
	ended, cancel := context.WithCancel(c.ctx)
	cancel()
	for want, propose := range map[error]func() (any, error){
		raftnode.ErrNotLeader: func() (any, error) { return follower.ProposeAsLeader(c.ctx, machine, nil) },
		raftnode.ErrNotMember: func() (any, error) { return blank.Propose(c.ctx, machine, nil) },
		raftnode.ErrTooLarge:  func() (any, error) { return leader.Propose(c.ctx, machine, make([]byte, raftnode.MaxCommand)) },
		context.Canceled:      func() (any, error) { return leader.Propose(ended, machine, nil) },
	} {
		if _, err := propose(); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if _, err := leader.Propose(c.ctx, "other", nil); err == nil || !strings.Contains(err.Error(), `"other"`) {
		t.Errorf("an unknown machine: %v", err)
	}
	largest := strings.Repeat("x", raftnode.MaxCommand-1-len(machine))
	c.write(follower, largest)
	c.expect([]string{largest}, leader, follower)

	must(t, follower.Shutdown(c.ctx))
	if _, err := follower.Propose(c.ctx, machine, nil); !errors.Is(err, raftnode.ErrStopped) {
		t.Errorf("after shutdown: %v", err)
	}
}

func TestEveryoneRestartsWithTheSameIdsAndData(t *testing.T) {
	c := founded(t, 3, snapshotOften)
	lines := numbered(60)
	c.write(c.members[0], lines...)
	before := majority(c.members)
	for _, m := range c.members {
		stopAtOnce(m.Node)
	}
	for _, m := range c.members {
		c.start(m)
	}
	c.awaitReady(c.members...)
	c.expect(lines, c.members...)
	if !majority(c.members).Equal(before) {
		t.Error("the ids changed")
	}
}

func TestCallLeader(t *testing.T) {
	c := founded(t, 3, nil)
	want := fmt.Sprintf("hello from %p", c.leader().journal)
	for _, m := range c.members {
		if got, err := m.CallLeader(c.ctx, machine, []byte("hello")); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
		if _, err := m.CallLeader(c.ctx, machine, nil); err == nil || err.Error() != "nothing was asked" {
			t.Errorf("the handler's error: %v", err)
		}
	}
}

func TestMembersKnowTheLeadersAddressAndTheLowestVersion(t *testing.T) {
	version := uint32(2)
	c := founded(t, 3, func(config *raftnode.Config) {
		version++
		config.ApplicationVersion, config.AdvertiseHost, config.ClientAddr = version, "127.0.0.1", fmt.Sprint(":", 7000+version)
	})
	want := "127.0.0.1" + c.leader().config.ClientAddr
	for _, m := range c.members {
		c.await("both", func() bool { s := m.Status(); return s.LeaderAdvertises == want && s.Lowest.Application == 3 })
	}
}

func TestAStateMachinesErrorStopsTheNodeAndIsNotCorruption(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.members[0]
	if _, err := m.Propose(c.ctx, machine, []byte("poison")); !errors.Is(err, raftnode.ErrUnknownOutcome) {
		t.Errorf("the proposal: %v", err)
	}
	<-m.Done()
	if !errors.Is(m.Err(), errPoison) || m.Status().State == membership.Corrupt {
		t.Errorf("stopped with %v, in state %s", m.Err(), m.Status().State)
	}
}

// durableJournal stands for a machine whose files outlive the node.
type durableJournal struct {
	journal
	applied uint64
	dir     string
}

func (d *durableJournal) Open(dir string) (uint64, error) {
	d.dir = dir
	return d.applied, nil
}

func (d *durableJournal) Apply(command raftnode.Command) (any, error) {
	d.applied = command.Index
	return d.journal.Apply(command)
}

func TestADurableMachineSeesNoCommandTwice(t *testing.T) {
	durable := &durableJournal{}
	c := founded(t, 1, func(config *raftnode.Config) {
		snapshotOften(config)
		config.Machines = map[string]raftnode.StateMachine{machine: durable}
	})
	m, lines := c.members[0], numbered(60)
	m.journal = &durable.journal
	c.write(m, lines...)
	c.await("a snapshot", func() bool { return m.Status().Snapshot > 0 })
	stopAtOnce(m.Node)
	c.start(m)
	c.expect(lines, m)
	if info, err := os.Stat(durable.dir); err != nil || !info.IsDir() || durable.restores != 0 {
		t.Errorf("its directory: %v; restored %d times", err, durable.restores)
	}
}

func TestARolledBackDiskIsCorruptForGood(t *testing.T) {
	c := founded(t, 3, nil)
	leader, m := c.leader(), c.followers()[0]
	stopAtOnce(m.Node)
	older := filepath.Join(t.TempDir(), "older")
	must(t, os.CopyFS(older, os.DirFS(m.config.DataDir)))
	c.start(m)
	c.write(m, "acknowledged")
	c.await("the acknowledgement", func() bool { s := leader.Status(); return s.ProgressOf(m.id()).Match == s.Last.Index })
	stopAtOnce(m.Node)

	m.config.DataDir = older
	c.start(m)
	c.await("corruption", func() bool { return m.Status().State == membership.Corrupt })
	if err := m.Read(c.ctx); !errors.Is(err, raftnode.ErrNotMember) {
		t.Errorf("its read: %v", err)
	}
	stopAtOnce(m.Node)
	c.start(m)
	if status, err := c.dial(m).Status(c.ctx); err != nil || status.State != membership.Corrupt || status.Cluster != clusterID {
		t.Errorf("after a restart: %+v, %v", status, err)
	}
}

func TestADirectoryThatIsNotOursIsLeftAlone(t *testing.T) {
	c := founded(t, 1, nil)
	other := c.members[0]
	stopAtOnce(other.Node)
	other.config.ClusterID = clusterID + 1
	foreign := &member{config: c.config()}
	must(t, os.MkdirAll(filepath.Join(foreign.config.DataDir, "member"), 0o700))

	for m, want := range map[*member]membership.State{other: membership.Fenced, foreign: membership.Unusable} {
		c.start(m)
		if status := m.Status(); status.State != want {
			t.Errorf("%s is %s: %q", m.config.Name, status.State, status.Problem)
		}
		if err := m.Found(c.ctx, clusterID+1, nil, majority(nil)); err == nil {
			t.Error("it was founded")
		}
		expectHTTP(t, m, "/livez", http.StatusOK, "ok")
		expectHTTP(t, m, "/readyz", http.StatusServiceUnavailable, string(want))
	}
	if files, err := os.ReadDir(foreign.config.DataDir); err != nil || len(files) != 1 {
		t.Errorf("it now holds %v, %v", files, err)
	}
}

func TestHealthAndMetrics(t *testing.T) {
	c := founded(t, 1, nil)
	leader, learner := c.members[0], c.blank(1)[0]
	expectHTTP(t, learner, "/readyz", http.StatusServiceUnavailable, "Blank")
	c.reconfigure(c.members, c.members[:1])
	c.awaitReady(learner)
	expectHTTP(t, learner, "/readyz", http.StatusOK, "ok")
	expectHTTP(t, leader, "/metrics", http.StatusOK, `member="m1",role="learner"}`, "raft_is_leader 1",
		"raft_disk_wal_fsync_duration_seconds_count", "raft_prevote_rejections_total 0")
	c.reconfigure(c.members, c.members)
	expectHTTP(t, leader, "/metrics", http.StatusOK, `raft_config_transition_duration_seconds_count{kind="Direct",outcome="Committed"} 1`)
	learner.Drain(c.ctx)
	expectHTTP(t, learner, "/readyz", http.StatusServiceUnavailable, "shutting down")
}

func expectHTTP(t *testing.T, m *member, path string, code int, parts ...string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+m.HTTPAddr().String()+path, nil)
	must(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	if response.StatusCode != code || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(string(body), p) }) {
		t.Errorf("%s: want %d with %q, got %d:\n%s", path, code, parts, response.StatusCode, body)
	}
}

func TestRunServesOnlyWhileAMember(t *testing.T) {
	c := founded(t, 1, nil)
	m := c.blank(1)[0]
	joined := describe(c.members)
	c.reconfigure(c.members, c.members[:1])
	c.awaitReady(m)
	c.write(m, "before")
	stopAtOnce(m.Node)

	config, kept := m.config, &journal{}
	config.Machines = map[string]raftnode.StateMachine{machine: kept}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	events, ended := make(chan string, 2), make(chan error)
	go func() {
		ended <- raftnode.Run(ctx, config, func(ctx context.Context, _ *raftnode.Node) error {
			events <- fmt.Sprint("serving ", kept.read())
			<-ctx.Done()
			events <- "stopped"
			return nil
		})
	}()
	if event := <-events; event != "serving [before]" {
		t.Errorf("first: %s", event)
	}
	leader := c.leader()
	_, err := leader.Change(c.ctx, membership.Change{Base: leader.Status().ConfigurationIndex, Members: joined[:1], Rules: majority(c.members[:1])})
	must(t, err)
	if event := <-events; event != "stopped" || c.ctx.Err() != nil {
		t.Errorf("after its removal: %s, %v", event, c.ctx.Err())
	}
	cancel()
	must(t, <-ended)
}

// slowJournal loads a snapshot only when it is let.
type slowJournal struct {
	journal
	loading, let chan struct{}
}

func (j *slowJournal) Restore(r io.Reader) error {
	close(j.loading)
	<-j.let
	return j.journal.Restore(r)
}

func TestF12AMemberIsAliveAndUnreadyWhileItLoads(t *testing.T) {
	c := founded(t, 1, snapshotOften)
	m := c.members[0]
	c.write(m, strings.Repeat("x", 8<<10), "y")
	c.await("a snapshot", func() bool { return m.Status().Snapshot > 0 })
	stopAtOnce(m.Node)
	slow := &slowJournal{loading: make(chan struct{}), let: make(chan struct{})}
	m.config.Machines = map[string]raftnode.StateMachine{machine: slow}
	c.start(m)
	<-slow.loading
	expectHTTP(t, m, "/livez", http.StatusOK, "ok")
	expectHTTP(t, m, "/readyz", http.StatusServiceUnavailable, "catching up")
	close(slow.let)
	c.awaitReady(m)
}
