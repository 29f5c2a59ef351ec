package kv

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var (
	errMembership = status.Error(codes.FailedPrecondition,
		"members are not changed through etcd's API: edit the RaftCluster, or without Kubernetes use `raftnode add` and `raftnode remove`")
	errNoUsers = status.Error(codes.FailedPrecondition,
		"Quorate has no users or roles: every client with a trusted certificate may read and write every key")
)

// only describes a service that refuses all its unary calls but those named.
func only(service grpc.ServiceDesc, refusal error, served ...string) *grpc.ServiceDesc {
	service.Methods = slices.Clone(service.Methods)
	for i, method := range service.Methods {
		if !slices.Contains(served, method.MethodName) {
			service.Methods[i].Handler = func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
				return nil, refusal
			}
		}
	}
	return &service
}

// authService is etcd's Auth service with authentication off.
type authService struct {
	pb.UnimplementedAuthServer
	*replica
}

var authServed = []string{"AuthStatus", "AuthDisable", "Authenticate", "UserList", "RoleList"}

func (s authService) AuthStatus(context.Context, *pb.AuthStatusRequest) (*pb.AuthStatusResponse, error) {
	return &pb.AuthStatusResponse{Header: s.presentHeader(), AuthRevision: 1}, nil
}

func (s authService) AuthDisable(context.Context, *pb.AuthDisableRequest) (*pb.AuthDisableResponse, error) {
	return &pb.AuthDisableResponse{Header: s.presentHeader()}, nil
}

// Authenticate gives the error on which a client that has a password goes on without it.
func (authService) Authenticate(context.Context, *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	return nil, rpctypes.ErrGRPCAuthNotEnabled
}

func (s authService) UserList(context.Context, *pb.AuthUserListRequest) (*pb.AuthUserListResponse, error) {
	return &pb.AuthUserListResponse{Header: s.presentHeader()}, nil
}

func (s authService) RoleList(context.Context, *pb.AuthRoleListRequest) (*pb.AuthRoleListResponse, error) {
	return &pb.AuthRoleListResponse{Header: s.presentHeader()}, nil
}
