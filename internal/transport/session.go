package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
)

var (
	errHungUp    = errors.New("the peer ended the stream")
	errRestarted = fmt.Errorf("%w: the peer has started again", errSilent)
)

// session is the connections of both lanes to one process. They end together.
type session struct {
	address     string
	ours        hello
	connections [lanes]*connection
	// ctx ends with the session, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc
}

func (l *link) openSession(ctx context.Context, address string) (*session, error) {
	s := &session{address: address, ours: l.t.hello(l.speakingFor(), l.id)}
	if s.ours.Cluster == 0 {
		return nil, fmt.Errorf("%w: this node is in no cluster yet", errSilent)
	}
	group, ctx := errgroup.WithContext(ctx)
	for i := range s.connections {
		group.Go(func() (err error) {
			s.connections[i], err = l.t.open(ctx, address, messagesMethod, s.ours)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) boot() uint64 { return s.connections[urgent].theirs.Boot }

func (s *session) close() {
	for _, c := range s.connections {
		if c != nil {
			c.close()
		}
	}
}

// serve sends the lanes' messages until the session ends, and says why it did.
func (l *link) serve(ctx context.Context, s *session) error {
	s.ctx, s.end = context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer s.close()
	for i, c := range s.connections {
		workers.Go(func() { l.write(s, i) })
		workers.Go(func() { s.end(cmp.Or(c.listen(l.t.limits.silence), errHungUp)) })
	}
	for {
		if l.settle(ctx, s, false) && !l.t.isClosing() {
			l.t.log.Info("connected to a peer", "peer", l.id, "address", s.address)
			l.t.handler.Connected(l.id)
		}
		select {
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-l.changed:
		}
	}
}

// write empties one lane into its connection. When a send fails, the connection's listener learns why.
func (l *link) write(s *session, index int) {
	lane, stream := l.lanes[index], s.connections[index].stream
	var closing <-chan struct{}
	if index == urgent {
		closing = l.t.closing
	}
	var batch []core.Message
	for last := false; ; {
		batch = lane.take(batch)
		if err := l.t.checkCluster(s.ours.Cluster); err != nil {
			s.end(err)
			return
		}
		for rest := batch; len(rest) > 0; {
			buffer := frameBuffers.Get(0)
			for len(rest) > 0 && len(*buffer) < batchBytes {
				*buffer, rest = wire.AppendMessages(*buffer, rest[:1]), rest[1:]
			}
			if stream.SendMsg(pooledFrame{buffer}) != nil {
				return
			}
		}
		// An idle lane must not keep entries in memory.
		clear(batch)
		if last {
			// The peer ends the stream once its handler has had everything, and that ends the session.
			_ = stream.CloseSend() // It always gives nil.
			return
		}
		select {
		case <-lane.filled:
		case <-closing:
			last = true
		case <-s.ctx.Done():
			return
		}
	}
}
