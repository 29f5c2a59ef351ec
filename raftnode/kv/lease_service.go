package kv

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// waitingRenewals of one stream share a command. Some clients open a stream for each, and pay for the room each time.
const waitingRenewals = 127

// leaseService is etcd's Lease service.
type leaseService struct {
	pb.UnimplementedLeaseServer
	*replica
}

func (s leaseService) LeaseGrant(ctx context.Context, request *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	switch {
	case request.TTL > mostTTL:
		return nil, rpctypes.ErrGRPCLeaseTTLTooLarge
	case s.diskFull():
		return nil, rpctypes.ErrGRPCNoSpace
	}
	id := request.ID
	if id == 0 {
		id = 1 + rand.Int64N(math.MaxInt64)
	}
	response, err := propose[*pb.LeaseGrantResponse](ctx, s.replica, encodeNumbers(kindGrant, id, max(request.TTL, leastTTL)))
	if err != nil {
		return nil, err
	}
	s.sign(response.Header)
	return response, nil
}

func (s leaseService) LeaseRevoke(ctx context.Context, request *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	response, err := propose[*pb.LeaseRevokeResponse](ctx, s.replica, encodeNumbers(kindRevoke, request.ID))
	if err != nil {
		return nil, err
	}
	s.sign(response.Header)
	return response, nil
}

func (s leaseService) LeaseKeepAlive(stream pb.Lease_LeaseKeepAliveServer) error {
	ctx, end := s.streamContext(stream.Context())
	defer end(nil)
	requests := receive(ctx, end, waitingRenewals, func() (int64, error) {
		request, err := stream.Recv()
		return request.GetID(), err
	})
	for {
		// All that came during one command go in the next.
		ids, err := gather(ctx, requests)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		renewed, err := propose[renewals](ctx, s.replica, encodeNumbers(kindRenew, ids...))
		if err != nil {
			return causeOr(ctx, err)
		}
		header := s.header(renewed.revision)
		for i, id := range ids {
			if err := stream.Send(&pb.LeaseKeepAliveResponse{Header: header, ID: id, TTL: renewed.ttls[i]}); err != nil {
				return err
			}
		}
	}
}

// gather waits for one id, and adds those that are there already.
func gather(ctx context.Context, requests <-chan int64) ([]int64, error) {
	select {
	case <-ctx.Done():
		return nil, causeOr(ctx, nil)
	case id, open := <-requests:
		if !open {
			return nil, io.EOF
		}
		ids := []int64{id}
		for range len(requests) {
			ids = append(ids, <-requests)
		}
		return ids, nil
	}
}

func (s leaseService) LeaseTimeToLive(ctx context.Context, request *pb.LeaseTimeToLiveRequest) (*pb.LeaseTimeToLiveResponse, error) {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	if err := s.awaitRead(ctx, false); err != nil {
		return nil, err
	}
	view := s.store.view()
	response := &pb.LeaseTimeToLiveResponse{Header: s.header(view.revision), ID: request.ID, TTL: -1}
	l, exists := view.leases.get(request.ID)
	if !exists {
		return response, nil
	}
	answer, err := s.node.CallLeader(ctx, Name, appendNumbers([]byte{callRemaining}, l.id))
	if err != nil {
		return nil, clientError(err)
	}
	if decodeNumbers(answer, &response.TTL) != nil {
		// The leader has not applied the grant yet, or has just applied the end.
		response.TTL = l.remaining()
	}
	response.GrantedTTL = l.ttl
	if request.Keys {
		response.Keys = view.leases.keys(l.id)
	}
	return response, nil
}

func (s leaseService) LeaseLeases(ctx context.Context, _ *pb.LeaseLeasesRequest) (*pb.LeaseLeasesResponse, error) {
	if err := s.awaitRead(ctx, false); err != nil {
		return nil, err
	}
	view := s.store.view()
	response := &pb.LeaseLeasesResponse{Header: s.header(view.revision)}
	for _, l := range view.leases.soonestFirst(func(lease) bool { return true }) {
		response.Leases = append(response.Leases, &pb.LeaseStatus{ID: l.id})
	}
	return response, nil
}
