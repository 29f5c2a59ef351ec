package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"quorate.dev/quorate/raftnode/membership"
)

// pipe is a Watch stream with no buffer, so the server is stuck whenever the test does not read.
type pipe struct {
	grpc.ServerStream
	ctx       context.Context
	requests  chan *pb.WatchRequest
	responses chan *pb.WatchResponse
	ended     chan error
}

func (p *pipe) Context() context.Context { return p.ctx }

func (p *pipe) Recv() (*pb.WatchRequest, error) {
	select {
	case request := <-p.requests:
		return request, nil
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}

// Send encodes and decodes, as a connection does.
func (p *pipe) Send(sent *pb.WatchResponse) error {
	response := new(pb.WatchResponse)
	encoded, err := proto.Marshal(sent)
	if err := errors.Join(err, proto.Unmarshal(encoded, response)); err != nil {
		return err
	}
	select {
	case p.responses <- response:
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

func (n *fakeNode) watch(ctx context.Context, requests ...*pb.WatchCreateRequest) *pipe {
	p := &pipe{ctx: ctx, requests: make(chan *pb.WatchRequest), responses: make(chan *pb.WatchResponse), ended: make(chan error, 1)}
	go func() { p.ended <- watchService{replica: n.replica()}.Watch(p) }()
	for _, request := range requests {
		p.requests <- createRequest(request)
		<-p.responses
	}
	return p
}

func watchAll() *pb.WatchCreateRequest {
	return &pb.WatchCreateRequest{RangeEnd: []byte{0}, PrevKv: true}
}

// A Txn writes three keys in each revision. The reader stalls, and the store is restored, at random.
func TestSlowWatchersGetWholeRevisionsOnceAndInOrder(t *testing.T) {
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			g, node, ahead := newGenerator(seed), newFakeNode(), newFakeNode()
			node.follower = ahead.store
			p := node.watch(t.Context(), watchAll(), watchAll(), watchAll())
			seen, fellBehind := []int64{1, 1, 1}, false
			read := func() {
				r := <-p.responses
				for triple := range slices.Chunk(r.Events, 3) {
					seen[r.WatchId]++
					for _, e := range triple {
						if len(triple) != 3 || e.Kv.ModRevision != seen[r.WatchId] || e.PrevKv.GetVersion() != e.Kv.Version-1 {
							t.Fatalf("seed %d: got revision %d of %d events, want %d", seed, e.Kv.ModRevision, len(triple), seen[r.WatchId])
						}
					}
				}
				if r.WatchId == noWatch && r.Header.Revision > slices.Min(seen) {
					t.Fatalf("seed %d: progress to %d overtook the events %v", seed, r.Header.Revision, seen)
				}
			}
			write := func(to *fakeNode) {
				txn := nested(1, 3)
				txn.Success[0].GetRequestPut().Value = make([]byte, g.IntN(2)*g.IntN(20_000))
				must(to.service().Txn(t.Context(), txn))(t)
			}
			for round := range 8 {
				if round == 4 {
					go func() { p.requests <- progressRequest() }()
				}
				for range g.IntN(800) {
					write(node)
				}
				if g.oneIn(3) {
					write(ahead)
					ok(t, node.store.Restore(bytes.NewReader(saved(t, ahead.store))))
				}
				synctest.Wait()
				for _, w := range node.store.hub.index.byPrefix[""] {
					fellBehind = fellBehind || w.behind
					if w.feed.bytes > feedBytes {
						t.Fatalf("%d bytes wait", w.feed.bytes)
					}
				}
				for target := node.store.summary().revision - g.Int64N(2)*g.Int64N(500); slices.Min(seen) < target; {
					read()
				}
			}
			for slices.Min(seen) < node.store.summary().revision {
				read()
			}
			equal(t, "a watcher fell behind", fellBehind, true)
		})
	}
}

func TestCompactionEndsOnlyWatchersThatAreBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeNode()
		stuck, idle := node.watch(t.Context(), watchAll()), node.watch(t.Context(), &pb.WatchCreateRequest{Key: []byte("b"), PrevKv: true})
		node.put(t, "b", 0)
		<-idle.responses
		for range 30 {
			node.put(t, "a", 1<<20)
		}
		last := node.put(t, "b", 0)
		must(node.service().Compact(t.Context(), &pb.CompactionRequest{Revision: last, Physical: true}))(t)
		equal(t, "the previous version", (<-idle.responses).Events[0].PrevKv.ModRevision, 2)

		r := <-stuck.responses
		for next := int64(2); !r.Canceled; r = <-stuck.responses {
			for _, event := range r.Events {
				equal(t, "revision", event.Kv.ModRevision, next)
				next++
			}
		}
		equal(t, "compacted at", r.CompactRevision, last)
		ok(t, node.store.Recovered(1000))
		equal(t, "compacted by a recovery at", (<-idle.responses).CompactRevision, 1000)
		equal(t, "prefixes left in the index", len(node.store.hub.index.byPrefix), 0)
	})
}

func TestLargeRevisionIsFragmentedOnRequest(t *testing.T) {
	for fragment, want := range map[bool][]string{false: {"5 false"}, true: {"2 true", "2 true", "1 false"}} {
		node := newFakeNode()
		for i := range 5 {
			node.put(t, fmt.Sprint(i), 400<<10)
		}
		request := watchAll()
		request.Fragment = fragment
		p := node.watch(t.Context(), request)
		must(node.service().DeleteRange(t.Context(), &pb.DeleteRangeRequest{Key: []byte{0}, RangeEnd: []byte{0}}))(t)
		for _, message := range want {
			r := <-p.responses
			equal(t, "events, and whether more follow", fmt.Sprint(len(r.Events), r.Fragment), message)
		}
	}
}

func TestQuietWatchersAreToldOfProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, start := newFakeNode(), time.Now()
		p := node.watch(t.Context(), &pb.WatchCreateRequest{Key: []byte("a"), ProgressNotify: true},
			&pb.WatchCreateRequest{Key: []byte("c")}, &pb.WatchCreateRequest{Key: []byte("c"), ProgressNotify: true, StartRevision: 9})
		node.put(t, "a", 0)
		<-p.responses
		node.put(t, "b", 0)
		for _, want := range []time.Duration{2 * progressInterval, 3 * progressInterval} {
			equal(t, "response", <-p.responses, &pb.WatchResponse{Header: node.replica().header(3)})
			equal(t, "time", time.Since(start), want)
		}
	})
}

func TestStreamThatRequiresALeaderOutlastsOnlyAnElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeNode()
		required := metadata.Pairs(rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
		strict, patient := node.watch(metadata.NewIncomingContext(t.Context(), required)), node.watch(t.Context())
		for _, state := range []membership.State{membership.Candidate, membership.Leader, membership.Candidate} {
			node.state.Store(&state)
			elapse(2 * time.Second)
			equal(t, "streams ended", len(strict.ended), 0)
		}
		if err := <-strict.ended; !errors.Is(err, rpctypes.ErrGRPCNoLeader) {
			t.Errorf("it ended with %v", err)
		}
		elapse(time.Hour)
		equal(t, "other streams ended", len(patient.ended), 0)
	})
}

func TestShutdownEndsStreams(t *testing.T) {
	node := newFakeNode()
	server := NewServer(node.store, node, Options{})
	w := newWitness(t, connect(t, listen(t, server)))
	w.call(&pb.LeaseKeepAliveRequest{ID: 1})
	w.call(watchAll())
	server.Shutdown(t.Context())
	_, err := w.keepAlive.Recv()
	equal(t, "code", status.Code(err), codes.Unavailable)
	equal(t, "prefixes left in the index", len(node.store.hub.index.byPrefix), 0)
}

// Each put reaches one of 1,000 watchers, or all of them.
func BenchmarkPutWithWatchers(b *testing.B) {
	for _, prefixes := range []int{1000, 1} {
		b.Run(fmt.Sprint(prefixes, " prefixes"), func(b *testing.B) {
			node, client := serve(b)
			watches := make([]etcd.WatchChan, 1000)
			for i := range watches {
				watches[i] = client.Watch(b.Context(), fmt.Sprint(i%prefixes, "/"), etcd.WithPrefix())
			}
			for n := 0; b.Loop(); n++ {
				node.put(b, fmt.Sprint(n%prefixes, "/key"), 256)
				for i := n % prefixes; i < len(watches); i += prefixes {
					<-watches[i]
				}
			}
		})
	}
}
