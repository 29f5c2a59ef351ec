package raftnode

import (
	"context"
	"fmt"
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
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	proposal, err := n.submit(machine, data, leaderOnly)
	if err != nil {
		return nil, err
	}
	return proposal.Wait(ctx)
}

// Proposal is a command on its way. Nobody has to wait for it.
type Proposal struct {
	node     *Node
	sequence uint64
	done     chan result
}

// Submit is Propose without the wait. Those of a member's commands that take effect do so in the order of the calls.
func (n *Node) Submit(machine string, data []byte) (Proposal, error) {
	return n.submit(machine, data, false)
}

// SubmitAsLeader is ProposeAsLeader without the wait.
func (n *Node) SubmitAsLeader(machine string, data []byte) (Proposal, error) {
	return n.submit(machine, data, true)
}

func (n *Node) submit(machine string, data []byte, leaderOnly bool) (Proposal, error) {
	m, err := n.machines.named(machine)
	if err != nil {
		return Proposal{}, err
	}
	if err := m.check(data); err != nil {
		return Proposal{}, fmt.Errorf("%w: %w", ErrBadCommand, err)
	}
	return n.submitCommand(encodeCommand(machine, data), leaderOnly)
}

func (n *Node) submitCommand(command []byte, leaderOnly bool) (Proposal, error) {
	done := make(chan result, 1)
	sequence, err := n.enqueue(command, leaderOnly, done)
	if err != nil {
		return Proposal{}, err
	}
	n.wake()
	return Proposal{n, sequence, done}, nil
}

// Wait gives what Propose would. Call it at most once.
func (p Proposal) Wait(ctx context.Context) (any, error) {
	select {
	case end := <-p.done:
		if why, refused := end.value.(refusal); refused {
			return nil, fmt.Errorf("%w: %s", ErrBadCommand, why)
		}
		return end.value, end.err
	case <-ctx.Done():
		p.node.abandon(p.sequence)
		return nil, ctx.Err()
	}
}

func (n *Node) enqueue(command []byte, leaderOnly bool, done chan<- result) (uint64, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.core == nil {
		return 0, n.unusable
	}
	if len(n.proposals) >= MaxWaiting {
		return 0, ErrBusy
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
