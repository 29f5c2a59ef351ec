package kv

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

// requestTimeout is how long a call with no deadline waits for a quorum. It is etcd's default.
const requestTimeout = 7 * time.Second

// errGoElsewhere has the one wording on which etcd's Go client sends a write again, so it may be given only for
// a request that has certainly had no effect.
var errGoElsewhere = status.Error(codes.Unavailable, "there is no connection available")

// replica is a store together with the node that replicates it. Its errors are fit for etcd's clients.
type replica struct {
	store   *Store
	node    Node
	timeout time.Duration
	// stopping ends when the server starts to shut down.
	stopping context.Context
}

func (r *replica) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, r.timeout)
}

// propose sends a command through the log, and gives the store's result or refusal.
func propose[Result any](ctx context.Context, r *replica, command []byte) (none Result, err error) {
	ctx, cancel := r.bound(ctx)
	defer cancel()
	result, err := r.node.Propose(ctx, Name, command)
	if err != nil {
		return none, clientError(err)
	}
	switch result := result.(type) {
	case Result:
		return result, nil
	case error:
		return none, result
	default:
		return none, status.Errorf(codes.Internal, "the state machine named %q is not a key-value store", Name)
	}
}

// awaitRead returns once the store is fresh enough for a read.
func (r *replica) awaitRead(ctx context.Context, serializable bool) error {
	if serializable {
		switch r.node.Status().State {
		case membership.Follower, membership.Candidate, membership.Leader:
			return nil
		default:
			// Its data would never get any fresher.
			return errGoElsewhere
		}
	}
	ctx, cancel := r.bound(ctx)
	defer cancel()
	if err := r.node.Read(ctx); err != nil {
		return clientError(err)
	}
	return nil
}

// diskFull reports whether the little room that is left must be kept for deletes and compaction.
func (r *replica) diskFull() bool { return r.node.Status().Problem != "" }

// clientError translates an error of the node. Those of unknown outcome come first, in case one wraps another.
func clientError(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return rpctypes.ErrGRPCTimeout
	case errors.Is(err, context.Canceled):
		return rpctypes.ErrGRPCCanceled
	case errors.Is(err, raftnode.ErrUnknownOutcome):
		return rpctypes.ErrGRPCTimeoutDueToLeaderFail
	case errors.Is(err, raftnode.ErrNotMember), errors.Is(err, raftnode.ErrStopped):
		return errGoElsewhere
	case errors.Is(err, raftnode.ErrNotLeader):
		return rpctypes.ErrGRPCNoLeader
	case errors.Is(err, raftnode.ErrBusy):
		return rpctypes.ErrGRPCRequestTooManyRequests
	case errors.Is(err, raftnode.ErrTooLarge):
		return rpctypes.ErrGRPCRequestTooLarge
	default:
		return status.Error(codes.Unknown, err.Error())
	}
}

// sign says in a header who answers.
func (r *replica) sign(header *pb.ResponseHeader) *pb.ResponseHeader {
	node := r.node.Status()
	header.ClusterId, header.MemberId, header.RaftTerm = uint64(node.Cluster), uint64(node.ID), node.Ballot.Round
	return header
}

func (r *replica) header(revision int64) *pb.ResponseHeader {
	return r.sign(&pb.ResponseHeader{Revision: revision})
}

func (r *replica) presentHeader() *pb.ResponseHeader { return r.header(r.store.hub.present()) }
