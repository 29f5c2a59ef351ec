package admin

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc"

	"quorate.dev/quorate/raftnode/admin/adminpb"
	"quorate.dev/quorate/raftnode/membership"
)

// maxIntroduced leaves room for both sides of the largest joint configuration.
const maxIntroduced = 2 * membership.MaxMembers

// Register serves the backend. It checks the size of what callers send; who may call is for the server to check,
// and the Target for the backend.
func Register(registrar grpc.ServiceRegistrar, backend Backend) {
	adminpb.RegisterAdminServer(registrar, &server{backend: backend})
}

type server struct {
	adminpb.UnimplementedAdminServer
	backend Backend
}

func (s *server) Status(ctx context.Context, _ *adminpb.StatusRequest) (*adminpb.StatusResponse, error) {
	status, err := s.backend.Status(ctx)
	return &adminpb.StatusResponse{Status: statusToWire(status)}, errorToWire(err)
}

func (s *server) Watch(_ *adminpb.WatchRequest, stream grpc.ServerStreamingServer[adminpb.WatchResponse]) error {
	for status, err := range s.backend.Watch(stream.Context()) {
		if err != nil {
			return errorToWire(err)
		}
		if err := stream.Send(&adminpb.WatchResponse{Status: statusToWire(status)}); err != nil {
			return err
		}
	}
	return errorToWire(stream.Context().Err())
}

func (s *server) Observe(ctx context.Context, request *adminpb.ObserveRequest) (*adminpb.ObserveResponse, error) {
	status, err := s.backend.Observe(ctx, targetFromWire(request.GetTarget()))
	return &adminpb.ObserveResponse{Status: statusToWire(status)}, errorToWire(err)
}

func (s *server) Found(ctx context.Context, request *adminpb.FoundRequest) (*adminpb.FoundResponse, error) {
	members, rules, err := sideFromWire(request)
	if err != nil {
		return nil, invalid(err)
	}
	return &adminpb.FoundResponse{}, errorToWire(s.backend.Found(ctx, targetFromWire(request.GetTarget()), members, rules))
}

func (s *server) Change(ctx context.Context, request *adminpb.ChangeRequest) (*adminpb.ChangeResponse, error) {
	change, err := changeFromWire(request.GetChange())
	if err != nil {
		return nil, invalid(err)
	}
	outcome, err := s.backend.Change(ctx, targetFromWire(request.GetTarget()), change)
	return &adminpb.ChangeResponse{Outcome: string(outcome)}, errorToWire(err)
}

func (s *server) Transfer(ctx context.Context, request *adminpb.TransferRequest) (*adminpb.TransferResponse, error) {
	err := s.backend.Transfer(ctx, targetFromWire(request.GetTarget()), membership.ID(request.GetTo()))
	return &adminpb.TransferResponse{}, errorToWire(err)
}

func (s *server) Introduce(ctx context.Context, request *adminpb.IntroduceRequest) (*adminpb.IntroduceResponse, error) {
	if count := len(request.GetAddresses()); count > maxIntroduced {
		return nil, invalid(fmt.Errorf("%d addresses; the limit is %d", count, maxIntroduced))
	}
	addresses := rekey[membership.ID](request.GetAddresses())
	for id, address := range addresses {
		if len(address) > membership.MaxText {
			return nil, invalid(fmt.Errorf("the address of member %s is longer than %d bytes", id, membership.MaxText))
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, invalid(fmt.Errorf("the address of member %s, %q, is not a host:port", id, address))
		}
	}
	return &adminpb.IntroduceResponse{}, errorToWire(s.backend.Introduce(ctx, targetFromWire(request.GetTarget()), addresses))
}

func invalid(err error) error {
	return errorToWire(membership.Refuse(membership.InvalidChange, "%v", err))
}
