package kv

import (
	"bytes"
	"cmp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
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
	postponed []func()
}

// txnResult is a response that may have gaps.
type txnResult struct {
	response  *pb.TxnResponse
	postponed []func()
}

// finish fills the gaps. It needs no lock.
func (r txnResult) finish() *pb.TxnResponse {
	for _, fill := range r.postponed {
		fill()
	}
	return r.response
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
	return txnResult{response, t.postponed}, nil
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
			err = completePut(op.RequestPut, t.get(op.RequestPut.Key, t.revision))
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
		t.postponed = append(t.postponed, func() { result.ResponseRange = view.read(request) })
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
		t.postponed = append(t.postponed, func() { response.PrevKvs = keyValues(doomed...) })
	}
	return response
}

// put is a Txn of one Put, with one search and less to allocate. It may change the request.
func (s *state) put(request *pb.PutRequest) (previous record, err error) {
	at := s.find(request.Key)
	if err := completePut(request, at.current); err != nil {
		return nil, err
	}
	if err := s.checkGrowth(cost(request.Key, request.Value)); err != nil {
		return nil, err
	}
	s.add(at, nextRecord(request, at.current, s.revision+1))
	return at.current, nil
}

// completePut checks a Put, and fills in what it leaves as it was.
func completePut(request *pb.PutRequest, current record) error {
	if request.Lease != 0 {
		// No command grants one.
		return rpctypes.ErrGRPCLeaseNotFound
	}
	if current == nil && (request.IgnoreValue || request.IgnoreLease) {
		return rpctypes.ErrGRPCKeyNotFound
	}
	if request.IgnoreValue {
		request.Value = current.value()
	}
	if request.IgnoreLease {
		request.Lease = current.lease()
	}
	return nil
}

func (s *state) checkGrowth(growth int64) error {
	if growth > 0 && growth > s.settings.Quota-s.usedBytes() {
		return rpctypes.ErrGRPCNoSpace
	}
	return nil
}

func nextRecord(request *pb.PutRequest, current record, revision int64) record {
	next := stamp{created: revision, modified: revision, version: 1, lease: request.Lease}
	if current != nil {
		next.created, next.version = current.created(), current.version()+1
	}
	return newRecord(request.Key, request.Value, next)
}

func (s *state) putResponse(request *pb.PutRequest, previous record) *pb.PutResponse {
	response := &pb.PutResponse{Header: &pb.ResponseHeader{Revision: s.revision}}
	if request.PrevKv && previous != nil {
		response.PrevKv = keyValues(previous)[0]
	}
	return response
}
