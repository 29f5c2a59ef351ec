// Package transport carries messages, snapshots and calls between members over gRPC, and runs the peer port's
// server, on which the admin API is served too.
//
// A node sends only on connections that it dialed. It keeps two to each peer, one for each lane, so that a
// heartbeat waits behind entries neither here nor in the kernel. Each snapshot gets a connection of its own.
// Nothing comes back on any of them but a hello, then pulses that show it to be alive, and the replies to calls.
package transport

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// Config describes this node.
type Config struct {
	// ID is this node's. With zero it refuses every peer, and serves only the admin API.
	ID core.ID
	// Cluster gives this node's cluster, or zero while it is blank. It is called for each batch, on any
	// goroutine, and must not block.
	Cluster func() membership.ClusterID
	// Listening is the address of the listener that Serve gets.
	Listening net.Addr
	// AdvertiseHost is where peers are told to reach that port. The default is the listener's own IP, or, if it
	// listens on all, the one that they see this node's connections come from.
	AdvertiseHost string
	// Advertises is the program's client address, which peers are told too.
	Advertises string
	// TLS is an identity of the peer trust. With nil, nothing is encrypted and anyone may call anything.
	TLS *certs.Identity
	// SnapshotBytesPerSecond bounds all the snapshots that this node sends, together. Zero is no bound.
	SnapshotBytesPerSecond int64
	// ElectionTimeout scales the time that silence is borne.
	ElectionTimeout time.Duration
	// Logger may be nil.
	Logger *slog.Logger
}

// Handler takes what arrives. Its methods are called concurrently, on the transport's own goroutines, and may
// call the transport. Close waits for them, so none may go on blocking once the node stops.
type Handler interface {
	// Receive owns the messages, which come from one sender and in the order of their lane. Blocking holds up
	// that lane. The entries of a batch share one buffer.
	Receive(messages []core.Message)
	// Connected says that our connection to the peer is up, for the first time or again. Messages sent
	// before may have been lost.
	Connected(peer core.ID)
	// Disconnected says that our connection was closed or refused. Silence is not reported.
	Disconnected(peer core.ID)
	// HasLeft reports whether this member was in that cluster, and went on from it as the founder of another.
	HasLeft(cluster membership.ClusterID) bool
	// Succeeded passes on that same word from a peer, each time that we dial it.
	Succeeded(peer core.ID, cluster, successor membership.ClusterID)
	// ReceiveSnapshot takes a MsgSnapshot and its file, which gives io.EOF only once all of it has arrived.
	ReceiveSnapshot(ctx context.Context, message core.Message, file io.Reader) error
	// HandleCall answers a Call.
	HandleCall(ctx context.Context, machine string, request []byte) ([]byte, error)
}

// ErrUnreachable means that there is no connection to the peer, and nothing was sent.
var ErrUnreachable = errors.New("the member cannot be reached")

// limits are the bounds in time and size. Tests lower them.
type limits struct {
	// silence ends a connection on which no pulse arrives. Pulses go four times as often.
	silence time.Duration
	// connect bounds a TCP handshake. A fresh one finds a healed network sooner than the kernel's retries do.
	connect time.Duration
	// greet bounds the handshakes of TLS, HTTP/2 and ours together.
	greet time.Duration
	// stall ends a snapshot that makes no progress, and store one whose receiver has it all and does not answer.
	stall, store time.Duration
	// flush bounds what Close waits for urgent messages to arrive.
	flush time.Duration
	// recheck is how often the certificate of an accepted connection is verified again.
	recheck time.Duration
	// forget is how long the address of an unused stranger is kept.
	forget    time.Duration
	strangers int
	laneBytes [lanes]int
}

func limitsFor(electionTimeout time.Duration) limits {
	unit := core.NetworkUnit(electionTimeout)
	return limits{
		silence: max(2*electionTimeout, 500*time.Millisecond),
		connect: unit, greet: 3 * unit, stall: 10 * unit, store: 120 * unit,
		flush: 250 * time.Millisecond, recheck: 2 * time.Minute,
		forget: 5 * time.Minute, strangers: 4 * membership.MaxMembers,
		// The bulk lane holds all that the core has in flight or forwards at once.
		laneBytes: [lanes]int{urgent: 4 << 20, bulk: 96 << 20},
	}
}

// Transport is one node's connections. It is safe for concurrent use.
type Transport struct {
	config   Config
	handler  Handler
	limits   limits
	log      *slog.Logger
	boot     uint64
	address  string
	server   *grpc.Server
	security credentials.TransportCredentials
	bucket   *rate.Limiter
	lookup   func(ctx context.Context, network, host string) ([]netip.Addr, error)

	// closing is closed when Close begins, and ctx ends when the time to flush is over.
	closing   chan struct{}
	ctx       context.Context
	cancel    context.CancelFunc
	closeOnce sync.Once
	running   sync.WaitGroup // the links' goroutines
	helpers   sync.WaitGroup // all others

	mu    sync.Mutex
	links map[core.ID]*link
}

// New makes a transport. Register further services on its Server, then call Serve.
func New(config Config, handler Handler) *Transport {
	return newTransport(config, handler, limitsFor(config.ElectionTimeout))
}

func newTransport(config Config, handler Handler, limits limits) *Transport {
	t := &Transport{
		config: config, handler: handler, limits: limits, log: config.Logger,
		boot:     rand.Uint64(),
		address:  ownAddress(config),
		security: insecure.NewCredentials(),
		bucket:   newBucket(config.SnapshotBytesPerSecond),
		lookup:   net.DefaultResolver.LookupNetIP,
		closing:  make(chan struct{}),
		links:    map[core.ID]*link{},
	}
	if t.log == nil {
		t.log = slog.New(slog.DiscardHandler)
	}
	if config.TLS != nil {
		t.security = credentials.NewTLS(config.TLS.PeerClient())
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.server = t.newServer()
	t.helpers.Go(t.sweepUntilClosed)
	return t
}

// Server is the peer port's server. It lets in only calls of the peer and admin APIs, each by its role.
func (t *Transport) Server() *grpc.Server { return t.server }

// Serve takes connections until Close, and then returns nil.
func (t *Transport) Serve(listener net.Listener) error {
	if err := t.server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Send queues copies of the messages, and never blocks. It drops a message whose lane is full or whose peer has
// no known address, one that has waited a few election timeouts for a connection, and every MsgSnapshot.
func (t *Transport) Send(messages []core.Message) {
	woken := make([]*lane, 0, 16)
	t.mu.Lock()
	for i := range messages {
		m := &messages[i]
		l := t.links[m.To]
		if l == nil || m.Kind == core.MsgSnapshot {
			continue
		}
		l.use()
		if lane := l.lanes[laneOf(m.Kind)]; lane.push(m) {
			woken = append(woken, lane)
		}
	}
	t.mu.Unlock()
	// Only now, so that they leave as one batch.
	for _, lane := range woken {
		signal(lane.filled)
	}
}

// Close gives queued urgent messages a moment to arrive, then ends every connection and call, and waits for its
// goroutines.
func (t *Transport) Close() {
	t.closeOnce.Do(func() {
		t.mu.Lock()
		close(t.closing)
		t.mu.Unlock()
		deadline := time.AfterFunc(t.limits.flush, t.cancel)
		t.running.Wait()
		deadline.Stop()
		t.cancel()
		t.server.Stop()
		t.helpers.Wait()
	})
}

func (t *Transport) isClosing() bool {
	select {
	case <-t.closing:
		return true
	default:
		return false
	}
}

// signal wakes whoever waits on a channel with room for one, now or later.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
