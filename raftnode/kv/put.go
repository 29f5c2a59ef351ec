package kv

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// put is a Txn of one Put, with one search and less to allocate. It may change the request.
func (s *state) put(request *pb.PutRequest) (previous record, err error) {
	at := s.find(request.Key)
	if err := s.completePut(request, at.current); err != nil {
		return nil, err
	}
	if err := s.checkGrowth(cost(request.Key, request.Value)); err != nil {
		return nil, err
	}
	s.add(at, nextRecord(request, at.current, s.revision+1))
	return at.current, nil
}

// completePut checks a Put, and fills in what it leaves as it was.
func (s *state) completePut(request *pb.PutRequest, current record) error {
	if request.Lease != 0 {
		if _, exists := s.leases.get(request.Lease); !exists {
			return rpctypes.ErrGRPCLeaseNotFound
		}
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
