package raftnode

import (
	"context"
	"slices"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// maxGrantedReads bounds the batches that wait for slow state machines. Later callers share one more.
const maxGrantedReads = 64

// readBatch is any number of callers that one confirmation serves.
type readBatch struct {
	ticket, index uint64
	done          chan struct{}
	err           error
}

// reads holds batches on their way: open to more callers, asked of the leader, then waiting to be applied.
type reads struct {
	open, asked *readBatch
	granted     []*readBatch
}

// Read waits until this member's state machines hold every command that any member had finished when it was
// called. Reading them afterwards is linearizable. It works on any member, and is held through an election.
func (n *Node) Read(ctx context.Context) error {
	defer n.readers.Add(-1)
	if n.readers.Add(1) > MaxWaiting {
		return ErrBusy
	}
	return n.read(ctx)
}

// read is Read for the node's own needs, which no crowd of clients may shut out.
func (n *Node) read(ctx context.Context) error {
	n.mu.Lock()
	if n.core == nil {
		defer n.mu.Unlock()
		return n.unusable
	}
	if n.reads.open == nil {
		n.reads.open = &readBatch{done: make(chan struct{})}
		n.wake()
	}
	batch := n.reads.open
	n.mu.Unlock()
	select {
	case <-batch.done:
		return batch.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *reads) mayAsk() bool {
	return r.open != nil && r.asked == nil && len(r.granted) < maxGrantedReads
}

func (r *reads) ask(c *core.Core) {
	if !r.mayAsk() {
		return
	}
	var err error
	if r.open.ticket, err = c.Read(); err != nil {
		r.fail(err)
	}
	r.open, r.asked = nil, r.open
}

// advance releases what may go ahead, and reports whether the open batch can now be asked.
func (r *reads) advance(grant core.ReadGrant, applied uint64) bool {
	if r.asked != nil && grant.Ticket >= r.asked.ticket {
		r.asked.index = grant.Index
		r.asked, r.granted = nil, append(r.granted, r.asked)
	}
	r.granted = slices.DeleteFunc(r.granted, func(batch *readBatch) bool {
		if batch.index <= applied {
			close(batch.done)
		}
		return batch.index <= applied
	})
	return r.mayAsk()
}

func (r *reads) fail(err error) {
	for _, batch := range append(r.granted, r.asked, r.open) {
		if batch != nil {
			batch.err = err
			close(batch.done)
		}
	}
	*r = reads{}
}

// catchUp makes the node ready. One linearizable read shows that it has a leader, and all that was committed.
func (n *Node) catchUp() {
	var done membership.ClusterID
	for {
		status, err := n.await(n.working, func(s *membership.Status) bool {
			return s.Leader != 0 && isMember(s.State) && s.Cluster != done
		})
		if err != nil || n.working.Err() != nil {
			return
		}
		if n.read(n.working) == nil {
			done = status.Cluster
			n.tell(func(*core.Core) { n.caughtUpWith = done })
		}
	}
}
