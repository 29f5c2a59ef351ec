package kv

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

// splitter is the gRPC server's handshake. It gives connections that speak HTTP/1 away to the gateway, so that
// gRPC's own pass through nothing else.
type splitter struct {
	// TransportCredentials supplies the methods that a server does not call.
	credentials.TransportCredentials
	tls      *tls.Config
	stopping context.Context
	gateway  *handover
}

// offerBoth prefers HTTP/1.1, which gRPC's clients do not offer. The likes of curl offer both.
func offerBoth(config *tls.Config) *tls.Config {
	if config == nil {
		return nil
	}
	config = config.Clone()
	config.NextProtos = []string{"http/1.1", "h2"}
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			return offerBoth(chosen), err
		}
	}
	return config
}

func (s splitter) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	// A shutdown waits for handshakes.
	defer context.AfterFunc(s.stopping, func() { _ = raw.SetDeadline(time.Now().Add(time.Second)) })()
	conn := raw
	if s.tls != nil {
		secure := tls.Server(raw, s.tls)
		if err := secure.HandshakeContext(context.WithoutCancel(s.stopping)); err != nil {
			return nil, nil, err
		}
		if secure.ConnectionState().NegotiatedProtocol == "h2" {
			return secure, nil, nil
		}
		conn = secure
	}
	const http2Start = "PRI"
	start := make([]byte, len(http2Start))
	if _, err := io.ReadFull(conn, start); err != nil {
		return nil, nil, err
	}
	if conn = (&rewound{conn, start}); string(start) == http2Start {
		return conn, nil, nil
	}
	select {
	case s.gateway.conns <- conn:
		return nil, nil, credentials.ErrConnDispatched
	case <-s.gateway.closed:
		return nil, nil, net.ErrClosed
	}
}

// rewound is a connection whose first bytes have been read already.
type rewound struct {
	net.Conn
	start []byte
}

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.start) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.start)
	c.start = c.start[n:]
	return n, nil
}

// handover is a listener for connections that were accepted elsewhere.
type handover struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHandover() *handover {
	return &handover{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) Addr() net.Addr { return &net.TCPAddr{} }
