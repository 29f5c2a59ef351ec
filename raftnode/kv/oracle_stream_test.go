package kv

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// witness is one server under comparison, with a stream of each kind.
type witness struct {
	t         *testing.T
	conn      *grpc.ClientConn
	keepAlive pb.Lease_LeaseKeepAliveClient
	watch     pb.Watch_WatchClient
	responses chan *pb.WatchResponse
	// How events are grouped in responses is up to the server, so they are kept by watch.
	events    map[int64][]*mvccpb.Event
	compacted map[int64]int64
}

func newWitness(t *testing.T, conn *grpc.ClientConn) *witness {
	w := &witness{
		t: t, conn: conn, responses: make(chan *pb.WatchResponse, 1<<16),
		keepAlive: must(pb.NewLeaseClient(conn).LeaseKeepAlive(t.Context()))(t),
		watch:     must(pb.NewWatchClient(conn).Watch(t.Context()))(t),
		events:    map[int64][]*mvccpb.Event{}, compacted: map[int64]int64{},
	}
	go func() {
		for response, err := w.watch.Recv(); err == nil; response, err = w.watch.Recv() {
			w.responses <- response
		}
	}()
	return w
}

// await files responses until one passes the test. It does the chore whenever none comes.
func (w *witness) await(test func(*pb.WatchResponse) bool, chore func()) outcome {
	for timeout := time.After(time.Minute); ; {
		select {
		case r := <-w.responses:
			if len(r.Events) > 0 {
				w.events[r.WatchId] = append(w.events[r.WatchId], r.Events...)
			}
			if r.CompactRevision != 0 {
				w.compacted[r.WatchId] = r.CompactRevision
				// etcd holds on to the id until then.
				ok(w.t, w.watch.Send(cancelRequest(r.WatchId)))
			}
			if test(r) {
				return outcomeOf(r, nil)
			}
		case <-time.After(10 * time.Millisecond):
			chore()
		case <-timeout:
			w.t.Fatal("no answer came")
		}
	}
}

func cancelRequest(id int64) *pb.WatchRequest {
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}}}
}

func createRequest(r *pb.WatchCreateRequest) *pb.WatchRequest {
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: r}}
}

func progressRequest() *pb.WatchRequest {
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}}
}

func (w *witness) call(request proto.Message) outcome {
	ctx, leases := w.t.Context(), pb.NewLeaseClient(w.conn)
	switch r := request.(type) {
	case *pb.WatchCreateRequest:
		ok(w.t, w.watch.Send(createRequest(r)))
		return w.await(func(r *pb.WatchResponse) bool { return r.Created }, func() {})
	case *pb.WatchCancelRequest:
		ok(w.t, w.watch.Send(cancelRequest(r.WatchId)))
		return w.await(func(got *pb.WatchResponse) bool { return got.Canceled && got.WatchId == r.WatchId }, func() {})
	case *pb.WatchProgressRequest:
		// etcd drops the request while a watcher is behind.
		revision := must(pb.NewKVClient(w.conn).Range(ctx, &pb.RangeRequest{Key: []byte("a")}))(w.t).Header.Revision
		return w.await(func(r *pb.WatchResponse) bool { return r.WatchId == noWatch && r.Header.Revision == revision },
			func() { ok(w.t, w.watch.Send(progressRequest())) })
	case *pb.LeaseGrantRequest:
		return outcomeOf(leases.LeaseGrant(ctx, r))
	case *pb.LeaseRevokeRequest:
		return outcomeOf(leases.LeaseRevoke(ctx, r))
	case *pb.LeaseKeepAliveRequest:
		ok(w.t, w.keepAlive.Send(r))
		return outcomeOf(w.keepAlive.Recv())
	case *pb.LeaseTimeToLiveRequest:
		response := must(leases.LeaseTimeToLive(ctx, r))(w.t)
		slices.SortFunc(response.Keys, bytes.Compare)
		if response.TTL > 0 {
			response.TTL = (response.TTL + 500) / 1000
		}
		return outcomeOf(response, nil)
	case *pb.LeaseLeasesRequest:
		response := must(leases.LeaseLeases(ctx, r))(w.t)
		slices.SortFunc(response.Leases, func(a, b *pb.LeaseStatus) int { return cmp.Compare(a.ID, b.ID) })
		return outcomeOf(response, nil)
	case *pb.HashKVRequest:
		response, err := pb.NewMaintenanceClient(w.conn).HashKV(ctx, r)
		if err == nil {
			response.Hash = 0
		}
		return outcomeOf(response, err)
	}
	return call(ctx, pb.NewKVClient(w.conn), request)
}

func (g *generator) leaseRequest() proto.Message {
	switch g.IntN(8) {
	case 0, 1, 2:
		return &pb.LeaseGrantRequest{ID: g.lease(), TTL: []int64{1000, 5000, mostTTL + 1}[g.IntN(3)]}
	case 3:
		return &pb.LeaseRevokeRequest{ID: g.lease()}
	case 4:
		return &pb.LeaseKeepAliveRequest{ID: g.lease()}
	case 5:
		return &pb.LeaseLeasesRequest{}
	case 6:
		return &pb.HashKVRequest{Revision: max(0, g.recentOrNone(2))}
	}
	return &pb.LeaseTimeToLiveRequest{ID: g.lease(), Keys: !g.oneIn(4)}
}

func (g *generator) watchRequest() *pb.WatchCreateRequest {
	r := &pb.WatchCreateRequest{PrevKv: g.oneIn(2), Fragment: g.oneIn(4)}
	r.Key, r.RangeEnd = g.span()
	if g.oneIn(2) {
		r.StartRevision = g.recent() + 1
	}
	for range g.IntN(3) * g.IntN(2) {
		r.Filters = append(r.Filters, pb.WatchCreateRequest_FilterType(g.IntN(3)))
	}
	return r
}

func TestLeasesAndWatchesAreThoseOfEtcd(t *testing.T) {
	etcd, node := newWitness(t, startEtcd(t)), newFakeNode()
	node.follower = NewStore()
	ours := newWitness(t, connect(t, listen(t, NewServer(node.store, node, Options{}))))
	step, events, lost, refused := 0, 0, 0, 0
	compare := func(request proto.Message) response {
		step++
		want := etcd.call(request)
		sameOutcome(t, step, request, ours.call(request), want)
		return want.Response
	}
	compare(&pb.LeaseGrantRequest{ID: 9, TTL: -1})
	compare(&pb.LeaseRevokeRequest{ID: 9})

	for seed := range int64(30) {
		g := newGenerator(uint64(seed))
		g.invalid, g.leases, g.revision = true, true, node.store.summary().revision
		// Chosen ids lie in the path of those that the server picks, and one is asked for twice.
		chosen := 1 + 12*seed
		requests := []*pb.WatchCreateRequest{{Key: []byte("end"), WatchId: chosen}, {Key: []byte("end"), WatchId: chosen}}
		for range 12 {
			requests = append(requests, g.watchRequest())
		}
		watches := map[int64]*pb.WatchCreateRequest{}
		for _, request := range requests {
			if created := compare(request).(*pb.WatchResponse); created.Canceled {
				refused++
			} else {
				watches[created.WatchId] = request
			}
		}
		for range 80 {
			g.revision = node.store.summary().revision
			request := g.request()
			if _, compacts := request.(*pb.CompactionRequest); compacts || g.oneIn(4) {
				request = g.leaseRequest()
			}
			compare(request)
			if g.oneIn(40) {
				ok(t, node.store.Restore(bytes.NewReader(saved(t, node.follower))))
			}
		}
		compare(&pb.PutRequest{Key: []byte("end")})
		compare(&pb.PutRequest{Key: []byte("end")})
		compare(&pb.WatchProgressRequest{})

		equal(t, "compacted watches", ours.compacted, etcd.compacted)
		lost += len(etcd.compacted)
		for id, request := range watches {
			want := etcd.events[id]
			for _, event := range want {
				// etcd's watchers share events, so one may get what another asked for.
				if !request.PrevKv {
					event.PrevKv = nil
				}
			}
			if got := ours.events[id]; !slices.EqualFunc(got, want, func(a, b *mvccpb.Event) bool { return proto.Equal(a, b) }) {
				equal(t, fmt.Sprintf("seed %d: the events of %v", seed, request), got, want)
			}
			events += len(want)
			if etcd.compacted[id] == 0 {
				compare(&pb.WatchCancelRequest{WatchId: id})
			}
		}
		for _, w := range []*witness{ours, etcd} {
			clear(w.events)
			clear(w.compacted)
		}
		compare(&pb.CompactionRequest{Revision: g.recent(), Physical: true})
	}
	if events == 0 || lost == 0 || refused == 0 {
		t.Error("a case was never met")
	}
	t.Logf("%d requests, %d events, %d watches compacted, %d refused", step, events, lost, refused)
	checkSound(t, node.store)
}
