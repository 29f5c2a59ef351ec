package transport

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode/admin/adminpb"
)

// opens says which methods a role may call. Whatever it does not name is closed.
func opens(role certs.Role, method string) bool {
	switch role {
	case certs.RolePeer:
		return strings.HasPrefix(method, "/"+peerService+"/") ||
			method == adminpb.Admin_Status_FullMethodName || method == adminpb.Admin_Watch_FullMethodName
	case certs.RoleAdmin:
		return strings.HasPrefix(method, "/"+adminpb.Admin_ServiceDesc.ServiceName+"/")
	}
	return false
}

func authorize(ctx context.Context, method string) error {
	if role := certs.CallerRole(ctx); !opens(role, method) {
		return status.Errorf(codes.PermissionDenied, "a certificate with the role %q may not call %s", role, method)
	}
	return nil
}

func authorizeCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if err := authorize(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return next(ctx, request)
}

func authorizeStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	if err := authorize(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return next(server, stream)
}
