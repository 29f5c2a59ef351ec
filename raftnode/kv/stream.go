package kv

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"
)

// leaderlessSeconds is how long a stream that requires a leader outlasts one. An election ends no stream.
const leaderlessSeconds = 3

// streamContext is for a stream that has no end of its own. It also ends when the server shuts down, and without a
// leader if the client asked for that. Call the function when the stream is over.
func (r *replica) streamContext(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(parent)
	forget := context.AfterFunc(r.stopping, func() { end(errGoElsewhere) })
	if slices.Contains(metadata.ValueFromIncomingContext(ctx, rpctypes.MetadataRequireLeaderKey), rpctypes.MetadataHasLeader) {
		go r.requireLeader(ctx, end)
	}
	return ctx, func(cause error) {
		forget()
		end(cause)
	}
}

func (r *replica) requireLeader(ctx context.Context, end context.CancelCauseFunc) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for missed := 0; missed < leaderlessSeconds; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if missed++; r.node.Status().Leader != 0 {
			missed = 0
		}
	}
	end(rpctypes.ErrGRPCNoLeader)
}

// causeOr gives why a stream's context has ended, or else the error.
func causeOr(ctx context.Context, err error) error {
	switch cause := context.Cause(ctx); {
	case cause == nil:
		return err
	case errors.Is(cause, context.Canceled), errors.Is(cause, context.DeadlineExceeded):
		return clientError(cause)
	default:
		return cause
	}
}

// receive passes a stream's requests on. It closes the channel once the client has sent its last, and ends the
// stream if that fails.
func receive[Request any](ctx context.Context, end context.CancelCauseFunc, buffer int, next func() (Request, error)) <-chan Request {
	requests := make(chan Request, buffer)
	go func() {
		for {
			request, err := next()
			if errors.Is(err, io.EOF) {
				close(requests)
				return
			} else if err != nil {
				end(err)
				return
			}
			select {
			case requests <- request:
			case <-ctx.Done():
				return
			}
		}
	}()
	return requests
}
