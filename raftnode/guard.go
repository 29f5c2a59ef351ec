package raftnode

import (
	"context"
	"net"
	"sync"

	"quorate.dev/quorate/raftnode/membership"
)

// strandedAfter, in election timeouts, outlasts any election, and is over before a person can force a recovery.
const strandedAfter = 5

// GuardClients wraps the listener of the client port, so that its connections are closed once this member has had
// no leader for five election timeouts. New ones are still taken.
//
// A member that was cut off may have been given up by a forced recovery meanwhile. If it came back with enough
// others, it would answer on its old connections for a cluster that is gone.
func (n *Node) GuardClients(listener net.Listener) net.Listener {
	open, stop := context.WithCancel(context.Background())
	guard := &guardedListener{Listener: listener, stop: stop, connections: map[*guardedConn]struct{}{}}
	go func() {
		for n.awaitStranded(open) {
			n.logger.Warn("Closing the clients' connections: there has been no leader for too long")
			guard.closeConnections()
		}
	}()
	return guard
}

// awaitStranded waits for a leader, and then for a long time without one.
func (n *Node) awaitStranded(ctx context.Context) bool {
	led := func(s *membership.Status) bool { return s.Leader != 0 }
	for {
		if _, err := n.await(ctx, led); err != nil {
			return false
		}
		if _, err := n.await(ctx, func(s *membership.Status) bool { return !led(s) }); err != nil {
			return false
		}
		patience, cancel := context.WithTimeout(ctx, strandedAfter*n.config.ElectionTimeout)
		_, _ = n.await(patience, led)
		stranded := patience.Err() != nil && ctx.Err() == nil
		cancel()
		if stranded {
			return true
		}
	}
}

type guardedListener struct {
	net.Listener
	stop context.CancelFunc

	mu          sync.Mutex
	connections map[*guardedConn]struct{}
}

func (l *guardedListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &guardedConn{Conn: accepted, listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connections[conn] = struct{}{}
	return conn, nil
}

func (l *guardedListener) Close() error {
	l.stop()
	return l.Listener.Close()
}

func (l *guardedListener) closeConnections() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.connections {
		// Its server sees the error, and closes it again.
		_ = conn.Conn.Close()
	}
}

type guardedConn struct {
	net.Conn
	listener *guardedListener
}

func (c *guardedConn) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.connections, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
