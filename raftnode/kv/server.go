package kv

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"quorate.dev/quorate/raftnode/membership"
)

// Node is what a Server needs of a raftnode.Node.
type Node interface {
	Propose(ctx context.Context, machine string, data []byte) (any, error)
	Read(ctx context.Context) error
	Status() membership.Status
}

// Server answers etcd's clients from a Store, and keeps that store within its Settings.
type Server struct {
	replica *replica
	grpc    *grpc.Server
	health  *health.Server
}

// NewServer makes the server for a store that the node runs under Name. With a nil tlsConfig it speaks plain text.
// Call Run and Serve, and in the end Shutdown.
func NewServer(store *Store, node Node, tlsConfig *tls.Config) *Server {
	options := serverOptions()
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	s := &Server{
		replica: &replica{store: store, node: node, timeout: requestTimeout},
		grpc:    grpc.NewServer(options...),
		health:  health.NewServer(),
	}
	pb.RegisterKVServer(s.grpc, kvService{replica: s.replica})
	pb.RegisterMaintenanceServer(s.grpc, maintenanceService{replica: s.replica})
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	return s
}

func serverOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxConcurrentStreams(1 << 14),
		// gRPC's clients ping every 10 s at most, and its default policy hangs up on that.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		// A worker keeps its grown stack. Calls wait for a quorum, so it takes one for each call in flight, not for
		// each core; further calls get a goroutine of their own.
		grpc.NumStreamWorkers(512),
		// Fixed windows fit the largest request, and spare the pings that tune them.
		grpc.StaticStreamWindowSize(maxMessageBytes),
		grpc.StaticConnWindowSize(8 * maxMessageBytes),
	}
}

// Serve answers clients until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown closes the listeners, tells clients to go elsewhere and waits for the calls in flight. When the context
// ends, it cuts off those that are left. Call it before stopping the node, which those calls need.
func (s *Server) Shutdown(ctx context.Context) {
	s.health.Shutdown()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
}
