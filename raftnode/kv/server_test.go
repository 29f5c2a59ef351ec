package kv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

func TestClientRepeatsOnlyWritesThatHadNoEffect(t *testing.T) {
	node, client := serve(t)
	unknown := errors.New("disk on fire")
	for _, c := range []struct {
		fault, want error
		attempts    int64
	}{
		{raftnode.ErrUnknownOutcome, rpctypes.ErrTimeoutDueToLeaderFail, 1},
		{errors.Join(raftnode.ErrStopped, raftnode.ErrUnknownOutcome), rpctypes.ErrTimeoutDueToLeaderFail, 1},
		{context.DeadlineExceeded, rpctypes.ErrTimeout, 1},
		{unknown, status.Error(codes.Unknown, unknown.Error()), 1},
		{raftnode.ErrBusy, rpctypes.ErrTooManyRequests, 1},
		{raftnode.ErrTooLarge, rpctypes.ErrRequestTooLarge, 1},
		{raftnode.ErrNotLeader, rpctypes.ErrNoLeader, 1},
		{raftnode.ErrNotMember, nil, 2},
		{raftnode.ErrStopped, nil, 2},
	} {
		for _, op := range []etcd.Op{etcd.OpPut("a", ""), etcd.OpDelete("a"), txnOf(etcd.OpPut("a", ""))} {
			node.proposals.Store(0)
			node.setGate(func(context.Context) error {
				node.gate.Store(nil)
				return fmt.Errorf("wrapped: %w", c.fault)
			})
			_, err := client.Do(t.Context(), op)
			if attempts := node.proposals.Load(); attempts != c.attempts || status.Code(err) != status.Code(c.want) ||
				!strings.HasSuffix(fmt.Sprint(err), status.Convert(c.want).Message()) {
				t.Errorf("%v: got %v after %d attempts, want %v after %d", c.fault, err, attempts, c.want, c.attempts)
			}
		}
	}
}

func TestCallsAreHeldUntilTheirDeadline(t *testing.T) {
	key := []byte("a")
	for _, c := range []struct {
		name                     string
		deadline, election, held time.Duration
		want                     error
	}{
		{"through an election", 0, 3 * time.Second, 3 * time.Second, nil},
		{"no deadline", 0, time.Hour, 7 * time.Second, rpctypes.ErrGRPCTimeout},
		{"short deadline", time.Second, time.Hour, time.Second, rpctypes.ErrGRPCTimeout},
		{"long deadline", time.Minute, 30 * time.Second, 30 * time.Second, nil},
	} {
		for _, write := range []bool{false, true} {
			// The clock in here is simulated.
			synctest.Test(t, func(t *testing.T) {
				node, ctx, start := newFakeNode(), t.Context(), time.Now()
				node.setGate(func(ctx context.Context) error {
					select {
					case <-ctx.Done():
						return ctx.Err()
					case <-time.After(c.election):
						return nil
					}
				})
				if c.deadline > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, c.deadline)
					defer cancel()
				}
				var err error
				if write {
					_, err = node.service().Put(ctx, &pb.PutRequest{Key: key})
				} else {
					_, err = node.service().Range(ctx, &pb.RangeRequest{Key: key})
				}
				if held := time.Since(start); !errors.Is(err, c.want) || held != c.held {
					t.Errorf("%s: got %v after %v, want %v after %v", c.name, err, held, c.want, c.held)
				}
			})
		}
	}
}

func TestRemovedMemberServesNoStaleRead(t *testing.T) {
	node := newFakeNode()
	node.state.Store(new(membership.Removed))
	_, err := node.service().Range(t.Context(), &pb.RangeRequest{Key: []byte("a"), Serializable: true})
	equal(t, "code", status.Code(err), codes.Unavailable)
}

func TestStatus(t *testing.T) {
	_, client := serve(t)
	address := client.Endpoints()[0]
	equal(t, "size when empty", must(client.Status(t.Context(), address))(t).DbSize, 1)
	must(client.Put(t.Context(), "key", "value"))(t)
	equal(t, "status", (*pb.StatusResponse)(must(client.Status(t.Context(), address))(t)), &pb.StatusResponse{
		Header:  &pb.ResponseHeader{ClusterId: 9, MemberId: 7, Revision: 2, RaftTerm: 3},
		Version: "3.7.0", StorageVersion: "3.7.0", DbSize: 136, DbSizeInUse: 136, DbSizeQuota: 512 << 20,
		Leader: 7, RaftIndex: 21, RaftAppliedIndex: 20, RaftTerm: 3, DowngradeInfo: &pb.DowngradeInfo{},
	})
}

func TestShutdownLetsCallsFinishUntilItsContextEnds(t *testing.T) {
	node := newFakeNode()
	server := NewServer(node.store, node, Options{})
	connection := connect(t, listen(t, server))
	health := must(grpc_health_v1.NewHealthClient(connection).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{}))(t)
	equal(t, "health", must(health.Recv())(t).Status, grpc_health_v1.HealthCheckResponse_SERVING)

	release, answered, stopped := make(chan struct{}), make(chan outcome), make(chan struct{})
	node.setGate(func(context.Context) error { <-release; return nil })
	go func() { answered <- call(t.Context(), pb.NewKVClient(connection), &pb.PutRequest{Key: []byte("a")}) }()
	eventually(t, "the put is in flight", func() bool { return node.proposals.Load() == 1 })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { server.Shutdown(ctx); close(stopped) }()
	equal(t, "health", must(health.Recv())(t).Status, grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	close(release)
	equal(t, "the put's error", (<-answered).Error, "")

	// The health watch never ends by itself.
	cancel()
	<-stopped
}

func TestTLS(t *testing.T) {
	now := time.Now()
	ca := must(certs.NewCA("clients", now, time.Hour))(t)
	serverSide := must(certs.FromPEM(ca.Cert, must(ca.IssueServer([]string{"127.0.0.1"}, now, time.Hour))(t)))(t)
	clientSide := must(certs.FromPEM(ca.Cert, must(ca.IssueClient("user", now, time.Hour))(t)))(t)
	node := newFakeNode()
	address := listen(t, NewServer(node.store, node, Options{TLS: serverSide.ClientServer()}))
	must(dial(t, address, clientSide.UserClient()).Put(t.Context(), "a", ""))(t)
	_, err := pb.NewKVClient(connect(t, address)).Range(t.Context(), &pb.RangeRequest{Key: []byte("a")})
	equal(t, "code in plain text", status.Code(err), codes.Unavailable)
}

func TestIdleClientMayPing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, listener := newFakeNode(), bufconn.Listen(1<<16)
		server, served := NewServer(node.store, node, Options{MaxConnectionAge: time.Hour}), make(chan error)
		go func() { served <- server.Serve(listener) }()
		connection := must(grpc.NewClient("passthrough:///memory",
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}),
			grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
		connection.Connect()
		elapse(10 * time.Minute)
		state := connection.GetState()
		server.Shutdown(t.Context())
		ok(t, errors.Join(connection.Close(), <-served))
		equal(t, "the connection", state, connectivity.Ready)
	})
}

type countingListener struct {
	net.Listener
	accepted atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	defer l.accepted.Add(1)
	return l.Listener.Accept()
}

func TestAgedConnectionsAreReplacedWithNothingCut(t *testing.T) {
	node, listener := newFakeNode(), &countingListener{Listener: must(net.Listen("tcp", "127.0.0.1:0"))(t)}
	server, served := NewServer(node.store, node, Options{MaxConnectionAge: 100 * time.Millisecond}), make(chan error)
	go func() { served <- server.Serve(listener) }()
	defer func() { server.Shutdown(t.Context()); ok(t, <-served) }()
	// gRPC's own client, which unlike etcd's would show a broken stream.
	w := newWitness(t, connect(t, listener.Addr().String()))
	w.call(&pb.WatchCreateRequest{Key: []byte("a")})
	puts := 0
	eventually(t, "the client has connected five times", func() bool {
		equal(t, "error", w.call(&pb.PutRequest{Key: []byte("a")}).Error, "")
		puts++
		return listener.accepted.Load() >= 5
	})
	w.call(&pb.WatchProgressRequest{})
	equal(t, "events", len(w.events[0]), puts)
}
