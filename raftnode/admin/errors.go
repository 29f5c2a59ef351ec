package admin

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/raftnode/admin/adminpb"
	"quorate.dev/quorate/raftnode/membership"
)

func errorToWire(err error) error {
	if refusal, ok := errors.AsType[*membership.Refusal](err); ok {
		// gRPC drops the details of a status whose text is not UTF-8.
		detailed, err := status.New(codes.FailedPrecondition, strings.ToValidUTF8(refusal.Error(), "?")).
			WithDetails(&adminpb.Refusal{Reason: string(refusal.Reason), Message: refusal.Message})
		if err != nil {
			return err
		}
		return detailed.Err()
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	return status.FromContextError(err).Err()
}

// errorFromWire gives refusals and the errors of a context as a local backend would.
func errorFromWire(err error) error {
	received := status.Convert(err)
	for _, detail := range received.Details() {
		if refusal, ok := detail.(*adminpb.Refusal); ok {
			return &membership.Refusal{Reason: membership.Reason(refusal.GetReason()), Message: refusal.GetMessage()}
		}
	}
	switch received.Code() {
	case codes.Canceled:
		return contextError{err, context.Canceled}
	case codes.DeadlineExceeded:
		return contextError{err, context.DeadlineExceeded}
	}
	return err
}

// contextError keeps gRPC's text and code, and also matches the context's error.
type contextError struct {
	error
	kind error
}

func (e contextError) Unwrap() []error { return []error{e.error, e.kind} }
