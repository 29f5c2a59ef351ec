package kv

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"quorate.dev/quorate/raftnode/membership"
)

// DefaultMaxConnectionAge is that of Options which leave it zero.
const DefaultMaxConnectionAge = time.Minute

const handshakeTimeout = 20 * time.Second

// Node is what a Server needs of a raftnode.Node.
type Node interface {
	Propose(ctx context.Context, machine string, data []byte) (any, error)
	ProposeAsLeader(ctx context.Context, machine string, data []byte) (any, error)
	Read(ctx context.Context) error
	CallLeader(ctx context.Context, machine string, request []byte) ([]byte, error)
	Status() membership.Status
	Transfer(ctx context.Context, to membership.ID) error
	Backup(ctx context.Context, w io.Writer) error
}

// Options say how one member meets its clients.
type Options struct {
	// TLS secures the port. Without it, the server speaks plain text.
	TLS *tls.Config
	// MemberURL is where clients reach this member. The default is the listener's address or, if that names no
	// host, the host of the member's peer address with the listener's port.
	MemberURL string
	// ServiceURL, if set, reaches any member. MemberList gives it after each member's own.
	ServiceURL string
	// MaxConnectionAge is when a gRPC client is asked to connect anew, which spreads clients over new members.
	// Open calls and streams go on undisturbed.
	MaxConnectionAge time.Duration
}

// Validate refuses a malformed URL and a negative age.
func (o Options) Validate() error {
	for _, text := range []string{o.MemberURL, o.ServiceURL} {
		if u, err := url.Parse(text); text != "" && (err != nil || u.Port() == "" || u.Scheme != "http" && u.Scheme != "https") {
			return fmt.Errorf("%q is not a URL such as https://host:2379", text)
		}
	}
	if o.MaxConnectionAge < 0 {
		return fmt.Errorf("the age of connections is %v, and must not be negative", o.MaxConnectionAge)
	}
	return nil
}

func (o Options) scheme() string {
	if o.TLS == nil {
		return "http://"
	}
	return "https://"
}

// Server answers etcd's clients from a Store, and keeps that store within its Settings.
type Server struct {
	options   Options
	replica   *replica
	grpc      *grpc.Server
	gateway   *gateway
	health    *health.Server
	listening atomic.Pointer[net.TCPAddr]
	// endStreams ends replica.stopping.
	endStreams context.CancelFunc
}

// NewServer makes the server for a store that the node runs under Name. Call Run and Serve, each once, and in the
// end Shutdown.
func NewServer(store *Store, node Node, options Options) *Server {
	stopping, endStreams := context.WithCancel(context.Background())
	r := &replica{store: store, node: node, timeout: requestTimeout, stopping: stopping}
	s := &Server{options: options, replica: r, gateway: newGateway(r), health: health.NewServer(), endStreams: endStreams}
	s.grpc = grpc.NewServer(
		grpc.Creds(splitter{insecure.NewCredentials(), offerBoth(options.TLS), stopping, s.gateway.accepted}),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxConcurrentStreams(1<<14),
		// gRPC's clients ping every 10 s at most, and its default policy hangs up on that.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// The grace after the age is endless by default.
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time: time.Minute, Timeout: 20 * time.Second,
			MaxConnectionAge: cmp.Or(options.MaxConnectionAge, DefaultMaxConnectionAge),
		}),
		// A worker keeps its grown stack. Calls wait for a quorum, so it takes one for each call in flight, not for
		// each core; further calls get a goroutine of their own.
		grpc.NumStreamWorkers(512),
		// Fixed windows fit the largest request, and spare the pings that tune them.
		grpc.StaticStreamWindowSize(maxMessageBytes),
		grpc.StaticConnWindowSize(8*maxMessageBytes),
	)
	for _, server := range []*grpc.Server{s.grpc, s.gateway.grpc} {
		pb.RegisterKVServer(server, kvService{replica: r})
		pb.RegisterWatchServer(server, watchService{replica: r})
		pb.RegisterMaintenanceServer(server, maintenanceService{replica: r})
		server.RegisterService(only(pb.Cluster_ServiceDesc, errMembership, "MemberList"), clusterService{Server: s})
		server.RegisterService(only(pb.Auth_ServiceDesc, errNoUsers, authServed...), authService{replica: r})
	}
	pb.RegisterLeaseServer(s.grpc, leaseService{replica: r})
	// Over HTTP a keep-alive is mostly a single call, and Patroni steps down if it fails. So a shutdown lets it finish.
	patient := *r
	patient.stopping = context.Background()
	pb.RegisterLeaseServer(s.gateway.grpc, leaseService{replica: &patient})
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	return s
}

// Serve answers clients, over gRPC and HTTP, until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	if address, isTCP := listener.Addr().(*net.TCPAddr); isTCP {
		s.listening.Store(address)
	}
	gateway := make(chan error, 1)
	go func() { gateway <- s.gateway.serve() }()
	if err := s.grpc.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return <-gateway
}

// Shutdown closes the listener, tells clients to go elsewhere, ends watches and keep-alives, and waits for the other
// calls in flight. When the context ends, it cuts off those that are left. Call it before stopping the node, which
// those calls need.
func (s *Server) Shutdown(ctx context.Context) {
	s.health.Shutdown()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	var stopping sync.WaitGroup
	stopping.Go(s.grpc.GracefulStop)
	s.endStreams()
	s.gateway.shutdown(ctx)
	stopping.Wait()
}
