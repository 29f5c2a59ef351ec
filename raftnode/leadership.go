package raftnode

import (
	"context"

	"quorate.dev/quorate/raftnode/membership"
)

// leadership is this member's time as the leader of one ballot.
type leadership struct {
	ballot membership.Ballot
	ctx    context.Context
	end    context.CancelFunc
}

// Leadership gives a context that ends when this member stops leading, even if it leads again at once. If it does
// not lead now, the context has ended. It is no lock: a paused or cut-off leader learns late that it has a successor.
func (n *Node) Leadership() context.Context {
	if present := n.leadership.Load(); present != nil {
		return present.ctx
	}
	ended, end := context.WithCancel(context.Background())
	end()
	return ended
}

// trackLeadership runs before a status is published, so that whoever sees that status finds its context.
func (n *Node) trackLeadership(status *membership.Status) {
	leads, present := status.State == membership.Leader, n.leadership.Load()
	if present != nil && (!leads || present.ballot != status.Ballot) {
		present.end()
	}
	if leads && (present == nil || present.ctx.Err() != nil) {
		ctx, end := context.WithCancel(n.running)
		n.leadership.Store(&leadership{status.Ballot, ctx, end})
	}
}
