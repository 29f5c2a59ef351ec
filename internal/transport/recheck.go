package transport

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"quorate.dev/quorate/internal/certs"
)

// rechecking ends an accepted connection whose certificate no longer counts. TLS looks only at the handshake, and
// these connections last for months.
type rechecking struct {
	credentials.TransportCredentials
	t *Transport
}

type recheckedConn struct {
	net.Conn
	stop context.CancelFunc
}

func (c recheckedConn) Close() error {
	c.stop()
	return c.Conn.Close()
}

func (r rechecking) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := r.TransportCredentials.ServerHandshake(socket)
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(r.t.ctx)
	r.t.helpers.Go(func() {
		if err := r.t.awaitDistrust(ctx, info.(credentials.TLSInfo)); err != nil {
			r.t.log.Warn("closing a connection whose certificate no longer counts", "from", socket.RemoteAddr(), "error", err)
			_ = socket.Close()
		}
	})
	return recheckedConn{conn, stop}, info, nil
}

// awaitDistrust gives nil if the context ends first. It takes two failures in a row, because new certificates reach
// the members one by one.
func (t *Transport) awaitDistrust(ctx context.Context, info credentials.TLSInfo) error {
	// Members that hold together past their expiry must not be cut apart while nobody renews their certificates.
	mayExpire := certs.CallerRole(peer.NewContext(ctx, &peer.Peer{AuthInfo: info})) == certs.RolePeer
	at, ticks := time.Now(), time.Tick(t.limits.recheck)
	for failed := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if !mayExpire {
			at = time.Now()
		}
		err := t.config.TLS.VerifyCaller(info.State, at)
		if err != nil && failed {
			return err
		}
		failed = err != nil
	}
}
