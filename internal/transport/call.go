package transport

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/internal/core"
)

// A request is the length of the machine's name as a uvarint, the name, and the bytes. A reply is one of these
// bytes, and then the response or the error's text.
const (
	replyOK = iota
	replyError
	// replyKnown and up are the knownErrors.
	replyKnown
)

// knownErrors keep their identity on the way back to a caller. Their places are sent, so add only at the end.
var knownErrors = []error{
	core.ErrUnknownOutcome, core.ErrNotLeader, core.ErrNotMember, core.ErrBusy, core.ErrTooLarge,
	context.DeadlineExceeded, context.Canceled,
}

// remoteError is what the other member's handler returned.
type remoteError struct {
	text  string
	known error
}

func (e *remoteError) Error() string { return e.text }
func (e *remoteError) Unwrap() error { return e.known }

// Call runs the peer's HandleCall, at most once. The request with the machine's name, and the response, are each
// at most core.MaxCommand bytes.
//
// The handler's error comes back with its text, and still matches the errors of the core and of a context. After
// ErrUnreachable the handler has not run. A call that is cut off gives core.ErrUnknownOutcome.
func (t *Transport) Call(ctx context.Context, to core.ID, machine string, request []byte) ([]byte, error) {
	if len(machine)+len(request) > core.MaxCommand {
		return nil, core.ErrTooLarge
	}
	s, release, err := t.reach(ctx, to)
	if err != nil {
		return nil, err
	}
	defer release()

	body := slices.Concat(binary.AppendUvarint(nil, uint64(len(machine))), []byte(machine), request)
	var reply frame
	err = s.connections[bulk].client.Invoke(s.ours.attach(ctx), callMethod, frame(body), &reply)
	if status.Code(err) == codes.DeadlineExceeded {
		// The peer's copy of the deadline can pass first.
		err = context.DeadlineExceeded
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("calling member %s: %w: %w", to, cmp.Or(ctx.Err(), err), core.ErrUnknownOutcome)
	case len(reply) == 0:
		return nil, fmt.Errorf("member %s sent an empty reply: %w", to, core.ErrUnknownOutcome)
	case reply[0] == replyOK:
		return reply[1:], nil
	}
	remote := &remoteError{text: string(reply[1:])}
	if i := int(reply[0]) - replyKnown; i >= 0 && i < len(knownErrors) {
		remote.known = knownErrors[i]
	}
	return nil, remote
}

// serveCall has the shape that gRPC gives a method's handler.
//
//nolint:revive // gRPC fixes the order of the arguments.
func (t *Transport) serveCall(_ any, ctx context.Context, read func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	serve := func(ctx context.Context, _ any) (any, error) {
		if _, err := t.admit(ctx); err != nil {
			return nil, err
		}
		var body frame
		if err := read(&body); err != nil {
			return nil, err
		}
		length, n := binary.Uvarint(body)
		if n <= 0 || length > uint64(len(body)-n) || len(body)-n > core.MaxCommand {
			return nil, status.Error(codes.InvalidArgument, "malformed call")
		}
		return encodeReply(t.handler.HandleCall(ctx, string(body[n:][:length]), body[n:][length:])), nil
	}
	if intercept == nil {
		return serve(ctx, nil)
	}
	return intercept(ctx, nil, &grpc.UnaryServerInfo{FullMethod: callMethod}, serve)
}

func encodeReply(response []byte, err error) frame {
	if err == nil && len(response) > core.MaxCommand {
		err = fmt.Errorf("the call ran, but its response takes %d bytes; the limit is %d", len(response), core.MaxCommand)
	}
	if err == nil {
		return append(frame{replyOK}, response...)
	}
	kind := replyError
	if i := slices.IndexFunc(knownErrors, func(known error) bool { return errors.Is(err, known) }); i >= 0 {
		kind = replyKnown + i
	}
	return append(frame{byte(kind)}, err.Error()...)
}
