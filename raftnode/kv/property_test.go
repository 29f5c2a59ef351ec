package kv

import (
	"bytes"
	"fmt"
	"sync"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"

	"quorate.dev/quorate/raftnode"
)

// The member under test is restored and swept at random; the follower never is, and builds no responses.
func TestStoreFollowsTheModel(t *testing.T) {
	refusals := 0
	for seed := range uint64(18) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g, node := newGenerator(seed), newFakeNode()
			node.follower = NewStore()
			quota := []int64{DefaultQuota, int64(g.keys)*100 + 4000}[seed%2]
			node.configure(t, Settings{Quota: quota})
			node.store.ExpectSettings(Settings{Quota: quota})
			m := newModel(quota)
			client := pb.NewKVClient(connect(t, listen(t, NewServer(node.store, node, Options{}))))
			var captured raftnode.Snapshot
			var capturedBytes []byte

			for step := range 2000 {
				g.revision = m.revision()
				request := g.request()
				if txn, is := request.(*pb.TxnRequest); is && checkTxn(txn) != nil {
					continue
				}
				want := m.call(proto.Clone(request))
				sameOutcome(t, step, request, call(t.Context(), client, request), want)
				if got := node.store.summary().usedBytes; got != m.used() {
					t.Fatalf("step %d: %d bytes in use, want %d", step, got, m.used())
				}
				if want.Error == outcomeOf(nil, rpctypes.ErrGRPCNoSpace).Error {
					refusals++
				}

				switch g.IntN(150) {
				case 0:
					ok(t, node.store.Restore(bytes.NewReader(saved(t, node.store))))
				case 1, 2:
					ok(t, node.store.CheckSnapshot(bytes.NewReader(saved(t, node.store))))
					checkSwept(t, node.store)
				case 3, 4:
					if captured != nil && !bytes.Equal(bytesOf(t, captured), capturedBytes) {
						t.Fatalf("step %d: a snapshot changed after it was captured, or the members differed", step)
					}
					captured, capturedBytes = must(node.store.Snapshot())(t), saved(t, node.follower)
				}
			}
			equal(t, "the members' snapshots", saved(t, node.store), saved(t, node.follower))
			checkSwept(t, node.follower)
		})
	}
	if refusals == 0 {
		t.Error("no request met the quota")
	}
}

// checkSwept sweeps a store, and checks that it then holds just what the quota counts.
func checkSwept(t testing.TB, store *Store) {
	t.Helper()
	for more := true; more; {
		more = store.sweep()
	}
	s := store.view()
	held := int64(s.leases.byID.Len()) * recordOverhead
	for _, keys := range []*tree{s.live, s.deleted} {
		keys.Scan(func(e entry) bool {
			held += e.latest.cost()
			for _, r := range e.earlier() {
				held += r.cost()
			}
			return true
		})
	}
	if held != s.usedBytes() {
		t.Fatalf("the keys hold %d bytes, and the quota counts %d", held, s.usedBytes())
	}
	for _, chunk := range s.history.chunks {
		for i := range min(chunkEvents, s.history.end) {
			if r := chunk[i].record; r != nil && r.modified() < s.compacted {
				t.Fatalf("history holds revision %d after compaction at %d", r.modified(), s.compacted)
			}
		}
	}
}

// Each write moves every key on together, so any reader that sees a mix has seen half a Txn.
func TestReadersSeeWholeRevisionsWhileTheStoreChanges(t *testing.T) {
	node, ctx := newFakeNode(), t.Context()
	service := node.service()
	const keys, rounds = 100, 300
	whole := func(r *pb.RangeResponse) {
		for _, kv := range r.Kvs {
			if len(r.Kvs) != keys || kv.ModRevision != r.Header.Revision {
				t.Errorf("revision %d has %d keys, one of revision %d", r.Header.Revision, len(r.Kvs), kv.ModRevision)
				return
			}
		}
	}
	all := func() *pb.RangeRequest { return &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}} }
	readers := []func() (*pb.RangeResponse, error){
		func() (*pb.RangeResponse, error) { return service.Range(ctx, all()) },
		func() (*pb.RangeResponse, error) {
			r, err := service.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{opOf(all())}})
			if err != nil {
				return nil, err
			}
			return r.Responses[0].GetResponseRange(), nil
		},
		func() (*pb.RangeResponse, error) {
			var buffer bytes.Buffer
			if err := node.store.view().save(&buffer); err != nil {
				return nil, err
			}
			restored, err := load(&buffer)
			if err != nil {
				return nil, err
			}
			node.store.sweep()
			return restored.read(all()), nil
		},
	}

	var group sync.WaitGroup
	defer group.Wait()
	for _, read := range readers {
		group.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				r, err := read()
				if err != nil {
					t.Error(err)
					return
				}
				if whole(r); r.Header.Revision > rounds {
					return
				}
			}
		})
	}
	for round := range int64(rounds) {
		must(service.Txn(ctx, nested(1, keys)))(t)
		if round%20 == 0 {
			must(service.Compact(ctx, &pb.CompactionRequest{Revision: round}))(t)
		}
	}
}
