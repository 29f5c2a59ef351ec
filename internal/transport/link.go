package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// link is all that this node knows of one other, and the goroutine that keeps a session to it. Only that
// goroutine calls Connected and Disconnected, so they come in order.
type link struct {
	t     *Transport
	id    core.ID
	lanes [lanes]*lane
	// changed says that there is reason to dial now.
	changed chan struct{}

	// The rest is guarded by t.mu.

	// Where it may be: by its own hello, by Introduce, by the configuration, and by our last session.
	told, introduced, listed, reached string
	advertises                        string
	// cluster is the one that it last called us from.
	cluster membership.ClusterID

	// member: SetPeers has named it. kept: it is dialed even with nothing to deliver.
	member, kept bool
	// announce: it has just become a member, so the handler hears again what it may have ignored of a stranger.
	announce bool
	// used: something was sent since the last sweep.
	used bool
	seen time.Time
	// incoming counts its streams to us, and waiters our calls and snapshots to it.
	incoming, waiters int

	session *session
	refused bool
	// settled is closed, and replaced, when session or refused is set.
	settled chan struct{}

	// stop is set while the goroutine should run, and stopped is closed when the latest has ended.
	stop    context.CancelFunc
	stopped chan struct{}
}

// hint sets one of the addresses. The caller holds t.mu.
func (l *link) hint(field *string, address string) {
	if *field != address {
		*field = address
		signal(l.changed)
	}
}

// use starts the goroutine if need be. The caller holds t.mu.
func (l *link) use() {
	l.used = true
	if l.stop != nil || l.t.isClosing() {
		return
	}
	ctx, stop := context.WithCancel(l.t.ctx)
	previous, stopped := l.stopped, make(chan struct{})
	l.stop, l.stopped, l.refused = stop, stopped, false
	l.t.running.Go(func() {
		defer close(stopped)
		if previous != nil {
			<-previous
		}
		l.run(ctx)
	})
}

// hangUp ends the goroutine. The caller holds t.mu.
func (l *link) hangUp() {
	if l.stop != nil {
		l.stop()
		l.stop, l.session = nil, nil
	}
}

func (l *link) run(ctx context.Context) {
	var pause time.Duration
	for {
		s := l.connect(ctx, pause)
		if s == nil {
			return
		}
		began := time.Now()
		err := l.serve(ctx, s)
		l.settle(ctx, nil, false)
		if ctx.Err() != nil || l.t.isClosing() {
			return
		}
		l.t.log.Info("lost the connection to a peer", "peer", l.id, "address", s.address, "error", err)
		if !errors.Is(err, errSilent) {
			l.noteRefused(ctx)
		}
		// A peer that accepts and then hangs up must not be dialed in a tight loop.
		if pause = backOff(pause, maxRedial); time.Since(began) > maxRedial {
			pause = 0
		}
	}
}

// settle records how dialing has gone, and reports whether that is news to the handler.
func (l *link) settle(ctx context.Context, s *session, refused bool) (news bool) {
	l.t.mu.Lock()
	defer l.t.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	news = l.announce || l.session != s || l.refused != refused
	l.session, l.refused, l.announce = s, refused, false
	if s != nil && news {
		l.reached, l.advertises = s.address, s.connections[urgent].theirs.Advertises
	}
	close(l.settled)
	l.settled = make(chan struct{})
	return news
}

func (l *link) noteRefused(ctx context.Context) {
	if l.settle(ctx, nil, true) && !l.t.isClosing() {
		l.t.handler.Disconnected(l.id)
	}
}

// speakingFor gives the cluster to name in a hello. A blank node has only the one that the peer called it from.
func (l *link) speakingFor() membership.ClusterID {
	own := l.t.config.Cluster()
	l.t.mu.Lock()
	defer l.t.mu.Unlock()
	return cmp.Or(own, l.cluster)
}

// reach waits for a session to a peer, for as long as one dial may take. Call release when done with it.
func (t *Transport) reach(ctx context.Context, id core.ID) (s *session, release func(), err error) {
	t.mu.Lock()
	l := t.links[id]
	if l == nil {
		t.mu.Unlock()
		return nil, nil, fmt.Errorf("%w: no address of %s is known", ErrUnreachable, id)
	}
	l.use()
	l.waiters++
	t.mu.Unlock()
	release = func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.waiters--
	}
	if s, err = l.await(ctx); err != nil {
		release()
		return nil, nil, err
	}
	return s, release, nil
}

func (l *link) await(ctx context.Context) (*session, error) {
	timeout := time.After(l.t.limits.connect + l.t.limits.greet)
	for {
		l.t.mu.Lock()
		s, refused, settled := l.session, l.refused, l.settled
		l.t.mu.Unlock()
		switch {
		case l.t.isClosing():
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, errStopping)
		case s != nil:
			return s, nil
		case refused:
			return nil, fmt.Errorf("%w: %s refuses connections", ErrUnreachable, l.id)
		}
		select {
		case <-settled:
		case <-l.t.closing:
		case <-timeout:
			return nil, fmt.Errorf("%w: %s does not answer", ErrUnreachable, l.id)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
