package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"quorate.dev/quorate/raftnode/admin/adminpb"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

const (
	// silence is three missed reports of a Watch.
	silence = 3 * time.Second
	// maxResponse holds the status of the largest joint configuration.
	maxResponse = 16 << 20
)

// The errors that end a Watch, beside those of its context and its connection.
var (
	// ErrSilent: the node has sent nothing for 3 s.
	ErrSilent = errors.New("the node has gone silent")
	// ErrWatchEnded: the node ended the watch, as it does when it stops.
	ErrWatchEnded = errors.New("the node ended the watch")
)

// Client calls one node. It is safe for concurrent use.
type Client struct {
	conn *grpc.ClientConn
	api  adminpb.AdminClient
}

var _ Backend = (*Client)(nil)

// Dial makes a client for the peer port at host:port. With a nil config, there is no TLS. It connects at the
// first call, and again by itself; a call fails at once while the node is known to be unreachable.
func Dial(address string, config *tls.Config, options ...grpc.DialOption) (*Client, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%q is not a host:port: %w", address, err)
	}
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	defaults := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: silence,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: silence, PermitWithoutStream: true}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponse)),
	}
	// The passthrough scheme looks the name up at each attempt. The default remembers an answer for 30 s.
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(address), append(defaults, options...)...)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, api: adminpb.NewAdminClient(conn)}, nil
}

// Close ends every call, and the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Status implements Backend.
func (c *Client) Status(ctx context.Context) (membership.Status, error) {
	response, err := c.api.Status(ctx, &adminpb.StatusRequest{})
	if err != nil {
		return membership.Status{}, errorFromWire(err)
	}
	return statusFromWire(response.GetStatus())
}

// Watch implements Backend. Unless the caller stops first, it always ends with an error.
func (c *Client) Watch(ctx context.Context) iter.Seq2[membership.Status, error] {
	return func(yield func(membership.Status, error) bool) {
		if err := c.watch(ctx, yield); err != nil {
			yield(membership.Status{}, err)
		}
	}
}

func (c *Client) watch(ctx context.Context, yield func(membership.Status, error) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(silence, func() { cancel(ErrSilent) })
	defer timer.Stop()
	explain := func(err error) error {
		switch {
		case errors.Is(context.Cause(ctx), ErrSilent):
			return ErrSilent
		case errors.Is(err, io.EOF):
			return ErrWatchEnded
		}
		return errorFromWire(err)
	}

	stream, err := c.api.Watch(ctx, &adminpb.WatchRequest{})
	if err != nil {
		return explain(err)
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return explain(err)
		}
		// The time that the caller takes is not the node's silence.
		timer.Stop()
		status, err := statusFromWire(response.GetStatus())
		if err != nil || !yield(status, nil) {
			return err
		}
		timer.Reset(silence)
	}
}

// Observe implements Backend.
func (c *Client) Observe(ctx context.Context, target Target) (membership.Status, error) {
	response, err := c.api.Observe(ctx, &adminpb.ObserveRequest{Target: targetToWire(target)})
	if err != nil {
		return membership.Status{}, errorFromWire(err)
	}
	return statusFromWire(response.GetStatus())
}

// Found implements Backend.
func (c *Client) Found(ctx context.Context, target Target, members []membership.Member, rules quorum.Rules) error {
	_, err := c.api.Found(ctx, &adminpb.FoundRequest{
		Target: targetToWire(target), Members: each(members, memberToWire), Rules: rulesToWire(rules),
	})
	return errorFromWire(err)
}

// Change implements Backend.
func (c *Client) Change(ctx context.Context, target Target, change membership.Change) (membership.Outcome, error) {
	response, err := c.api.Change(ctx, &adminpb.ChangeRequest{Target: targetToWire(target), Change: changeToWire(change)})
	return membership.Outcome(response.GetOutcome()), errorFromWire(err)
}

// Transfer implements Backend.
func (c *Client) Transfer(ctx context.Context, target Target, to membership.ID) error {
	_, err := c.api.Transfer(ctx, &adminpb.TransferRequest{Target: targetToWire(target), To: uint64(to)})
	return errorFromWire(err)
}

// Introduce implements Backend.
func (c *Client) Introduce(ctx context.Context, target Target, addresses map[membership.ID]string) error {
	_, err := c.api.Introduce(ctx, &adminpb.IntroduceRequest{Target: targetToWire(target), Addresses: rekey[uint64](addresses)})
	return errorFromWire(err)
}
