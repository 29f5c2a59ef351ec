package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// stocked serves revision 6, compacted at 3: a=3 (2, then 5), b=1 (3) and d=2 (6). c came and went at 4 and 6.
func stocked(t *testing.T) (*fakeNode, *etcd.Client) {
	node, client := serve(t)
	for _, op := range []etcd.Op{
		etcd.OpPut("a", "0"), etcd.OpPut("b", "1"), etcd.OpPut("c", "9"), etcd.OpPut("a", "3"),
		txnOf(etcd.OpDelete("c"), etcd.OpPut("d", "2")),
	} {
		must(client.Do(t.Context(), op))(t)
	}
	must(client.Compact(t.Context(), 3))(t)
	return node, client
}

func txnOf(ops ...etcd.Op) etcd.Op         { return etcd.OpTxn(nil, ops, nil) }
func getAll(opts ...etcd.OpOption) etcd.Op { return etcd.OpGet("", append(opts, etcd.WithPrefix())...) }

func listed(kvs ...*mvccpb.KeyValue) string {
	var pairs []string
	for _, kv := range kvs {
		if kv != nil {
			pairs = append(pairs, fmt.Sprintf("%s=%s", kv.Key, kv.Value))
		}
	}
	return fmt.Sprint(pairs)
}

func described(r etcd.OpResponse) string {
	switch {
	case r.Get() != nil:
		return fmt.Sprintf("%s of %d%s", listed(r.Get().Kvs...), r.Get().Count, map[bool]string{true: ", more"}[r.Get().More])
	case r.Put() != nil:
		return fmt.Sprintf("replaced %s at %d", listed(r.Put().PrevKv), r.Put().Header.Revision)
	case r.Del() != nil:
		return fmt.Sprintf("deleted %d %s at %d", r.Del().Deleted, listed(r.Del().PrevKvs...), r.Del().Header.Revision)
	}
	return fmt.Sprintf("%t at %d", r.Txn().Succeeded, r.Txn().Header.Revision)
}

func TestRequests(t *testing.T) {
	const unchanged = "[a=3 b=1 d=2]"
	aIs := func(value string) []etcd.Cmp { return []etcd.Cmp{etcd.Compare(etcd.Value("a"), "=", value)} }
	putX, putY := []etcd.Op{etcd.OpPut("x", "x")}, []etcd.Op{etcd.OpPut("y", "y")}
	for _, c := range []struct {
		name        string
		op          etcd.Op
		want, after string
	}{
		{"get", etcd.OpGet("a"), "[a=3] of 1", unchanged},
		{"get deleted", etcd.OpGet("c"), "[] of 0", unchanged},
		{"range", etcd.OpGet("a", etcd.WithRange("d")), "[a=3 b=1] of 2", unchanged},
		{"backwards range", etcd.OpGet("d", etcd.WithRange("a")), "[] of 0", unchanged},
		{"past", getAll(etcd.WithRev(4)), "[a=0 b=1 c=9] of 3", unchanged},
		{"page of the past", getAll(etcd.WithRev(5), etcd.WithLimit(1)), "[a=3] of 3, more", unchanged},
		{"count", getAll(etcd.WithCountOnly()), "[] of 3", unchanged},
		{"keys", getAll(etcd.WithKeysOnly()), "[a= b= d=] of 3", unchanged},
		{"sort", getAll(etcd.WithSort(etcd.SortByValue, etcd.SortDescend), etcd.WithLimit(2)), "[a=3 d=2] of 3, more", unchanged},
		{"filter", getAll(etcd.WithMinModRev(4), etcd.WithMaxCreateRev(5)), "[a=3] of 3", unchanged},
		{"put", etcd.OpPut("a", "4", etcd.WithPrevKV()), "replaced [a=3] at 7", "[a=4 b=1 d=2]"},
		{"touch", etcd.OpPut("a", "", etcd.WithIgnoreValue()), "replaced [] at 7", unchanged},
		{"delete", etcd.OpDelete("b", etcd.WithFromKey(), etcd.WithPrevKV()), "deleted 2 [b=1 d=2] at 7", "[a=3]"},
		{"delete nothing", etcd.OpDelete("c"), "deleted 0 [] at 6", unchanged},
		{"then", etcd.OpTxn(aIs("3"), putX, putY), "true at 7", "[a=3 b=1 d=2 x=x]"},
		{"else", etcd.OpTxn(aIs("4"), putX, putY), "false at 7", "[a=3 b=1 d=2 y=y]"},
		{"nested compares see the start", txnOf(etcd.OpDelete("a"), etcd.OpTxn(aIs("3"), putX, putY)), "true at 7", "[b=1 d=2 x=x]"},
		{
			"a value is kept across its deletion",
			txnOf(etcd.OpDelete("b", etcd.WithFromKey()), etcd.OpPut("b", "", etcd.WithIgnoreValue())), "true at 7", "[a=3 b=1]",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, client := stocked(t)
			equal(t, "answer", described(must(client.Do(t.Context(), c.op))(t)), c.want)
			equal(t, "store", listed(must(client.Do(t.Context(), getAll()))(t).Get().Kvs...), c.after)
		})
	}
}

func TestRefusedRequestsChangeNothing(t *testing.T) {
	node, client := stocked(t)
	before := saved(t, node.store)
	put, large := etcd.OpPut("x", "x"), etcd.OpPut("x", strings.Repeat("v", 1536<<10))
	many := make([]etcd.Op, 129)
	for i := range many {
		many[i] = etcd.OpPut(fmt.Sprint(i), "")
	}
	for _, c := range []struct {
		name string
		op   etcd.Op
		want error
	}{
		{"no key", etcd.OpPut("", "x"), rpctypes.ErrEmptyKey},
		{"compacted", getAll(etcd.WithRev(2)), rpctypes.ErrCompacted},
		{"future", txnOf(put, getAll(etcd.WithRev(7))), rpctypes.ErrFutureRev},
		{"lease", txnOf(put, etcd.OpPut("y", "", etcd.WithLease(1))), rpctypes.ErrLeaseNotFound},
		{"no value to keep", txnOf(put, etcd.OpPut("c", "", etcd.WithIgnoreValue())), rpctypes.ErrKeyNotFound},
		{"value given and kept", etcd.OpPut("a", "x", etcd.WithIgnoreValue()), rpctypes.ErrValueProvided},
		{"put twice", txnOf(put, txnOf(put)), rpctypes.ErrDuplicateKey},
		{"put and deleted", txnOf(put, etcd.OpDelete("w", etcd.WithRange("y"))), rpctypes.ErrDuplicateKey},
		{"too many", txnOf(many...), rpctypes.ErrTooManyOps},
		{"too many with nesting", txnOf(txnOf(many[:128]...)), rpctypes.ErrTooManyOps},
		{"large put", large, rpctypes.ErrRequestTooLarge},
		{"large txn", txnOf(large), rpctypes.ErrRequestTooLarge},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := client.Do(t.Context(), c.op); !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}
			equal(t, "store", saved(t, node.store), before)
		})
	}
}

func TestWhatEachRequestAsksOfTheNode(t *testing.T) {
	node, client := stocked(t)
	stale := getAll(etcd.WithSerializable())
	for _, c := range []struct {
		name             string
		op               etcd.Op
		proposals, reads int64
	}{
		{"get", getAll(), 0, 1},
		{"serializable get", stale, 0, 0},
		{"nested reads", txnOf(stale, txnOf(getAll())), 0, 1},
		{"serializable reads", txnOf(stale), 0, 0},
		{"only compares", etcd.OpTxn([]etcd.Cmp{etcd.Compare(etcd.Version("a"), ">", 0)}, nil, nil), 0, 1},
		{"write in the other branch", etcd.OpTxn(nil, []etcd.Op{stale}, []etcd.Op{txnOf(etcd.OpDelete("a"))}), 1, 0},
	} {
		node.proposals.Store(0)
		node.reads.Store(0)
		must(client.Do(t.Context(), c.op))(t)
		equal(t, c.name, []int64{node.proposals.Load(), node.reads.Load()}, []int64{c.proposals, c.reads})
	}
}

func TestHeadersNameTheMember(t *testing.T) {
	_, client := serve(t)
	ctx := t.Context()
	for i, header := range []*pb.ResponseHeader{
		must(client.Put(ctx, "a", ""))(t).Header, must(client.Get(ctx, "a"))(t).Header,
		must(client.Delete(ctx, "b"))(t).Header, must(client.Txn(ctx).Commit())(t).Header,
		must(client.Compact(ctx, 2))(t).Header, must(client.AlarmList(ctx))(t).Header,
	} {
		equal(t, fmt.Sprint("header ", i), header, &pb.ResponseHeader{ClusterId: 9, MemberId: 7, Revision: 2, RaftTerm: 3})
	}
}

func TestStreamOfManyMessagesEqualsRange(t *testing.T) {
	node, client := serve(t)
	for i := range 40 {
		must(client.Put(t.Context(), fmt.Sprint(i), strings.Repeat("v", 100<<10)))(t)
	}
	for _, limit := range []int64{0, 11, 22, 39, 40, 41} {
		request := &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}, Limit: limit}
		got, messages := streamed(t.Context(), pb.NewKVClient(client.ActiveConnection()), request)
		want := outcomeOf(node.service().Range(t.Context(), request))
		sameOutcome(t, 0, request, got, want)
		equal(t, "messages", messages, (len(want.Response.(*pb.RangeResponse).Kvs)+10)/11)
	}
}

// interruptedStream runs a function after the first message.
type interruptedStream struct {
	pb.KV_RangeStreamServer
	t         *testing.T
	interrupt func()
	kvs       []*mvccpb.KeyValue
}

func (s *interruptedStream) Context() context.Context { return s.t.Context() }

func (s *interruptedStream) Send(r *pb.RangeStreamResponse) error {
	if len(s.kvs) == 0 {
		s.interrupt()
	}
	s.kvs = append(s.kvs, r.RangeResponse.Kvs...)
	return nil
}

func TestStreamStaysAtItsRevision(t *testing.T) {
	for _, c := range []struct {
		compact bool
		keys    int
		err     error
	}{{false, 2, nil}, {true, 1, rpctypes.ErrGRPCCompacted}} {
		node, client := serve(t)
		must(client.Put(t.Context(), "a", strings.Repeat("v", streamChunkBytes)))(t)
		must(client.Put(t.Context(), "b", ""))(t)
		stream := &interruptedStream{t: t, interrupt: func() {
			if revision := must(client.Delete(t.Context(), "b"))(t).Header.Revision; c.compact {
				must(client.Compact(t.Context(), revision))(t)
			}
		}}
		err := node.service().RangeStream(&pb.RangeRequest{Key: []byte("a"), RangeEnd: []byte("z")}, stream)
		if len(stream.kvs) != c.keys || !errors.Is(err, c.err) {
			t.Errorf("got %d keys and %v, want %+v", len(stream.kvs), err, c)
		}
	}
}

func TestTxnCannotMultiplyTheStore(t *testing.T) {
	_, client := serve(t)
	must(client.Put(t.Context(), "a", strings.Repeat("v", 1<<20)))(t)
	for _, get := range []etcd.Op{etcd.OpGet("a"), getAll()} {
		_, err := client.Do(t.Context(), txnOf(slices.Repeat([]etcd.Op{get}, 128)...))
		equal(t, "code", status.Code(err), codes.ResourceExhausted)
	}
}

func TestUnknownFieldsStayOutOfTheLog(t *testing.T) {
	build := func(unknown []byte) []byte {
		put, compare := &pb.PutRequest{Key: []byte("a")}, &pb.Compare{Key: []byte("a")}
		request := &pb.TxnRequest{Compare: []*pb.Compare{compare}, Failure: []*pb.RequestOp{opOf(put)}}
		for _, message := range []proto.Message{put, compare, request, request.Failure[0]} {
			message.ProtoReflect().SetUnknown(unknown)
		}
		ok(t, checkTxn(request))
		return must(encodeTxn(request))(t)
	}
	equal(t, "command", build(append(protowire.AppendTag(nil, 99, protowire.VarintType), 1)), build(nil))
}
