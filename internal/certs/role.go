package certs

import (
	"context"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// Role says what a certificate of the peer trust opens. It is the certificate's Organization.
type Role string

// The roles.
const (
	// RolePeer opens the peer API, and the admin API's Status and Watch.
	RolePeer Role = "quorate:peer"
	// RoleAdmin opens the whole admin API.
	RoleAdmin Role = "quorate:admin"
)

// CallerRole gives the role of a gRPC caller. It is "" unless a verified certificate names exactly one role.
func CallerRole(ctx context.Context) Role {
	caller, ok := peer.FromContext(ctx)
	if !ok {
		return ""
	}
	info, ok := caller.AuthInfo.(credentials.TLSInfo)
	if !ok || len(info.State.VerifiedChains) == 0 {
		return ""
	}
	names := info.State.VerifiedChains[0][0].Subject.Organization
	if len(names) != 1 || Role(names[0]) != RolePeer && Role(names[0]) != RoleAdmin {
		return ""
	}
	return Role(names[0])
}
