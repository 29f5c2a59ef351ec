package kv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// generator makes random requests on few keys, so that they meet.
type generator struct {
	*rand.Rand
	keys int
	// revision is the store's, roughly.
	revision int64
	// invalid lets through requests that are wrong whatever the store holds.
	invalid bool
	// leases makes puts name one more often.
	leases bool
}

func newGenerator(seed uint64) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 0)), keys: []int{4, 12, 200}[seed%3], revision: 1}
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }
func (g *generator) misbehaves() bool { return g.invalid && g.oneIn(60) }
func (g *generator) value() []byte {
	return []byte([]string{"", "a", "b", "ab", "\x00\xff"}[g.IntN(5)])
}
func (g *generator) recent() int64 { return g.revision + 1 - g.Int64N(1+g.Int64N(40)) }

func (g *generator) lease() int64 { return []int64{-3, 1, 5}[g.IntN(3)] }

func (g *generator) key() []byte {
	if g.misbehaves() {
		return nil
	}
	n := g.IntN(g.keys)
	return fmt.Appendf(nil, "%03d%s", n/2, []string{"", "\x00"}[n%2])
}

func (g *generator) span() (key, end []byte) {
	switch g.IntN(6) {
	case 0:
		return []byte{0}, []byte{0}
	case 1:
		return g.key(), []byte{0}
	case 2, 3:
		return g.key(), g.key()
	}
	return g.key(), nil
}

func (g *generator) recentOrNone(oneIn int) int64 {
	if g.oneIn(oneIn) {
		return g.recent()
	}
	return 0
}

func (g *generator) rangeRequest() *pb.RangeRequest {
	r := &pb.RangeRequest{
		Revision: g.recentOrNone(2), KeysOnly: g.oneIn(5), CountOnly: g.oneIn(8), Serializable: g.oneIn(3),
		MinModRevision: g.recentOrNone(12), MaxModRevision: g.recentOrNone(12),
		MinCreateRevision: g.recentOrNone(12), MaxCreateRevision: g.recentOrNone(12),
	}
	r.Key, r.RangeEnd = g.span()
	if g.oneIn(2) {
		r.Limit = g.Int64N(7) - 1
	}
	if g.oneIn(3) {
		r.SortOrder, r.SortTarget = pb.RangeRequest_SortOrder(g.IntN(3)), pb.RangeRequest_SortTarget(g.IntN(5))
	}
	if g.misbehaves() {
		r.SortOrder, r.SortTarget = pb.RangeRequest_SortOrder(g.IntN(5)), pb.RangeRequest_SortTarget(g.IntN(7))
	}
	if g.oneIn(40) {
		r.Revision = -g.Int64N(3)
	}
	return r
}

func (g *generator) put(mayIgnore bool) *pb.PutRequest {
	r := &pb.PutRequest{Key: g.key(), PrevKv: g.oneIn(2)}
	r.IgnoreValue, r.IgnoreLease = mayIgnore && g.oneIn(12), mayIgnore && g.oneIn(12)
	if !r.IgnoreValue || g.invalid && g.oneIn(5) {
		r.Value = g.value()
	}
	if !r.IgnoreLease && g.oneIn(40) || g.misbehaves() {
		r.Lease = 5
	}
	if g.leases && !r.IgnoreLease && g.oneIn(2) {
		r.Lease = g.lease()
	}
	return r
}

func (g *generator) deleteRange() *pb.DeleteRangeRequest {
	r := &pb.DeleteRangeRequest{Key: g.key(), PrevKv: g.oneIn(2)}
	if g.oneIn(max(2, g.keys/6)) {
		r.Key, r.RangeEnd = g.span()
	}
	return r
}

func (g *generator) compare() *pb.Compare {
	c := &pb.Compare{Target: pb.Compare_CompareTarget(g.IntN(5)), Result: pb.Compare_CompareResult(g.IntN(4))}
	c.Key, c.RangeEnd = g.span()
	operand := c.Target
	if g.misbehaves() {
		c.Target, c.Result = pb.Compare_CompareTarget(g.IntN(7)), pb.Compare_CompareResult(g.IntN(6))
	}
	switch operand {
	case pb.Compare_VERSION:
		c.TargetUnion = &pb.Compare_Version{Version: g.Int64N(3)}
	case pb.Compare_CREATE:
		c.TargetUnion = &pb.Compare_CreateRevision{CreateRevision: g.recentOrNone(2)}
	case pb.Compare_MOD:
		c.TargetUnion = &pb.Compare_ModRevision{ModRevision: g.recentOrNone(2)}
	case pb.Compare_VALUE:
		c.TargetUnion = &pb.Compare_Value{Value: g.value()}
	case pb.Compare_LEASE:
		c.TargetUnion = &pb.Compare_Lease{Lease: g.Int64N(2)}
	}
	return c
}

// txn either deletes or has puts that keep a value or lease: etcd crashes if such a put follows its key's deletion.
func (g *generator) txn(depth int, deletes bool) *pb.TxnRequest {
	r := &pb.TxnRequest{Success: g.ops(depth, deletes), Failure: g.ops(depth, deletes)}
	for range g.IntN(3) {
		r.Compare = append(r.Compare, g.compare())
	}
	return r
}

func (g *generator) ops(depth int, deletes bool) (ops []*pb.RequestOp) {
	for range g.IntN(4) {
		switch n := g.IntN(7); {
		case g.misbehaves() && g.oneIn(3):
			ops = append(ops, &pb.RequestOp{})
		case n < 2:
			ops = append(ops, opOf(g.put(!deletes)))
		case n < 3 && deletes:
			ops = append(ops, opOf(g.deleteRange()))
		case n < 5 && depth > 0:
			ops = append(ops, opOf(g.txn(depth-1, deletes)))
		default:
			ops = append(ops, opOf(g.rangeRequest()))
		}
	}
	return ops
}

func (g *generator) request() proto.Message {
	switch n := g.IntN(100); {
	case n < 32:
		return g.put(true)
	case n < 40:
		return g.deleteRange()
	case n < 68:
		return g.rangeRequest()
	case n < 98:
		return g.txn(g.IntN(3), g.oneIn(2))
	}
	return &pb.CompactionRequest{Revision: g.recent(), Physical: g.oneIn(4)}
}

func opOf(request proto.Message) *pb.RequestOp {
	switch r := request.(type) {
	case *pb.RangeRequest:
		return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}}
	case *pb.PutRequest:
		return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: r}}
	case *pb.DeleteRangeRequest:
		return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: r}}
	default:
		return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: r.(*pb.TxnRequest)}}
	}
}

type response interface {
	proto.Message
	GetHeader() *pb.ResponseHeader
}

// outcome is an answer without the name of who gave it.
type outcome struct {
	Response response
	Error    string
}

func outcomeOf(r response, err error) outcome {
	if err != nil {
		return outcome{Error: status.Convert(err).String()}
	}
	header := r.GetHeader()
	header.ClusterId, header.MemberId, header.RaftTerm = 0, 0, 0
	return outcome{Response: r}
}

func sameOutcome(t testing.TB, step int, request proto.Message, got, want outcome) {
	t.Helper()
	if got.Error != want.Error || !proto.Equal(got.Response, want.Response) {
		t.Fatalf("step %d: %T %v\n got %v\nwant %v", step, request, request, got, want)
	}
}

func call(ctx context.Context, client pb.KVClient, request proto.Message) outcome {
	switch r := request.(type) {
	case *pb.RangeRequest:
		return outcomeOf(client.Range(ctx, r))
	case *pb.PutRequest:
		return outcomeOf(client.Put(ctx, r))
	case *pb.DeleteRangeRequest:
		return outcomeOf(client.DeleteRange(ctx, r))
	case *pb.TxnRequest:
		return outcomeOf(client.Txn(ctx, r))
	default:
		return outcomeOf(client.Compact(ctx, r.(*pb.CompactionRequest)))
	}
}
