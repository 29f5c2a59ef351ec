package kv

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// streamChunkBytes ends a message of RangeStream. With one more key of the largest size, it still fits the 4 MiB
// that gRPC's clients accept by default.
const streamChunkBytes = 1 << 20

// kvService is etcd's KV service.
type kvService struct {
	pb.UnimplementedKVServer
	*replica
}

func (s kvService) Range(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	if err := checkRange(request); err != nil {
		return nil, err
	}
	if err := s.awaitRead(ctx, request.Serializable); err != nil {
		return nil, err
	}
	response, err := s.store.read(request)
	if err != nil {
		return nil, err
	}
	s.sign(response.Header)
	return response, nil
}

func (s kvService) RangeStream(request *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	switch err := checkRange(request); {
	case err != nil:
		return err
	case !inKeyOrder(request):
		return status.Error(codes.Unimplemented, "RangeStream does not support custom sort orders")
	case filtered(request):
		return status.Error(codes.Unimplemented, "RangeStream does not support revision filters")
	}
	if err := s.awaitRead(stream.Context(), request.Serializable); err != nil {
		return err
	}

	// Each chunk takes a new view, so that a slow client keeps no compacted data in memory.
	view := s.store.view()
	header, revision := &pb.ResponseHeader{Revision: view.revision}, view.revisionOf(request)
	keys, sent := span{request.Key, request.RangeEnd}, int64(0)
	for ; ; view = s.store.view() {
		if err := view.checkRevision(revision); err != nil {
			return err
		}
		chunk, rest := view.chunk(request, keys, revision, sent)
		response := &pb.RangeResponse{Kvs: answer(chunk, request)}
		sent += int64(len(chunk))
		last := rest == nil || !wantsMore(request, sent)
		if last {
			response.Header, response.Count = s.sign(header), sent
		}
		if rest != nil {
			keys.key = slices.Clone(rest.key())
			if last {
				response.Count += view.count(keys, revision)
				response.More = !request.CountOnly
			}
		}
		if err := stream.Send(&pb.RangeStreamResponse{RangeResponse: response}); err != nil || last {
			return err
		}
	}
}

func wantsMore(request *pb.RangeRequest, sent int64) bool {
	return !request.CountOnly && (request.Limit <= 0 || sent < request.Limit)
}

// chunk gives the records for one message of a stream, and the first that is left over, if any.
func (s *state) chunk(request *pb.RangeRequest, keys span, revision, sent int64) (chunk []record, rest record) {
	var size int64
	for r := range s.records(keys, revision) {
		if size >= streamChunkBytes || !wantsMore(request, sent+int64(len(chunk))) {
			return chunk, r
		}
		chunk = append(chunk, r)
		if request.KeysOnly {
			size += cost(r, nil)
		} else {
			size += r.cost()
		}
	}
	return chunk, nil
}

func (s kvService) Put(ctx context.Context, request *pb.PutRequest) (*pb.PutResponse, error) {
	if err := checkPut(request); err != nil {
		return nil, err
	}
	if err := checkSize(request); err != nil {
		return nil, err
	}
	if s.diskFull() {
		return nil, rpctypes.ErrGRPCNoSpace
	}
	response, err := propose[*pb.PutResponse](ctx, s.replica, encodePut(request))
	if err != nil {
		return nil, err
	}
	s.sign(response.Header)
	return response, nil
}

func (s kvService) DeleteRange(ctx context.Context, request *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	op := &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: request}}
	txn, err := s.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{op}})
	if err != nil {
		return nil, err
	}
	response := txn.Responses[0].GetResponseDeleteRange()
	response.Header = txn.Header
	return response, nil
}

func (s kvService) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := checkTxn(request); err != nil {
		return nil, err
	}
	run := s.writeTxn
	if readOnly(request) {
		run = s.readTxn
	}
	result, err := run(ctx, request)
	if err != nil {
		return nil, err
	}
	response, err := result.finish()
	if err != nil {
		return nil, err
	}
	s.sign(response.Header)
	return response, nil
}

func (r *replica) readTxn(ctx context.Context, request *pb.TxnRequest) (txnResult, error) {
	if err := r.awaitRead(ctx, serializable(request)); err != nil {
		return txnResult{}, err
	}
	return r.store.view().transact(request, true)
}

func (r *replica) writeTxn(ctx context.Context, request *pb.TxnRequest) (txnResult, error) {
	if err := checkSize(request); err != nil {
		return txnResult{}, err
	}
	if r.diskFull() && mayPut(request) {
		return txnResult{}, rpctypes.ErrGRPCNoSpace
	}
	command, err := encodeTxn(request)
	if err != nil {
		return txnResult{}, err
	}
	return propose[txnResult](ctx, r, command)
}

func mayPut(request *pb.TxnRequest) bool {
	puts := func(op *pb.RequestOp) bool {
		return op.GetRequestPut() != nil || op.GetRequestTxn() != nil && mayPut(op.GetRequestTxn())
	}
	return slices.ContainsFunc(request.Success, puts) || slices.ContainsFunc(request.Failure, puts)
}

func (s kvService) Compact(ctx context.Context, request *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	response, err := propose[*pb.CompactionResponse](ctx, s.replica, encodeCompact(request.Revision))
	if err != nil {
		return nil, err
	}
	if request.Physical {
		if err := s.sweepAll(ctx); err != nil {
			return nil, err
		}
	}
	s.sign(response.Header)
	return response, nil
}
