package hashicorp

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !reached(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// line is all that an FSM is told of a command.
type line struct {
	Index, Term      uint64
	Data, Extensions string
	AppendedAt       int64
}

// journal is an FSM that keeps every command, and answers with how many it has.
type journal struct {
	mu    sync.Mutex
	lines []line
}

func (j *journal) read() []line {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

func (j *journal) Apply(log *raft.Log) any {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line{log.Index, log.Term, string(log.Data), string(log.Extensions), log.AppendedAt.UnixNano()})
	return len(j.lines)
}

func (j *journal) Snapshot() (raft.FSMSnapshot, error) {
	lines := j.read()
	return persist(func(sink raft.SnapshotSink) error {
		return errors.Join(json.NewEncoder(sink).Encode(lines), sink.Close())
	}), nil
}

func (j *journal) Restore(r io.ReadCloser) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = nil
	return errors.Join(json.NewDecoder(r).Decode(&j.lines), r.Close())
}

type persist func(raft.SnapshotSink) error

func (p persist) Persist(sink raft.SnapshotSink) error { return p(sink) }
func (persist) Release()                               {}

type member struct {
	*Raft
	journal *journal
}

func (m member) describe() membership.Member {
	return membership.Member{ID: m.node.Status().ID, Address: m.node.PeerAddr().String()}
}

func start(t *testing.T) member {
	fsm := new(journal)
	node, err := raftnode.Start(raftnode.Config{
		DataDir: t.TempDir(), PeerAddr: "127.0.0.1:0", ClientAddr: "client:1", Insecure: true,
		Machines: map[string]raftnode.StateMachine{MachineName: NewMachine(fsm)},
		Logger:   slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	must(t, err)
	t.Cleanup(func() { must(t, node.Shutdown(t.Context())) })
	r, err := NewRaft(node)
	must(t, err)
	return member{r, fsm}
}

func pair(t *testing.T) (leader, follower member) {
	leader, follower = start(t), start(t)
	founders := []membership.Member{leader.describe(), follower.describe()}
	for _, m := range []member{leader, follower} {
		must(t, m.node.Found(t.Context(), 1, founders, quorum.Majority(founders[0].ID, founders[1].ID)))
	}
	must(t, errors.Join(leader.node.Read(t.Context()), follower.node.Read(t.Context())))
	if leader.State() != raft.Leader {
		return follower, leader
	}
	return leader, follower
}
