package kv

import (
	"bytes"
	"cmp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// transaction runs one Txn in two passes. The first judges everything against the state before it, and may
// refuse. The second makes the changes, and cannot fail.
type transaction struct {
	*state
	// next is the revision of its changes.
	next int64
	// respond is false where nobody waits for the answer.
	respond bool

	// succeeded has the outcome of each Txn on the chosen path, in the order of running.
	succeeded []bool
	growth    int64
	// postponed are the parts of the response that take long to build, so that Apply need not wait for them.
	postponed []func() proto.Message
}

// txnResult is a response that may have gaps.
type txnResult struct {
	response  *pb.TxnResponse
	postponed []func() proto.Message
	// limit bounds the response's size. Without it, a small Txn that reads the store many times over could take all
	// of the member's memory.
	limit int64
}

const leastResponseLimit = 64 << 20

// finish fills the gaps. It needs no lock.
func (r txnResult) finish() (*pb.TxnResponse, error) {
	size := int64(proto.Size(r.response))
	for i := 0; i < len(r.postponed) && size <= r.limit; i++ {
		size += int64(proto.Size(r.postponed[i]()))
	}
	if size > r.limit {
		return nil, status.Errorf(codes.ResourceExhausted,
			"the answer to this Txn is over %d bytes, so it is not sent; any writes in it took effect", r.limit)
	}
	return r.response, nil
}

// transact runs a Txn. It may change the request.
func (s *state) transact(request *pb.TxnRequest, respond bool) (txnResult, error) {
	t := transaction{state: s, next: s.revision + 1, respond: respond}
	if err := t.plan(request); err != nil {
		return txnResult{}, err
	}
	if err := s.checkGrowth(t.growth); err != nil {
		return txnResult{}, err
	}
	response := t.run(request)
	if respond {
		response.Header.Revision = s.revision
	}
	return txnResult{response, t.postponed, max(leastResponseLimit, 2*s.usedBytes())}, nil
}

func branch(request *pb.TxnRequest, succeeded bool) []*pb.RequestOp {
	if succeeded {
		return request.Success
	}
	return request.Failure
}

func (t *transaction) plan(request *pb.TxnRequest) error {
	succeeded := !slices.ContainsFunc(request.Compare, t.fails)
	t.succeeded = append(t.succeeded, succeeded)
	for _, op := range branch(request, succeeded) {
		var err error
		switch op := op.Request.(type) {
		case *pb.RequestOp_RequestRange:
			if revision := op.RequestRange.Revision; revision != 0 {
				err = t.checkRevision(revision)
			}
		case *pb.RequestOp_RequestPut:
			err = t.completePut(op.RequestPut, t.get(op.RequestPut.Key, t.revision))
			t.growth += cost(op.RequestPut.Key, op.RequestPut.Value)
		case *pb.RequestOp_RequestTxn:
			err = t.plan(op.RequestTxn)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// absent is how a missing key compares.
var absent = newRecord(nil, nil, stamp{})

func (s *state) fails(compare *pb.Compare) bool {
	found := false
	for r := range s.records(span{compare.Key, compare.RangeEnd}, s.revision) {
		if !satisfies(r, compare) {
			return true
		}
		found = true
	}
	return !found && (compare.Target == pb.Compare_VALUE || !satisfies(absent, compare))
}

func satisfies(r record, compare *pb.Compare) bool {
	order := 0
	switch compare.Target {
	case pb.Compare_VERSION:
		order = cmp.Compare(r.version(), compare.GetVersion())
	case pb.Compare_CREATE:
		order = cmp.Compare(r.created(), compare.GetCreateRevision())
	case pb.Compare_MOD:
		order = cmp.Compare(r.modified(), compare.GetModRevision())
	case pb.Compare_VALUE:
		order = bytes.Compare(r.value(), compare.GetValue())
	case pb.Compare_LEASE:
		order = cmp.Compare(r.lease(), compare.GetLease())
	}
	switch compare.Result {
	case pb.Compare_EQUAL:
		return order == 0
	case pb.Compare_NOT_EQUAL:
		return order != 0
	case pb.Compare_GREATER:
		return order > 0
	case pb.Compare_LESS:
		return order < 0
	}
	return true
}

func (t *transaction) run(request *pb.TxnRequest) (response *pb.TxnResponse) {
	succeeded := t.succeeded[0]
	t.succeeded = t.succeeded[1:]
	if t.respond {
		response = &pb.TxnResponse{Header: &pb.ResponseHeader{}, Succeeded: succeeded}
	}
	for _, op := range branch(request, succeeded) {
		if result := t.runOp(op); t.respond {
			response.Responses = append(response.Responses, result)
		}
	}
	return response
}

func (t *transaction) runOp(op *pb.RequestOp) *pb.ResponseOp {
	switch op := op.Request.(type) {
	case *pb.RequestOp_RequestRange:
		if t.respond {
			return &pb.ResponseOp{Response: t.runRange(op.RequestRange)}
		}
	case *pb.RequestOp_RequestPut:
		at := t.find(op.RequestPut.Key)
		t.add(at, nextRecord(op.RequestPut, at.current, t.next))
		if t.respond {
			response := t.putResponse(op.RequestPut, at.current)
			return &pb.ResponseOp{Response: &pb.ResponseOp_ResponsePut{ResponsePut: response}}
		}
	case *pb.RequestOp_RequestDeleteRange:
		if response := t.runDelete(op.RequestDeleteRange); t.respond {
			return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: response}}
		}
	case *pb.RequestOp_RequestTxn:
		if response := t.run(op.RequestTxn); t.respond {
			return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseTxn{ResponseTxn: response}}
		}
	}
	return nil
}

func (t *transaction) runRange(request *pb.RangeRequest) *pb.ResponseOp_ResponseRange {
	result := &pb.ResponseOp_ResponseRange{}
	if len(request.RangeEnd) == 0 {
		result.ResponseRange = t.read(request)
	} else {
		view := t.view()
		t.postponed = append(t.postponed, func() proto.Message {
			result.ResponseRange = view.read(request)
			return result.ResponseRange
		})
	}
	return result
}

func (t *transaction) runDelete(request *pb.DeleteRangeRequest) *pb.DeleteRangeResponse {
	doomed := slices.Collect(t.records(span{request.Key, request.RangeEnd}, t.revision))
	for _, r := range doomed {
		t.add(t.find(r), newRecord(r.key(), nil, stamp{modified: t.next}))
	}
	if !t.respond {
		return nil
	}
	response := &pb.DeleteRangeResponse{Header: &pb.ResponseHeader{Revision: t.revision}, Deleted: int64(len(doomed))}
	if request.PrevKv {
		t.postponed = append(t.postponed, func() proto.Message {
			response.PrevKvs = keyValues(doomed...)
			return response
		})
	}
	return response
}
