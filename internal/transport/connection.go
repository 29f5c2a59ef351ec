package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"quorate.dev/quorate/internal/certs"
)

// errSilent marks a failure that says nothing of whether the peer runs. Any other counts as a refusal.
var errSilent = errors.New("no answer")

// connection is one TCP connection that this node dialed, with one stream. It never reconnects: gRPC's own
// reconnecting would hide from us how and when it failed.
type connection struct {
	socket net.Conn
	client *grpc.ClientConn
	stream grpc.ClientStream
	// theirs is the acceptor's hello.
	theirs hello
}

// open dials an ip:port and exchanges hellos. The context bounds only that.
func (t *Transport) open(ctx context.Context, address, method string, ours hello) (*connection, error) {
	socket, err := (&net.Dialer{Timeout: t.limits.connect}).DialContext(ctx, "tcp", address)
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errSilent, err)
	}
	var used atomic.Bool
	client, err := grpc.NewClient("passthrough:///"+certs.PeerName,
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return socket, nil
		}),
		grpc.WithTransportCredentials(t.security),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxFrame)),
	)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	c := &connection{socket: socket, client: client}

	ctx, cancel := context.WithTimeout(ctx, t.limits.greet)
	defer cancel()
	stop := context.AfterFunc(ctx, c.close)
	err = c.greet(method, ours)
	if !stop() {
		err = fmt.Errorf("%w from %s: %w", errSilent, address, ctx.Err())
	}
	if err != nil {
		c.close()
		if c.theirs.From == ours.To && c.theirs.Ended == ours.Cluster {
			t.handler.Succeeded(ours.To, ours.Cluster, c.theirs.Cluster)
		}
		return nil, err
	}
	return c, nil
}

func (c *connection) greet(method string, ours hello) (err error) {
	// The stream ends with the connection.
	c.stream, err = c.client.NewStream(ours.attach(context.Background()), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	var answer frame
	if err := c.stream.RecvMsg(&answer); err != nil {
		return err
	}
	if c.theirs, err = decodeHello(answer); err != nil {
		return err
	}
	if c.theirs.From != ours.To || c.theirs.Cluster != ours.Cluster {
		return fmt.Errorf("member %s of cluster %s answered", c.theirs.From, c.theirs.Cluster)
	}
	return nil
}

// listen reads pulses until the stream ends, and gives nil if the acceptor ended it well.
func (c *connection) listen(silence time.Duration) error {
	var silent atomic.Bool
	watchdog := time.AfterFunc(silence, func() {
		silent.Store(true)
		c.close()
	})
	defer watchdog.Stop()
	var pulse frame
	for {
		switch err := c.stream.RecvMsg(&pulse); {
		case err == nil:
			watchdog.Reset(silence)
		case errors.Is(err, io.EOF):
			return nil
		case silent.Load():
			return fmt.Errorf("%w for %s", errSilent, silence)
		default:
			return err
		}
	}
}

// close may be called again, which is the only way that it can fail. The socket goes first, or gRPC would wait
// to say goodbye to a peer that reads nothing.
func (c *connection) close() {
	_ = c.socket.Close()
	_ = c.client.Close()
}
