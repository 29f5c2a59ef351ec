package raftnode

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode/membership"
)

// step gives news to the core, and carries out what follows, on the caller's goroutine.
func (n *Node) step(news func(c *core.Core) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.core == nil {
		return n.unusable
	}
	n.core.Tick(time.Since(n.born))
	err := news(n.core)
	n.flush()
	return err
}

// tell is step for news that a stopped core can do without.
func (n *Node) tell(news func(c *core.Core)) {
	_ = n.step(func(c *core.Core) error { news(c); return nil })
}

// wake asks for a step soon. Requests that arrive before then share its messages and its sync.
func (n *Node) wake() {
	select {
	case n.kick <- struct{}{}:
	default:
	}
}

func (n *Node) drive() {
	defer n.timer.Stop()
	for {
		select {
		case <-n.working.Done():
			return
		case <-n.kick:
			// The scheduler runs a goroutine that was just woken first. Let the other callers add their requests.
			runtime.Gosched()
		case <-n.timer.C:
		}
		n.tell(func(*core.Core) {})
	}
}

// flush never blocks: the core has at most one Write and one Apply out, and the transport drops what does not fit.
func (n *Node) flush() {
	n.reads.ask(n.core)
	output := n.core.Flush()
	if output.Err != nil {
		n.failLocked(output.Err)
		return
	}
	if output.Apply != nil {
		// Before the Write, which may replace the snapshot that this restores.
		if err := n.startApply(output.Apply); err != nil {
			n.failLocked(err)
			return
		}
	}
	if output.Write != nil {
		n.writes <- output.Write
	}
	status := n.core.Status()
	status.Problem = n.room.tell(output.Messages, &status)
	n.send(output.Messages, &status)
	n.streams.tell(&status)
	for _, failure := range output.Failures {
		n.finishProposal(failure.Sequence, result{err: failure.Err})
	}
	if !isMember(status.State) {
		n.reads.fail(ErrNotMember)
	} else if n.reads.advance(output.Read, status.Applied) {
		n.wake()
	}
	status.Ready = isMember(status.State) && n.caughtUpWith == status.Cluster && status.Configuration.Has(status.ID)
	n.reviewStaged(status.Configuration.Cluster)
	status.Staged = n.stagedFor()
	n.publish(status)
	if output.More {
		n.wake()
	}
	if output.Change != nil {
		// After publishing, so that the caller sees the configuration that it asked for.
		n.finishChange(*output.Change)
	}
	n.setTimer()
}

func (n *Node) send(messages []core.Message, status *membership.Status) {
	n.streams.keepOnly(status)
	if window := n.core.Window(); window != n.window {
		n.window = window
		always, seldom := n.core.PeersByNeed()
		n.transport.SetPeers(always, seldom...)
	}
	for i := range messages {
		switch m := &messages[i]; {
		case m.Kind == core.MsgSnapshot:
			n.startSnapshotStream(*m)
		case m.Kind == core.MsgPreVoteReply && m.Refused:
			n.metrics.preVoteRejections.Inc()
		}
	}
	n.transport.Send(messages)
}

// setTimer leaves alone a timer that fires early, because a step too many costs less than a reset each step.
func (n *Node) setTimer() {
	now := time.Since(n.born)
	if deadline := n.core.Deadline(); deadline < n.timerAt || n.timerAt <= now {
		n.timerAt = deadline
		n.timer.Reset(deadline - now)
	}
}

// write makes each Write durable. A full disk is waited out, as nothing has been acknowledged. Any other failure
// is fatal: after a failed sync, nobody knows what the disk holds.
func (n *Node) write() {
	for {
		var write *core.Write
		select {
		case <-n.working.Done():
			return
		case write = <-n.writes:
		}
		err := n.store.Write(write)
		for ; errors.Is(err, store.ErrFull); err = n.store.Write(write) {
			if !n.makeRoom(err) && !sleep(n.working, n.config.ElectionTimeout/4) {
				return
			}
		}
		if err != nil {
			n.fail(fmt.Errorf("writing the log: %w", err))
			return
		}
		n.tell(func(c *core.Core) {
			c.Synced()
			n.room.stalled = ""
			n.synced.notify()
		})
	}
}
