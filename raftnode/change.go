package raftnode

import (
	"context"
	"errors"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// Found makes this blank node a founder of a cluster. Give every founder the same random cluster id, members and
// rules. It returns once that is durable, and repeating it is harmless.
func (n *Node) Found(ctx context.Context, cluster membership.ClusterID, members []membership.Member, rules quorum.Rules) error {
	if err := n.step(func(c *core.Core) error { return c.Found(cluster, members, rules) }); err != nil {
		return err
	}
	return n.awaitDisk(ctx, (*core.Core).Durable)
}

// Change makes the leader change the configuration, directly if the old and new rules overlap and jointly if not.
// It returns once the change has Committed or Aborted, and the change goes on if the context ends first.
//
// An unsafe change is refused with a *membership.Refusal. After ErrUnknownOutcome, the next leader decides.
func (n *Node) Change(ctx context.Context, change membership.Change) (membership.Outcome, error) {
	done := make(chan core.ChangeResult, 1)
	err := n.step(func(c *core.Core) error {
		err := c.Change(change)
		if err == nil {
			n.change = done
		}
		return err
	})
	if err != nil {
		return "", err
	}
	select {
	case end := <-done:
		return end.Outcome, end.Err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (n *Node) finishChange(end core.ChangeResult) {
	if n.change != nil {
		n.change <- end
		n.change = nil
	}
}

// Transfer makes the leader hand over to a voter, or to the best one if that is zero, and returns once that one
// leads. Writes are held meanwhile, not failed.
func (n *Node) Transfer(ctx context.Context, to membership.ID) error {
	if err := n.step(func(c *core.Core) error { return c.Transfer(to) }); err != nil {
		return err
	}
	status, err := n.await(ctx, func(s *membership.Status) bool {
		return s.Settled || s.Leader != 0 && s.Leader != s.ID || !s.Configuration.Has(s.ID)
	})
	if err == nil && status.Leader != to && (to != 0 || status.Leader == status.ID) {
		return errors.New("the member did not take over")
	}
	return err
}

// Observe gives the leader's status, linearizably: it shows every change that had ended when it was called.
// Any other member refuses.
func (n *Node) Observe(ctx context.Context) (membership.Status, error) {
	before := n.Status()
	if before.State == membership.Leader {
		if err := n.read(ctx); err != nil {
			return membership.Status{}, err
		}
	}
	// Under the lock, because a read is released just before the status of its step is published.
	n.mu.Lock()
	status := n.Status()
	n.mu.Unlock()
	if before.State != membership.Leader || status.State != membership.Leader {
		return membership.Status{}, membership.Refuse(membership.NotLeader, "%s does not lead", status.Name)
	}
	return status, nil
}

// Drain hands leadership over if another voter can take it, and keeps it from coming back. The node serves on.
func (n *Node) Drain(ctx context.Context) {
	n.tell((*core.Core).Drain)
	if n.Status().State != membership.Leader {
		return
	}
	// An open transition ends first.
	ctx, cancel := context.WithTimeout(ctx, n.config.TransitionTimeout+n.config.ElectionTimeout)
	defer cancel()
	_, _ = n.await(ctx, func(*membership.Status) bool {
		possible := false
		n.tell(func(c *core.Core) { possible = c.CanHandOver() })
		return !possible
	})
	if n.Status().State == membership.Leader {
		return
	}
	// The successor may still need this member's vote, which leaves only after a sync.
	ctx, cancel = context.WithTimeout(ctx, n.config.ElectionTimeout)
	defer cancel()
	_, _ = n.await(ctx, func(s *membership.Status) bool {
		return s.Leader != 0 && s.Leader != s.ID || !s.Configuration.Has(s.ID)
	})
}
