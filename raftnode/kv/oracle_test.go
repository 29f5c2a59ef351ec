package kv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
)

func connect(t testing.TB, address string) *grpc.ClientConn {
	t.Helper()
	connection := must(grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))(t)
	t.Cleanup(func() { ok(t, connection.Close()) })
	return connection
}

// startEtcd runs a real etcd on loopback.
func startEtcd(t *testing.T) *grpc.ClientConn {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		t.Skip("needs an etcd binary in $KUBEBUILDER_ASSETS, which `make test` sets")
	}
	// Both are held until they are known, so that they differ.
	clients, peers := must(net.Listen("tcp", "127.0.0.1:0"))(t), must(net.Listen("tcp", "127.0.0.1:0"))(t)
	clientURL, peerURL := "http://"+clients.Addr().String(), "http://"+peers.Addr().String()
	ok(t, errors.Join(clients.Close(), peers.Close()))
	etcd := exec.CommandContext(t.Context(), filepath.Join(assets, "etcd"), "--data-dir", filepath.Join(t.TempDir(), "etcd"),
		"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--initial-cluster", "default="+peerURL,
		"--unsafe-no-fsync", "--log-level=panic")
	etcd.Stderr = t.Output()
	ok(t, etcd.Start())
	t.Cleanup(func() { t.Log("etcd ended:", etcd.Wait()) })

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	connection := connect(t, clients.Addr().String())
	status := must(pb.NewMaintenanceClient(connection).Status(ctx, &pb.StatusRequest{}, grpc.WaitForReady(true)))(t)
	if !strings.HasPrefix(status.Version, "3.7.") {
		t.Fatalf("the etcd in %s is version %s, not 3.7", assets, status.Version)
	}
	return connection
}

// streamed joins the messages of a RangeStream.
func streamed(ctx context.Context, client pb.KVClient, request *pb.RangeRequest) (outcome, int) {
	stream, err := client.RangeStream(ctx, request)
	whole, messages := &pb.RangeResponse{}, 0
	for err == nil {
		var part *pb.RangeStreamResponse
		if part, err = stream.Recv(); err == nil {
			proto.Merge(whole, part.RangeResponse)
			messages++
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return outcomeOf(whole, err), messages
}

func nested(depth, width int) *pb.TxnRequest {
	request := &pb.TxnRequest{}
	for i := range width {
		request.Success = append(request.Success, opOf(&pb.PutRequest{Key: fmt.Appendf(nil, "n%d/%d", depth, i)}))
	}
	if depth > 1 {
		request.Failure = []*pb.RequestOp{opOf(nested(depth-1, width))}
	}
	return request
}

func edgeRequests() []proto.Message {
	key := []byte("large")
	return []proto.Message{
		&pb.CompactionRequest{Revision: -1}, &pb.CompactionRequest{}, &pb.CompactionRequest{},
		&pb.CompactionRequest{Revision: 2}, &pb.CompactionRequest{Revision: 1},
		&pb.TxnRequest{}, nested(1, 128), nested(1, 129), nested(2, 64), nested(2, 65), nested(128, 1), nested(129, 1),
		&pb.PutRequest{Key: key, Value: make([]byte, maxRequestBytes-64)},
		&pb.PutRequest{Key: key, Value: make([]byte, maxRequestBytes)},
		&pb.PutRequest{Key: key, Value: make([]byte, maxMessageBytes)},
		&pb.TxnRequest{Failure: []*pb.RequestOp{opOf(&pb.PutRequest{Key: key, Value: make([]byte, maxRequestBytes)})}},
		&pb.DeleteRangeRequest{Key: make([]byte, maxRequestBytes)},
		&pb.RangeRequest{Key: make([]byte, maxRequestBytes)},
		&pb.DeleteRangeRequest{Key: []byte{0}, RangeEnd: []byte{0}},
	}
}

func TestAnswersAreThoseOfEtcd(t *testing.T) {
	etcd := pb.NewKVClient(startEtcd(t))
	node := newFakeNode()
	ours := pb.NewKVClient(connect(t, listen(t, NewServer(node.store, node, Options{}))))
	seen := map[string]int{}
	compare := func(t *testing.T, step int, request proto.Message) {
		want := call(t.Context(), etcd, request)
		sameOutcome(t, step, request, call(t.Context(), ours, request), want)
		seen[want.Error]++
		// Asked for a sort target with no order, etcd sorts each message of a stream by itself, and loses its place.
		if r, is := request.(*pb.RangeRequest); is && (r.SortTarget == pb.RangeRequest_KEY || r.SortOrder != pb.RangeRequest_NONE) {
			want, _ := streamed(t.Context(), etcd, r)
			got, _ := streamed(t.Context(), ours, r)
			sameOutcome(t, step, request, got, want)
		}
	}

	for step, request := range edgeRequests() {
		compare(t, step, request)
	}
	for seed := range uint64(6) {
		t.Logf("seed %d", seed)
		g := newGenerator(seed)
		g.invalid = true
		for step := range 1500 {
			g.revision = node.store.summary().revision
			compare(t, step, g.request())
		}
	}

	for _, err := range []error{
		rpctypes.ErrGRPCEmptyKey, rpctypes.ErrGRPCKeyNotFound, rpctypes.ErrGRPCValueProvided, rpctypes.ErrGRPCLeaseProvided,
		rpctypes.ErrGRPCTooManyOps, rpctypes.ErrGRPCDuplicateKey, rpctypes.ErrGRPCInvalidSortOption, rpctypes.ErrGRPCCompacted,
		rpctypes.ErrGRPCFutureRev, rpctypes.ErrGRPCLeaseNotFound, rpctypes.ErrGRPCRequestTooLarge,
	} {
		if seen[outcomeOf(nil, err).Error] == 0 {
			t.Errorf("no request met %v", err)
		}
	}
	t.Logf("%d requests succeeded", seen[""])
}
