package kv

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"
)

type keyspace map[string]*mvccpb.KeyValue

// model keeps a whole map for each revision, and undoes a failed request by forgetting its map.
type model struct {
	at        []keyspace // by revision
	compacted int64
	quota     int64
	// wasted is, by revision, the cost of what it replaced and of its deletions.
	wasted []int64

	before, growth int64 // of the request in hand
}

func newModel(quota int64) *model {
	return &model{at: []keyspace{{}, {}}, wasted: []int64{0, 0}, compacted: -1, quota: quota}
}

func (m *model) revision() int64            { return int64(len(m.at)) - 1 }
func (m *model) header() *pb.ResponseHeader { return &pb.ResponseHeader{Revision: m.revision()} }
func charge(key, value []byte) int64        { return int64(len(key) + len(value) + 128) }

func (m *model) used() (used int64) {
	for _, kv := range m.at[m.revision()] {
		used += charge(kv.Key, kv.Value)
	}
	for _, wasted := range m.wasted[m.compacted+1:] {
		used += wasted
	}
	return used
}

func (m *model) call(request proto.Message) outcome {
	switch r := request.(type) {
	case *pb.CompactionRequest:
		if r.Revision <= m.compacted {
			return outcomeOf(nil, rpctypes.ErrGRPCCompacted)
		} else if r.Revision > m.revision() {
			return outcomeOf(nil, rpctypes.ErrGRPCFutureRev)
		}
		m.compacted = r.Revision
		return outcomeOf(&pb.CompactionResponse{Header: m.header()}, nil)
	case *pb.RangeRequest:
		r = proto.CloneOf(r)
		r.Revision = max(0, r.Revision)
		request = r
	}
	m.before, m.growth = m.revision(), 0
	used := m.used()
	result, _, err := m.run(opOf(request))
	if err == nil && m.growth > 0 && used+m.growth > m.quota {
		err = rpctypes.ErrGRPCNoSpace
	}
	if err != nil {
		m.at, m.wasted = m.at[:m.before+1], m.wasted[:m.before+1]
		return outcomeOf(nil, err)
	}
	result.GetHeader().Revision = m.revision()
	return outcomeOf(result, nil)
}

func (m *model) run(op *pb.RequestOp) (response, *pb.ResponseOp, error) {
	switch op := op.Request.(type) {
	case *pb.RequestOp_RequestRange:
		r, err := m.read(op.RequestRange)
		return r, &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: r}}, err
	case *pb.RequestOp_RequestPut:
		r, err := m.put(op.RequestPut)
		return r, &pb.ResponseOp{Response: &pb.ResponseOp_ResponsePut{ResponsePut: r}}, err
	case *pb.RequestOp_RequestDeleteRange:
		r := m.remove(op.RequestDeleteRange)
		return r, &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: r}}, nil
	default:
		r, err := m.txn(op.(*pb.RequestOp_RequestTxn).RequestTxn)
		return r, &pb.ResponseOp{Response: &pb.ResponseOp_ResponseTxn{ResponseTxn: r}}, err
	}
}

func (k keyspace) in(from, to []byte) (kvs []*mvccpb.KeyValue) {
	for _, key := range slices.Sorted(maps.Keys(k)) {
		if len(to) == 0 && key == string(from) || key >= string(from) && (string(to) == "\x00" || key < string(to)) {
			kvs = append(kvs, proto.CloneOf(k[key]))
		}
	}
	return kvs
}

// change sets a key, or with nil deletes it.
func (m *model) change(key []byte, kv *mvccpb.KeyValue) {
	if m.revision() == m.before {
		m.at, m.wasted = append(m.at, maps.Clone(m.at[m.before])), append(m.wasted, 0)
	}
	now := m.revision()
	if old := m.at[now][string(key)]; old != nil {
		m.wasted[now] += charge(key, old.Value)
	}
	if m.at[now][string(key)] = kv; kv == nil {
		delete(m.at[now], string(key))
		m.wasted[now] += charge(key, nil)
	}
}

func (m *model) put(r *pb.PutRequest) (*pb.PutResponse, error) {
	old := m.at[m.revision()][string(r.Key)]
	if r.Lease != 0 {
		return nil, rpctypes.ErrGRPCLeaseNotFound
	} else if (r.IgnoreValue || r.IgnoreLease) && old == nil {
		return nil, rpctypes.ErrGRPCKeyNotFound
	}
	kv := &mvccpb.KeyValue{
		Key: r.Key, Value: r.Value, Version: old.GetVersion() + 1,
		ModRevision: m.before + 1, CreateRevision: cmp.Or(old.GetCreateRevision(), m.before+1),
	}
	if r.IgnoreValue {
		kv.Value = old.Value
	}
	m.growth += charge(kv.Key, kv.Value)
	m.change(r.Key, kv)
	if !r.PrevKv {
		old = nil
	}
	return &pb.PutResponse{Header: m.header(), PrevKv: old}, nil
}

func (m *model) remove(r *pb.DeleteRangeRequest) *pb.DeleteRangeResponse {
	kvs := m.at[m.revision()].in(r.Key, r.RangeEnd)
	for _, kv := range kvs {
		m.change(kv.Key, nil)
	}
	result := &pb.DeleteRangeResponse{Header: m.header(), Deleted: int64(len(kvs))}
	if r.PrevKv {
		result.PrevKvs = kvs
	}
	return result
}

func (m *model) read(r *pb.RangeRequest) (*pb.RangeResponse, error) {
	if r.Revision > m.before {
		return nil, rpctypes.ErrGRPCFutureRev
	} else if r.Revision != 0 && r.Revision < m.compacted {
		return nil, rpctypes.ErrGRPCCompacted
	}
	kvs := m.at[cmp.Or(max(0, r.Revision), m.revision())].in(r.Key, r.RangeEnd)
	result := &pb.RangeResponse{Header: m.header(), Count: int64(len(kvs))}
	if r.CountOnly {
		return result, nil
	}
	bounds := []int64{r.MinModRevision, r.MaxModRevision, r.MinCreateRevision, r.MaxCreateRevision}
	if r.Limit > 0 && r.SortOrder == pb.RangeRequest_NONE && cmp.Or(bounds...) == 0 {
		kvs = kvs[:min(len(kvs), int(r.Limit)+1)]
	}
	kvs = slices.DeleteFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		return kv.ModRevision < bounds[0] || kv.ModRevision > cmp.Or(bounds[1], m.revision()) ||
			kv.CreateRevision < bounds[2] || kv.CreateRevision > cmp.Or(bounds[3], m.revision())
	})
	slices.SortFunc(kvs, func(a, b *mvccpb.KeyValue) int {
		return []int{1, 1, -1}[r.SortOrder] * []int{
			bytes.Compare(a.Key, b.Key), cmp.Compare(a.Version, b.Version), cmp.Compare(a.CreateRevision, b.CreateRevision),
			cmp.Compare(a.ModRevision, b.ModRevision), bytes.Compare(a.Value, b.Value),
		}[r.SortTarget]
	})
	for i, kv := range kvs {
		if result.More = r.Limit > 0 && int64(i) == r.Limit; result.More {
			break
		}
		if r.KeysOnly {
			kv.Value = nil
		}
		result.Kvs = append(result.Kvs, kv)
	}
	return result, nil
}

func (m *model) txn(r *pb.TxnRequest) (*pb.TxnResponse, error) {
	result, ops := &pb.TxnResponse{Header: &pb.ResponseHeader{}, Succeeded: true}, r.Success
	for _, c := range r.Compare {
		if !m.holds(c) {
			result.Succeeded, ops = false, r.Failure
		}
	}
	for _, op := range ops {
		_, part, err := m.run(op)
		if err != nil {
			return nil, err
		}
		result.Responses = append(result.Responses, part)
	}
	return result, nil
}

func (m *model) holds(c *pb.Compare) bool {
	kvs := m.at[m.before].in(c.Key, c.RangeEnd)
	if len(kvs) == 0 && c.Target == pb.Compare_VALUE {
		return false
	} else if len(kvs) == 0 {
		kvs = append(kvs, &mvccpb.KeyValue{})
	}
	return !slices.ContainsFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		order := []int{
			cmp.Compare(kv.Version, c.GetVersion()), cmp.Compare(kv.CreateRevision, c.GetCreateRevision()),
			cmp.Compare(kv.ModRevision, c.GetModRevision()), bytes.Compare(kv.Value, c.GetValue()), cmp.Compare(0, c.GetLease()),
		}[c.Target]
		return ![]bool{order == 0, order > 0, order < 0, order != 0}[c.Result]
	})
}
