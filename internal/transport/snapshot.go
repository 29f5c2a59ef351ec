package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
)

const maxChunk = 256 << 10

var (
	errStalled  = errors.New("the snapshot has stalled")
	errStopping = errors.New("this node is stopping")
)

// newBucket makes the token bucket, whose burst is the size of a chunk. At a low rate chunks are small, so that
// many snapshots can take turns and none looks stalled.
func newBucket(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return rate.NewLimiter(rate.Inf, maxChunk)
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/50, 1), maxChunk)))
}

// SendSnapshot streams a MsgSnapshot and its file, and gives nil once the peer's ReceiveSnapshot has. It fails by
// itself if the peer goes silent or stops reading, and has done with the file when it returns.
func (t *Transport) SendSnapshot(ctx context.Context, message core.Message, file io.Reader) error {
	s, release, err := t.reach(ctx, message.To)
	if err != nil {
		return err
	}
	defer release()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(t.ctx, func() { fail(errStopping) })()
	c, err := t.open(ctx, s.address, snapshotMethod, s.ours)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()

	var result error
	listened := make(chan struct{})
	go func() {
		defer close(listened)
		result = c.listen(t.limits.silence)
		fail(result)
	}()
	watchdog := time.AfterFunc(t.limits.stall, func() { fail(errStalled) })
	defer watchdog.Stop()
	if err := t.upload(ctx, c.stream, message, file, watchdog); err != nil {
		fail(err)
	}
	watchdog.Reset(t.limits.store)
	if <-listened; result != nil {
		return fmt.Errorf("sending a snapshot to member %s: %w", message.To, context.Cause(ctx))
	}
	return nil
}

// upload ends the stream well only after the whole file. When a send fails, the connection's listener learns why.
func (t *Transport) upload(ctx context.Context, stream grpc.ClientStream, message core.Message, file io.Reader, watchdog *time.Timer) error {
	sent := stream.SendMsg(frame(wire.AppendMessages(nil, []core.Message{message}))) == nil
	for sent {
		// Waiting for our own disk and bucket is no stall.
		watchdog.Stop()
		chunk := frameBuffers.Get(t.bucket.Burst())
		n, readErr := file.Read(*chunk)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return fmt.Errorf("reading its file: %w", readErr)
		}
		if err := t.bucket.WaitN(ctx, n); err != nil {
			return err
		}
		watchdog.Reset(t.limits.stall)
		*chunk = (*chunk)[:n]
		if sent = n == 0 || stream.SendMsg(pooledFrame{chunk}) == nil; sent && readErr != nil {
			return stream.CloseSend()
		}
	}
	return nil
}

func (t *Transport) serveSnapshot(theirs hello, stream grpc.ServerStream) error {
	// Only the end of this function interrupts RecvMsg, so that runs apart.
	frames := make(chan frame)
	file := &snapshotReader{frames: frames, stall: t.limits.stall}
	t.helpers.Go(func() {
		defer close(frames)
		for {
			var next frame
			if file.ended = stream.RecvMsg(&next); file.ended != nil {
				return
			}
			select {
			case frames <- next:
			case <-stream.Context().Done():
				file.ended = stream.Context().Err()
				return
			}
		}
	})

	first, err := file.next()
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "the snapshot has no description: %v", err)
	}
	messages, err := t.decode(theirs, first, true)
	if err != nil {
		return err
	}
	if err := t.handler.ReceiveSnapshot(stream.Context(), messages[0], file); err != nil {
		return status.Error(codes.Aborted, err.Error())
	}
	return nil
}

// snapshotReader gives the frames of a stream as a file.
type snapshotReader struct {
	frames <-chan frame
	// ended is set before frames is closed. It is io.EOF only if the sender ended the stream well.
	ended error
	stall time.Duration
	rest  frame
}

func (r *snapshotReader) next() (frame, error) {
	select {
	case next, open := <-r.frames:
		if !open {
			return nil, r.ended
		}
		return next, nil
	case <-time.After(r.stall):
		return nil, errStalled
	}
}

func (r *snapshotReader) Read(p []byte) (n int, err error) {
	for len(r.rest) == 0 {
		if r.rest, err = r.next(); err != nil {
			return 0, err
		}
	}
	n = copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
