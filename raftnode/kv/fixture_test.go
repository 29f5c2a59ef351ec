package kv

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/testing/protocmp"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeNode commits at once.
type fakeNode struct {
	store *Store

	mutex sync.Mutex
	// follower, if set, is given every command too.
	follower *Store
	index    uint64

	proposals, reads atomic.Int64
	state            atomic.Pointer[membership.State]
	diskFull         atomic.Bool
	// gate, if set, comes before every proposal and read, and may hold or fail it.
	gate atomic.Pointer[func(context.Context) error]
}

func newFakeNode() *fakeNode {
	node := &fakeNode{store: NewStore()}
	node.state.Store(new(membership.Leader))
	return node
}

func (n *fakeNode) setGate(gate func(context.Context) error) { n.gate.Store(&gate) }

func (n *fakeNode) pass(ctx context.Context) error {
	if gate := n.gate.Load(); gate != nil {
		return (*gate)(ctx)
	}
	return nil
}

func (n *fakeNode) Propose(ctx context.Context, _ string, data []byte) (any, error) {
	n.proposals.Add(1)
	if err := n.pass(ctx); err != nil {
		return nil, err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.index++
	// A store that keeps any part of a command is found out.
	defer clear(data)
	if n.follower != nil {
		if _, err := n.follower.Apply(raftnode.Command{Index: n.index, Data: data}); err != nil {
			return nil, err
		}
	}
	return n.store.Apply(raftnode.Command{Index: n.index, Data: data, Local: true})
}

func (n *fakeNode) ProposeAsLeader(ctx context.Context, machine string, data []byte) (any, error) {
	if *n.state.Load() != membership.Leader {
		return nil, raftnode.ErrNotLeader
	}
	return n.Propose(ctx, machine, data)
}

func (n *fakeNode) CallLeader(ctx context.Context, _ string, request []byte) ([]byte, error) {
	return n.store.HandleCall(ctx, request)
}

func (n *fakeNode) Transfer(context.Context, membership.ID) error { return errors.ErrUnsupported }

func (n *fakeNode) Backup(_ context.Context, w io.Writer) error {
	return raftnode.WriteBackup(w, 1, map[string]raftnode.Snapshot{Name: raftnode.SnapshotFunc(n.store.view().save)})
}

func (n *fakeNode) Read(ctx context.Context) error {
	n.reads.Add(1)
	return n.pass(ctx)
}

func (n *fakeNode) Status() membership.Status {
	leader := membership.ID(7)
	if *n.state.Load() == membership.Candidate {
		leader = 0
	}
	return membership.Status{
		ID: 7, Cluster: 9, Leader: leader, State: *n.state.Load(), Ballot: membership.Ballot{Round: 3, Owner: 7},
		Commit: 21, Applied: 20, Problem: map[bool]string{true: "the disk is full"}[n.diskFull.Load()],
	}
}

func (n *fakeNode) replica() *replica {
	return &replica{store: n.store, node: n, timeout: requestTimeout, stopping: context.Background()}
}

func (n *fakeNode) service() kvService { return kvService{replica: n.replica()} }

func (n *fakeNode) configure(t testing.TB, settings Settings) {
	t.Helper()
	must(n.Propose(t.Context(), Name, encodeSettings(settings.withDefaults())))(t)
}

// listen serves on loopback until the test ends.
func listen(t testing.TB, server *Server) (address string) {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() {
		server.Shutdown(t.Context())
		ok(t, <-served)
	})
	return listener.Addr().String()
}

func dial(t testing.TB, address string, tlsConfig *tls.Config) *clientv3.Client {
	t.Helper()
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{address}, TLS: tlsConfig, MaxCallSendMsgSize: 8 << 20}))(t)
	t.Cleanup(func() {
		if err := client.Close(); err != nil {
			t.Error(err)
		}
	})
	return client
}

func serve(t testing.TB) (*fakeNode, *clientv3.Client) {
	t.Helper()
	node := newFakeNode()
	return node, dial(t, listen(t, NewServer(node.store, node, Options{})), nil)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for timeout := time.After(time.Minute); !condition(); {
		select {
		case <-ticker.C:
		case <-timeout:
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func saved(t testing.TB, store *Store) []byte {
	t.Helper()
	return bytesOf(t, must(store.Snapshot())(t))
}

func bytesOf(t testing.TB, snapshot raftnode.Snapshot) []byte {
	t.Helper()
	var buffer bytes.Buffer
	ok(t, snapshot.Save(&buffer))
	return buffer.Bytes()
}
