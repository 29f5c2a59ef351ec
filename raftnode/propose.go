package raftnode

import (
	"context"
)

// result is the end of a proposal.
type result struct {
	value any
	err   error
}

// Propose replicates a command for the named state machine, and gives the result of applying it here.
//
// Any member takes proposals. One is held through an election and applied at most once, so a change of leader
// does not fail it. By the time it returns, the command is synced on a write quorum. The data is copied.
func (n *Node) Propose(ctx context.Context, machine string, data []byte) (any, error) {
	return n.propose(ctx, machine, data, false)
}

// ProposeAsLeader is Propose, but the command takes effect only if this member appends it while it leads.
// Otherwise the error is ErrNotLeader.
func (n *Node) ProposeAsLeader(ctx context.Context, machine string, data []byte) (any, error) {
	return n.propose(ctx, machine, data, true)
}

func (n *Node) propose(ctx context.Context, machine string, data []byte, leaderOnly bool) (any, error) {
	if _, err := n.machines.named(machine); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	done := make(chan result, 1)
	sequence, err := n.enqueue(encodeCommand(machine, data), leaderOnly, done)
	if err != nil {
		return nil, err
	}
	n.wake()
	select {
	case end := <-done:
		return end.value, end.err
	case <-ctx.Done():
		n.abandon(sequence)
		return nil, ctx.Err()
	}
}

func (n *Node) enqueue(command []byte, leaderOnly bool, done chan<- result) (uint64, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.core == nil {
		return 0, n.unusable
	}
	sequence, err := n.core.Propose(command, leaderOnly)
	if err == nil {
		n.proposals[sequence] = done
	}
	return sequence, err
}

func (n *Node) abandon(sequence uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.proposals, sequence)
	if n.core != nil {
		n.core.Abandon(sequence)
	}
}

func (n *Node) finishProposal(sequence uint64, end result) {
	if done, waiting := n.proposals[sequence]; waiting {
		delete(n.proposals, sequence)
		done <- end
	}
}
