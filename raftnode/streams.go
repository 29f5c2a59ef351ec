package raftnode

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode/membership"
)

// snapshotStreams are the snapshots on their way to and from other members.
type snapshotStreams struct {
	// sending is guarded by Node.mu.
	sending map[membership.ID]*outgoingSnapshot
	// receiving admits one at a time, so that they cannot fill the disk.
	receiving chan struct{}
}

type outgoingSnapshot struct {
	cancel context.CancelFunc
	bytes  int64
	sent   atomic.Int64
}

// Write counts what has been read from the file.
func (o *outgoingSnapshot) Write(p []byte) (int, error) {
	o.sent.Add(int64(len(p)))
	return len(p), nil
}

// keepOnly cancels the streams that the core has forgotten, with its leadership or with the member.
func (s *snapshotStreams) keepOnly(status *membership.Status) {
	for id, outgoing := range s.sending {
		if !status.ProgressOf(id).ReceivingSnapshot {
			outgoing.cancel()
			delete(s.sending, id)
		}
	}
}

// tell adds how far each stream has come.
func (s *snapshotStreams) tell(status *membership.Status) {
	for i := range status.Progress {
		if p := &status.Progress[i]; p.ReceivingSnapshot && s.sending[p.ID] != nil {
			outgoing := s.sending[p.ID]
			p.SnapshotPercent = uint32(min(100*outgoing.sent.Load()/max(outgoing.bytes, 1), 100))
		}
	}
}

func (n *Node) startSnapshotStream(m core.Message) {
	ctx, cancel := context.WithCancel(n.working)
	if n.streams.sending == nil {
		n.streams.sending = map[membership.ID]*outgoingSnapshot{}
	}
	outgoing := &outgoingSnapshot{cancel: cancel, bytes: n.store.SnapshotBytes()}
	n.streams.sending[m.To] = outgoing
	n.workers.Go(func() {
		defer cancel()
		err := n.sendSnapshot(ctx, m, outgoing)
		if errors.Is(err, store.ErrCorrupt) {
			n.fail(err)
		}
		n.tell(func(c *core.Core) {
			if ctx.Err() == nil {
				n.logger.Info("Sent a snapshot", "to", m.To, "error", err)
				delete(n.streams.sending, m.To)
				c.SnapshotSent(m.To, err == nil)
			}
		})
	})
}

func (n *Node) sendSnapshot(ctx context.Context, m core.Message, counter io.Writer) error {
	// The file can be a moment newer than the core knows, which only helps.
	snapshot, file, err := n.store.SendSnapshot()
	if err != nil {
		return err
	}
	m.Snapshot = &snapshot
	source := &watchedReader{ctx: ctx, source: io.TeeReader(file, counter)}
	err = n.transport.SendSnapshot(ctx, m, source)
	return errors.Join(source.err, err, file.Close())
}

func (n *Node) receiveSnapshot(ctx context.Context, m core.Message, file io.Reader) error {
	select {
	case n.streams.receiving <- struct{}{}:
		defer func() { <-n.streams.receiving }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if n.working.Err() != nil {
		return ErrNotMember
	}
	received, err := n.store.ReceiveSnapshot(file)
	if err != nil {
		return err
	}
	// The header is what was verified and will be stored, so it counts, not what the message says.
	m.Snapshot = &received.Snapshot
	n.tell(func(c *core.Core) { c.Receive(m) })
	// The sender may leave, but the file must stay until the core has installed or ignored it.
	if err := n.awaitDisk(n.working, func(c *core.Core) bool { return !c.Installing() }); err != nil {
		return err
	}
	received.Discard()
	return nil
}
