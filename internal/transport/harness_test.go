package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	cluster membership.ClusterID = 0xc1
	// patience is how long a test waits for a condition. No limit that a test leaves alone can pass before it.
	patience = 30 * time.Second
	never    = 10 * patience
)

// node is a transport on loopback, with a handler that records what it gets.
type node struct {
	*Transport
	id      core.ID
	at      string
	cluster atomic.Uint64
	// succession is the last that a peer told of.
	succession atomic.Pointer[[2]membership.ClusterID]

	// These may be set by an option.
	config     Config
	limits     limits
	listenOn   string
	left       membership.ClusterID
	onLookup   func(ctx context.Context, host string) ([]netip.Addr, error)
	onReceive  func([]core.Message) (consumed bool)
	onSnapshot func(context.Context, core.Message, io.Reader) error
	onCall     func(context.Context, string, []byte) ([]byte, error)
	backend    admin.Backend

	record   sync.Mutex
	messages []core.Message
	events   map[core.ID][]string
}

func start(t testing.TB, id core.ID, options ...func(*node)) *node {
	t.Helper()
	n := &node{id: id, listenOn: "127.0.0.1:0", limits: limitsFor(never), events: map[core.ID][]string{}}
	n.limits.flush = time.Millisecond
	n.onLookup = func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("no such host") }
	n.cluster.Store(uint64(cluster))
	for _, option := range options {
		option(n)
	}
	listener, err := net.Listen("tcp", n.listenOn)
	if err != nil && n.listenOn == "[::1]:0" {
		t.Skipf("no IPv6 loopback: %v", err)
	}
	must(t, err)
	n.at, n.config.ID = listener.Addr().String(), id
	if n.config.Listening == nil {
		n.config.Listening = listener.Addr()
	} else {
		n.config.Listening.(*net.TCPAddr).Port = listener.Addr().(*net.TCPAddr).Port
	}
	n.config.Cluster = func() membership.ClusterID { return membership.ClusterID(n.cluster.Load()) }
	n.Transport = newTransport(n.config, n, n.limits)
	n.lookup = func(ctx context.Context, _, host string) ([]netip.Addr, error) { return n.onLookup(ctx, host) }
	if n.backend != nil {
		admin.Register(n.Server(), n.backend)
	}
	served := make(chan error, 1)
	go func() { served <- n.Serve(listener) }()
	t.Cleanup(func() {
		n.Close()
		must(t, <-served)
	})
	return n
}

func blank(n *node) { n.cluster.Store(0) }

func (n *node) Receive(messages []core.Message) {
	if n.onReceive != nil && n.onReceive(messages) {
		return
	}
	n.record.Lock()
	defer n.record.Unlock()
	n.messages = append(n.messages, messages...)
}

func (n *node) Connected(id core.ID)    { n.note(id, "up") }
func (n *node) Disconnected(id core.ID) { n.note(id, "down") }

func (n *node) HasLeft(cluster membership.ClusterID) bool { return cluster == n.left }

func (n *node) Succeeded(_ core.ID, cluster, successor membership.ClusterID) {
	n.succession.Store(&[2]membership.ClusterID{cluster, successor})
}

func (n *node) note(id core.ID, event string) {
	n.record.Lock()
	defer n.record.Unlock()
	n.events[id] = append(n.events[id], event)
}

func (n *node) ReceiveSnapshot(ctx context.Context, m core.Message, file io.Reader) error {
	return n.onSnapshot(ctx, m, file)
}

func (n *node) HandleCall(ctx context.Context, machine string, request []byte) ([]byte, error) {
	return n.onCall(ctx, machine, request)
}

func (n *node) received() []core.Message {
	n.record.Lock()
	defer n.record.Unlock()
	return slices.Clone(n.messages)
}

func (n *node) eventsOf(id core.ID) []string {
	n.record.Lock()
	defer n.record.Unlock()
	return slices.Clone(n.events[id])
}

// inspect reads the transport's state under its lock.
func inspect[T any](n *node, read func() T) T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return read()
}

func (n *node) known() int { return inspect(n, func() int { return len(n.links) }) }

func (n *node) peerAt(id core.ID, address string) {
	n.SetPeers([]membership.Member{{ID: id, Address: address}})
}

func (n *node) join(t testing.TB, other *node) {
	t.Helper()
	n.peerAt(other.id, other.at)
	n.awaitEvents(t, other.id, "up")
}

// awaitEvents waits for the peer's whole history.
func (n *node) awaitEvents(t testing.TB, id core.ID, want ...string) {
	t.Helper()
	eventually(t, "events", func() bool { return len(n.eventsOf(id)) >= len(want) })
	if got := n.eventsOf(id); !slices.Equal(got, want) {
		t.Fatalf("the events of %s are %v; want %v", id, got, want)
	}
}

func (n *node) awaitMessages(t testing.TB, count int) []core.Message {
	t.Helper()
	eventually(t, "messages", func() bool { return len(n.received()) >= count })
	return n.received()
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// gate holds up handlers until it is opened, at the latest when the test ends.
func gate(t testing.TB) (opened <-chan struct{}, open func()) {
	ctx, cancel := context.WithCancel(t.Context())
	return ctx.Done(), cancel
}

func heartbeat(to core.ID, round uint64) []core.Message {
	return []core.Message{{Kind: core.MsgHeartbeat, To: to, Round: round}}
}

func appendOf(to core.ID, index uint64, data []byte) core.Message {
	return core.Message{Kind: core.MsgAppend, To: to, Commit: index, Entries: []core.Entry{
		{Position: core.Position{Index: index}, Kind: core.EntryCommand, Data: data},
	}}
}

// relay passes connections on to a target. Those of a partition, or made during one, stay open and silent for good.
type relay struct {
	at       string
	accepted atomic.Int32

	mu  sync.Mutex
	cut bool
	// era counts partitions. A connection carries bytes only in the era that it was made in.
	era     int
	sockets []net.Conn
}

func startRelay(t testing.TB, target string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{at: listener.Addr().String(), cut: target == ""}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			r.mu.Lock()
			r.sockets = append(r.sockets, near)
			if !r.cut {
				if far, err := net.Dial("tcp", target); err == nil {
					era := r.era
					r.sockets = append(r.sockets, far)
					copying.Go(func() { r.copy(near, far, era) })
					copying.Go(func() { r.copy(far, near, era) })
				}
			}
			r.mu.Unlock()
			r.accepted.Add(1)
		}
	})
	t.Cleanup(func() {
		must(t, listener.Close())
		accepting.Wait()
		for _, socket := range r.sockets {
			_ = socket.Close()
		}
		copying.Wait()
	})
	return r
}

func blackHole(t testing.TB) *relay { return startRelay(t, "") }

func (r *relay) copy(to, from net.Conn, era int) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		r.mu.Lock()
		over := r.era != era
		r.mu.Unlock()
		if over {
			return
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			_ = to.Close()
			return
		}
	}
}

func (r *relay) partition() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut, r.era = true, r.era+1
}

func (r *relay) heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = false
}
