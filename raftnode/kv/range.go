package kv

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// checkRevision refuses a revision that cannot be read.
func (s *state) checkRevision(revision int64) error {
	switch {
	case revision > s.revision:
		return rpctypes.ErrGRPCFutureRev
	case revision < s.compacted:
		return rpctypes.ErrGRPCCompacted
	}
	return nil
}

// revisionOf gives the revision that a request reads.
func (s *state) revisionOf(request *pb.RangeRequest) int64 {
	if request.Revision <= 0 {
		return s.revision
	}
	return request.Revision
}

// read answers a Range whose revision has been checked.
func (s *state) read(request *pb.RangeRequest) *pb.RangeResponse {
	keys, revision := span{request.Key, request.RangeEnd}, s.revisionOf(request)
	response := &pb.RangeResponse{Header: &pb.ResponseHeader{Revision: s.revision}}
	if request.CountOnly {
		response.Count = s.count(keys, revision)
		return response
	}

	enough := enoughFor(request)
	found := make([]record, 0, 1)
	for r := range s.records(keys, revision) {
		if int64(len(found)) > enough {
			response.Count = s.count(keys, revision)
			break
		}
		response.Count++
		if within(r.modified(), request.MinModRevision, request.MaxModRevision) &&
			within(r.created(), request.MinCreateRevision, request.MaxCreateRevision) {
			found = append(found, r)
		}
	}
	if !inKeyOrder(request) {
		sortRecords(found, request)
	}
	if request.Limit > 0 && int64(len(found)) > request.Limit {
		found, response.More = found[:request.Limit], true
	}
	response.Kvs = answer(found, request)
	return response
}

// enoughFor says how many matches may be gathered before one more settles the answer.
func enoughFor(request *pb.RangeRequest) int64 {
	// Given a sort target but no order and no filter, etcd cuts first and sorts after.
	cutsFirst := request.SortOrder == pb.RangeRequest_NONE && !filtered(request)
	if request.Limit > 0 && (inKeyOrder(request) || cutsFirst) {
		return request.Limit
	}
	return math.MaxInt64
}

func inKeyOrder(request *pb.RangeRequest) bool {
	return request.SortTarget == pb.RangeRequest_KEY && request.SortOrder != pb.RangeRequest_DESCEND
}

func filtered(request *pb.RangeRequest) bool {
	return request.MinModRevision|request.MaxModRevision|request.MinCreateRevision|request.MaxCreateRevision != 0
}

// within treats a bound of zero as none.
func within(revision, lowest, highest int64) bool {
	return revision >= lowest && (highest == 0 || revision <= highest)
}

func sortRecords(records []record, request *pb.RangeRequest) {
	slices.SortFunc(records, func(a, b record) int {
		if request.SortOrder == pb.RangeRequest_DESCEND {
			a, b = b, a
		}
		switch request.SortTarget {
		case pb.RangeRequest_VERSION:
			return cmp.Compare(a.version(), b.version())
		case pb.RangeRequest_CREATE:
			return cmp.Compare(a.created(), b.created())
		case pb.RangeRequest_MOD:
			return cmp.Compare(a.modified(), b.modified())
		case pb.RangeRequest_VALUE:
			return bytes.Compare(a.value(), b.value())
		default:
			return bytes.Compare(a, b)
		}
	})
}

// answer gives as much of each record as a Range asks for.
func answer(records []record, request *pb.RangeRequest) []*mvccpb.KeyValue {
	kvs := keyValues(records...)
	if request.KeysOnly {
		for _, kv := range kvs {
			kv.Value = nil
			// etcd reads the lease only where it has to read the value.
			if request.SortTarget != pb.RangeRequest_VALUE {
				kv.Lease = 0
			}
		}
	}
	return kvs
}

// keyValues shares the records' memory.
func keyValues(records ...record) []*mvccpb.KeyValue {
	block := make([]mvccpb.KeyValue, len(records))
	kvs := make([]*mvccpb.KeyValue, len(records))
	for i, r := range records {
		kvs[i] = r.fill(&block[i])
	}
	return kvs
}

func (r record) fill(kv *mvccpb.KeyValue) *mvccpb.KeyValue {
	kv.Key, kv.Value, kv.Lease = r.key(), r.value(), r.lease()
	kv.CreateRevision, kv.ModRevision, kv.Version = r.created(), r.modified(), r.version()
	return kv
}
