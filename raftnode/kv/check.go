package kv

import (
	"bytes"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"
)

// etcd's default limits. gRPC's own is higher, so that a request a little too large gets etcd's error.
const (
	maxRequestBytes = 1536 << 10
	maxMessageBytes = maxRequestBytes + 512<<10
	maxTxnOps       = 128
)

func checkSize(request proto.Message) error {
	if proto.Size(request) > maxRequestBytes {
		return rpctypes.ErrGRPCRequestTooLarge
	}
	return nil
}

func checkKey(key []byte) error {
	if len(key) == 0 {
		return rpctypes.ErrGRPCEmptyKey
	}
	return nil
}

func checkRange(request *pb.RangeRequest) error {
	if err := checkKey(request.Key); err != nil {
		return err
	}
	if request.SortOrder < pb.RangeRequest_NONE || request.SortOrder > pb.RangeRequest_DESCEND ||
		request.SortTarget < pb.RangeRequest_KEY || request.SortTarget > pb.RangeRequest_VALUE {
		return rpctypes.ErrGRPCInvalidSortOption
	}
	return nil
}

func checkPut(request *pb.PutRequest) error {
	switch err := checkKey(request.Key); {
	case err != nil:
		return err
	case request.IgnoreValue && len(request.Value) > 0:
		return rpctypes.ErrGRPCValueProvided
	case request.IgnoreLease && request.Lease != 0:
		return rpctypes.ErrGRPCLeaseProvided
	}
	return nil
}

func checkTxn(request *pb.TxnRequest) error {
	if err := checkOps(request, maxTxnOps); err != nil {
		return err
	}
	_, err := writesOfEither(request)
	return err
}

// checkOps lets a nested Txn use what the longest list of its parent leaves of the allowance. It also drops the
// fields that this version does not know: in the log, a later version might act on them where this one did not.
func checkOps(request *pb.TxnRequest, allowance int) error {
	allowance -= max(len(request.Compare), len(request.Success), len(request.Failure))
	if allowance < 0 {
		return rpctypes.ErrGRPCTooManyOps
	}
	dropUnknown(request)
	for _, compare := range request.Compare {
		if err := checkKey(dropUnknown(compare).Key); err != nil {
			return err
		}
	}
	for _, op := range slices.Concat(request.Success, request.Failure) {
		var err error
		switch op := dropUnknown(op).Request.(type) {
		case *pb.RequestOp_RequestRange:
			err = checkRange(dropUnknown(op.RequestRange))
		case *pb.RequestOp_RequestPut:
			err = checkPut(dropUnknown(op.RequestPut))
		case *pb.RequestOp_RequestDeleteRange:
			err = checkKey(dropUnknown(op.RequestDeleteRange).Key)
		case *pb.RequestOp_RequestTxn:
			err = checkOps(op.RequestTxn, allowance)
		default:
			err = rpctypes.ErrGRPCKeyNotFound
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func dropUnknown[M proto.Message](message M) M {
	message.ProtoReflect().SetUnknown(nil)
	return message
}

// writes is what some operations may put and delete.
type writes struct {
	puts    [][]byte // sorted, without repeats
	deletes []span
}

// writesOfEither lets the two branches share keys, as only one runs.
func writesOfEither(request *pb.TxnRequest) (writes, error) {
	success, err := writesOf(request.Success)
	if err != nil {
		return writes{}, err
	}
	failure, err := writesOf(request.Failure)
	puts, _ := sortedSet(append(success.puts, failure.puts...))
	return writes{puts, append(success.deletes, failure.deletes...)}, err
}

// writesOf refuses a key that is put twice, or put and deleted. Like etcd, it overlooks a deletion with an open
// end, and one in a nested Txn that follows the nested Txn with the put.
func writesOf(ops []*pb.RequestOp) (writes, error) {
	var all writes
	var ownPuts [][]byte
	for _, op := range ops {
		if put := op.GetRequestPut(); put != nil {
			ownPuts = append(ownPuts, put.Key)
		}
		if request := op.GetRequestDeleteRange(); request != nil {
			if keys := (span{request.Key, request.RangeEnd}); !keys.open() {
				all.deletes = append(all.deletes, keys)
			}
		}
	}
	for _, op := range ops {
		if request := op.GetRequestTxn(); request != nil {
			nested, err := writesOfEither(request)
			if err != nil || all.deletesAny(nested.puts) {
				return writes{}, rpctypes.ErrGRPCDuplicateKey
			}
			all = writes{append(all.puts, nested.puts...), append(all.deletes, nested.deletes...)}
		}
	}
	slices.SortFunc(ownPuts, bytes.Compare)
	puts, repeats := sortedSet(append(all.puts, ownPuts...))
	if repeats || all.deletesAny(ownPuts) {
		return writes{}, rpctypes.ErrGRPCDuplicateKey
	}
	return writes{puts, all.deletes}, nil
}

func (w writes) deletesAny(sorted [][]byte) bool {
	return slices.ContainsFunc(w.deletes, func(keys span) bool {
		i, _ := slices.BinarySearchFunc(sorted, keys.key, bytes.Compare)
		return i < len(sorted) && keys.reaches(sorted[i])
	})
}

func sortedSet(keys [][]byte) (set [][]byte, repeats bool) {
	slices.SortFunc(keys, bytes.Compare)
	set = slices.CompactFunc(keys, bytes.Equal)
	return set, len(set) < len(keys)
}

// everyOp reports whether all operations of both branches pass a test.
func everyOp(request *pb.TxnRequest, test func(*pb.RequestOp) bool) bool {
	fails := func(op *pb.RequestOp) bool { return !test(op) }
	return !slices.ContainsFunc(request.Success, fails) && !slices.ContainsFunc(request.Failure, fails)
}

func readOnly(request *pb.TxnRequest) bool {
	return everyOp(request, func(op *pb.RequestOp) bool {
		return op.GetRequestRange() != nil || op.GetRequestTxn() != nil && readOnly(op.GetRequestTxn())
	})
}

// serializable is false for a Txn that only compares: nothing in it asks for a stale answer.
func serializable(request *pb.TxnRequest) bool {
	return len(request.Success)+len(request.Failure) > 0 &&
		everyOp(request, func(op *pb.RequestOp) bool { return op.GetRequestRange().GetSerializable() })
}
