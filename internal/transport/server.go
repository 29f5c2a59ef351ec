package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
)

// The peer API. Its messages are frames, so it has no proto file.
const (
	peerService = "quorate.peer.v1.Peer"
	// Each frame is a batch of messages.
	messagesMethod = "/" + peerService + "/Messages"
	// The first frame is a MsgSnapshot, and the rest are its file.
	snapshotMethod = "/" + peerService + "/Snapshot"
	callMethod     = "/" + peerService + "/Call"
)

// Fixed windows spare the pings with which gRPC would measure the link, a write and a read at each round trip.
const (
	streamWindow     = 8 << 20
	connectionWindow = 2 * streamWindow
)

// maxStreams bounds the calls that one connection has open.
const maxStreams = 1024

func (t *Transport) newServer() *grpc.Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(maxFrame),
		grpc.MaxHeaderListSize(64 << 10),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ConnectionTimeout(2 * t.limits.greet),
		// This ends dead incoming connections, later than their dialers give up: they would take it for a crash.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: max(t.limits.silence, time.Second), Timeout: t.limits.greet}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	}
	if t.config.TLS != nil {
		options = append(options, grpc.Creds(rechecking{credentials.NewTLS(t.config.TLS.PeerServer()), t}),
			grpc.UnaryInterceptor(authorizeCall), grpc.StreamInterceptor(authorizeStream))
	}
	server := grpc.NewServer(options...)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: peerService,
		Methods:     []grpc.MethodDesc{{MethodName: "Call", Handler: t.serveCall}},
		Streams: []grpc.StreamDesc{
			{StreamName: "Messages", Handler: t.accepting(t.serveMessages), ClientStreams: true, ServerStreams: true},
			{StreamName: "Snapshot", Handler: t.accepting(t.serveSnapshot), ClientStreams: true, ServerStreams: true},
		},
	}, nil)
	return server
}

// accepting exchanges hellos, and sends pulses for as long as serve runs. They come from a goroutine of their
// own, because a handler that pushes back is not a dead connection.
func (t *Transport) accepting(serve func(hello, grpc.ServerStream) error) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		theirs, err := t.admit(stream.Context())
		if err != nil {
			if answer, ok := t.farewell(theirs); ok {
				return stream.SendMsg(frame(answer.encode()))
			}
			return err
		}
		leave, err := t.arrive(theirs)
		if err != nil {
			return err
		}
		defer leave()
		if err := stream.SendMsg(frame(t.hello(theirs.Cluster, theirs.From).encode())); err != nil {
			return err
		}

		var pulses sync.WaitGroup
		defer pulses.Wait()
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		pulses.Go(func() { pulse(ctx, stream, theirs.Silence/4) })
		return serve(theirs, stream)
	}
}

func pulse(ctx context.Context, stream grpc.ServerStream, interval time.Duration) {
	for ticks := time.Tick(max(interval, 10*time.Millisecond)); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if stream.SendMsg(frame(nil)) != nil {
				return
			}
		}
	}
}

func (t *Transport) serveMessages(theirs hello, stream grpc.ServerStream) error {
	var batch frame
	for {
		if err := stream.RecvMsg(&batch); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		messages, err := t.decode(theirs, batch, false)
		if err != nil {
			return err
		}
		if len(messages) > 0 {
			t.handler.Receive(messages)
		}
	}
}

// decode reads a frame of messages. A MsgSnapshot is nothing without its file, so it never travels with others.
func (t *Transport) decode(theirs hello, batch frame, snapshot bool) ([]core.Message, error) {
	// A blank node may have joined another cluster since the hello.
	if err := t.checkCluster(theirs.Cluster); err != nil {
		return nil, err
	}
	messages, err := wire.DecodeMessages(batch)
	for i := range messages {
		m := &messages[i]
		m.Cluster, m.From, m.To = theirs.Cluster, theirs.From, theirs.To
		if (m.Kind == core.MsgSnapshot) != snapshot {
			err = errors.New("a message is on the wrong kind of stream")
		}
	}
	if snapshot && err == nil && (len(messages) != 1 || messages[0].Snapshot == nil) {
		err = errors.New("a snapshot does not begin with its description")
	}
	if err != nil {
		t.log.Warn("a peer sent a malformed frame", "peer", theirs.From, "error", err)
		return nil, status.Errorf(codes.InvalidArgument, "malformed frame: %v", err)
	}
	return messages, nil
}
