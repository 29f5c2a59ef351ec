package hashicorp

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode"
)

// library is what Raft has in common with the library, signature for signature.
type library interface {
	Apply([]byte, time.Duration) raft.ApplyFuture
	ApplyLog(raft.Log, time.Duration) raft.ApplyFuture
	Barrier(time.Duration) raft.Future
	VerifyLeader() raft.Future
	State() raft.RaftState
	LeaderCh() <-chan bool
	Leader() raft.ServerAddress
	LeaderWithID() (raft.ServerAddress, raft.ServerID)
	LeadershipTransfer() raft.Future
	LeadershipTransferToServer(raft.ServerID, raft.ServerAddress) raft.Future
	GetConfiguration() raft.ConfigurationFuture
	AppliedIndex() uint64
	Shutdown() raft.Future
}

func expectError(t *testing.T, want error, futures ...raft.Future) {
	t.Helper()
	for i, future := range futures {
		if err := future.Error(); err != want { //nolint:errorlint // The library's users compare with ==.
			t.Fatalf("future %d gave %v, want %v", i, err, want)
		}
	}
}

func TestSameMeaningAsTheLibrary(t *testing.T) {
	t.Run("library", func(t *testing.T) {
		t.Parallel()
		members := startOld(t, 2)
		testMeaning(t, members[0], members[1], members[0].journal, members[1].journal)
	})
	t.Run("quorate", func(t *testing.T) {
		t.Parallel()
		leader, follower := pair(t)
		if _, id := follower.LeaderWithID(); id != leader.LocalID() || follower.LeaderClientAddr() != "client:1" {
			t.Errorf("the leader is %q at %q", id, follower.LeaderClientAddr())
		}
		testMeaning(t, leader, follower, leader.journal, follower.journal)
	})
}

func testMeaning(t *testing.T, a, b library, ofA, ofB *journal) {
	expectError(t, raft.ErrNotLeader, b.Apply([]byte("refused"), 0), b.Barrier(0), b.VerifyLeader(), b.LeadershipTransfer())
	if !<-a.LeaderCh() || a.State() != raft.Leader || b.State() != raft.Follower {
		t.Fatalf("the states are %v and %v", a.State(), b.State())
	}
	var futures []raft.ApplyFuture
	for i := range 300 {
		futures = append(futures, a.ApplyLog(raft.Log{Data: []byte(strconv.Itoa(i)), Extensions: []byte("extra"), Index: 1, Type: raft.LogNoop}, 0))
	}
	expectError(t, nil, a.Barrier(0), a.VerifyLeader())
	lines := ofA.read()
	for i, future := range futures {
		expectError(t, nil, future, future)
		if l := lines[i]; future.Response() != i+1 || future.Index() != l.Index || l.Data != strconv.Itoa(i) || l.Extensions != "extra" || l.AppendedAt <= 0 {
			t.Fatalf("command %d gave %v at %d, and was applied as %+v", i, future.Response(), future.Index(), l)
		}
	}

	configuration := a.GetConfiguration()
	expectError(t, nil, configuration)
	servers := configuration.Configuration().Servers
	other := servers[slices.IndexFunc(servers, func(s raft.Server) bool { return s.Address != a.Leader() })]
	expectError(t, nil, a.LeadershipTransferToServer(other.ID, other.Address))
	if <-a.LeaderCh() || !<-b.LeaderCh() {
		t.Fatal("the channels do not tell of the transfer")
	}
	expectError(t, nil, b.Apply(nil, 0))
	eventually(t, "both have the last command", func() bool { return len(ofA.read()) == 301 })
	address, id := b.LeaderWithID()
	if lines = ofA.read(); !slices.Equal(lines, ofB.read()) || lines[0].Term != lines[299].Term || lines[300].Term <= lines[299].Term ||
		b.AppliedIndex() != lines[300].Index || other != (raft.Server{Suffrage: raft.Voter, ID: id, Address: address}) {
		t.Fatalf("%v at %v leads, with %v and %v", id, address, lines, ofB.read())
	}

	expectError(t, nil, a.Shutdown())
	expectError(t, raft.ErrRaftShutdown, a.Apply(nil, 0))
	if err := b.Apply(nil, 0).Error(); !errors.Is(err, raft.ErrLeadershipLost) && !errors.Is(err, raft.ErrNotLeader) {
		t.Fatalf("with no quorum, Apply gave %v", err)
	}
	if <-b.LeaderCh() || a.State() != raft.Shutdown {
		t.Fatalf("the states are %v and %v", a.State(), b.State())
	}
}

func TestCutOffLeaderLosesItsFutures(t *testing.T) {
	t.Parallel()
	leader, follower := pair(t)
	expectError(t, raftnode.ErrTooLarge, leader.Apply(make([]byte, raftnode.MaxCommand), 0))
	must(t, follower.node.Fence(2))
	expectError(t, raft.ErrLeadershipLost, leader.Apply(nil, 0), leader.Barrier(0), leader.VerifyLeader())
}

func TestFuturesTellTheTruthAtAHandOver(t *testing.T) {
	t.Parallel()
	leader, follower := pair(t)
	var futures []raft.ApplyFuture
	for leader.State() == raft.Leader {
		if futures = append(futures, leader.Apply([]byte(strconv.Itoa(len(futures))), 0)); len(futures) == 100 {
			leader.LeadershipTransfer()
		}
		if len(futures)%1000 == 0 {
			_ = futures[len(futures)-1].Error()
		}
	}
	must(t, follower.node.Read(t.Context()))
	inJournal, outcomes := map[string]bool{}, map[error]int{}
	for _, l := range follower.journal.read() {
		inJournal[l.Data] = true
	}
	for i, future := range futures {
		err, applied := future.Error(), inJournal[strconv.Itoa(i)]
		if outcomes[err]++; (err == nil) != applied && !errors.Is(err, raft.ErrLeadershipLost) {
			t.Fatalf("command %d gave %v; applied: %v", i, err, applied)
		}
	}
	t.Log(outcomes)
}

// batching has a stub for Apply, as the library allows.
type batching struct{ journal }

func (*batching) Apply(*raft.Log) any { panic("not called") }

func (b *batching) ApplyBatch(logs []*raft.Log) []any { return []any{b.journal.Apply(logs[0])} }

func TestBatchingFSM(t *testing.T) {
	result, err := NewMachine(new(batching)).Apply(raftnode.Command{Index: 5, Data: encodeLog(new(raft.Log))})
	if result != (applied{5, 1}) {
		t.Fatalf("got %v, %v", result, err)
	}
}

type persisting struct {
	raft.FSM
	persist
}

func (p persisting) Snapshot() (raft.FSMSnapshot, error) { return p.persist, nil }

func TestSnapshotIsWholeOrFails(t *testing.T) {
	for name, test := range map[string]struct {
		persist persist
		fails   bool
	}{
		"left open":       {func(raft.SnapshotSink) error { return nil }, false},
		"deferred cancel": {func(s raft.SnapshotSink) error { return errors.Join(s.Close(), s.Cancel()) }, false},
		"cancelled":       {func(s raft.SnapshotSink) error { return s.Cancel() }, true},
		"failed":          {func(raft.SnapshotSink) error { return io.EOF }, true},
	} {
		m := NewMachine(persisting{persist: test.persist})
		captured, err := m.Snapshot()
		must(t, err)
		if err := captured.Save(io.Discard); (err != nil) != test.fails {
			t.Errorf("%s: got %v", name, err)
		}
		if _, err := m.Snapshot(); err == nil {
			t.Errorf("%s: two snapshots are out", name)
		}
		must(t, captured.(io.Closer).Close())
		_, err = m.Snapshot()
		must(t, err)
	}
}

const (
	firstCommand = "\x01\x00" + "\x00\x00\x00\x00\x00\x00\x00\x07" + "\x00\x00\x00\x01" + "e" + "data"
	firstHead    = "\x01" + "\x00\x00\x00\x00\x00\x00\x00\x09" + "\x00\x00\x00\x00\x00\x00\x00\x04" +
		"\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x00\x00\x03"
)

func TestFirstFormat(t *testing.T) {
	fsm := new(journal)
	m := NewMachine(fsm)
	checker := m.(raftnode.SnapshotChecker)
	must(t, checker.CheckSnapshot(bytes.NewBufferString(firstHead+"[]")))
	if checker.CheckSnapshot(bytes.NewBufferString("\x02"+firstHead[1:]+"[]")) == nil {
		t.Error("a newer format passed the check")
	}
	must(t, m.Restore(bytes.NewBufferString(firstHead+"[]")))
	command := raftnode.Command{Index: 10, Data: []byte(firstCommand)}
	command.Ballot.Round, command.Ballot.Owner = 2, 3
	_, err := m.Apply(command)
	must(t, err)
	if got := fsm.read(); !slices.Equal(got, []line{{10, 4, "data", "e", 7}}) {
		t.Fatalf("got %+v", got)
	}
}

func FuzzFormats(f *testing.F) {
	f.Add([]byte(firstCommand))
	f.Add([]byte(firstHead))
	f.Fuzz(func(t *testing.T, data []byte) {
		if log, err := decodeLog(data); err == nil && !bytes.Equal(encodeLog(log), data) {
			t.Errorf("the command was read as %+v", log)
		}
		var again bytes.Buffer
		if h, err := readHead(bytes.NewReader(data)); err == nil && (h.write(&again) != nil || !bytes.HasPrefix(data, again.Bytes())) {
			t.Errorf("the head was read as %+v", h)
		}
	})
}
