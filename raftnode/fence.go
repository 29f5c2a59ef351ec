package raftnode

import (
	"errors"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode/membership"
)

// Fence names the only cluster that this node may serve. If it holds another, it falls silent and serves nothing,
// also after a restart. Naming its own cluster, here or in Config.ClusterID, undoes that.
//
// Fence every member that answers with the id of the new cluster before Recover or Restore. One that did not
// answer fences itself when it reaches the member that went on. To undo that for good, stop that member first.
func (n *Node) Fence(only membership.ClusterID) error {
	n.refounding.Lock()
	defer n.refounding.Unlock()
	if held := n.Status().Cluster; only == held && n.store != nil {
		if lifted, _ := n.store.Fence(held); lifted != 0 {
			n.hearsay.overruled = lifted
		}
	}
	return n.fence(only)
}

func (n *Node) fence(only membership.ClusterID) error {
	if err := n.step(func(c *core.Core) error { c.Fence(only); return nil }); err != nil {
		return err
	}
	return n.storeFence(n.Status().Cluster, only)
}

func (n *Node) storeFence(held, only membership.ClusterID) error {
	err := n.store.SetFence(held, only)
	if errors.Is(err, store.ErrFull) {
		n.logger.Warn("There is no room to store the fence, so a restart lifts it")
		return nil
	}
	return err
}

// fenceAtStart does not store Config.ClusterID, so that taking a mistaken one away is enough.
func (n *Node) fenceAtStart(held membership.ClusterID) (membership.ClusterID, error) {
	switch only := n.config.ClusterID; only {
	case 0:
		return n.store.Fence(held)
	case held:
		return only, n.store.SetFence(held, only)
	default:
		return only, nil
	}
}

// HasLeft goes by the disk, so that a recovery which a crash can still undo ends nobody's service.
func (h peerHandler) HasLeft(cluster membership.ClusterID) bool {
	n := h.node
	if !isMember(n.Status().State) || n.store.Identity().Cluster == cluster {
		return false
	}
	successor, _ := n.store.Fence(cluster)
	return successor != 0
}

// hearsay is what a peer keeps saying: that this node's cluster has ended.
type hearsay struct {
	// first and last are when it was said, since there has been no leader.
	first, last time.Time
	// overruled is the successor whose fence was last lifted by Fence, which outranks a peer's word.
	overruled membership.ClusterID
}

// convinces is at once true for a leader. Anyone else first waits for a leader: the peer may have been removed
// without their hearing of it, and then put to another use.
func (h *hearsay) convinces(status *membership.Status, patience time.Duration) bool {
	now := time.Now()
	if status.Leader != 0 || now.Sub(h.last) > 2*patience {
		h.first = now
	}
	h.last = now
	return status.State == membership.Leader || now.Sub(h.first) >= patience
}

func (h peerHandler) Succeeded(peer membership.ID, cluster, successor membership.ClusterID) {
	n := h.node
	n.refounding.Lock()
	defer n.refounding.Unlock()
	status := n.Status()
	if status.Cluster != cluster || !isMember(status.State) || !status.Configuration.Has(peer) ||
		successor == n.hearsay.overruled || !n.hearsay.convinces(&status, core.NetworkUnit(n.config.ElectionTimeout)) {
		return
	}
	n.logger.Error("A member has gone on as a new cluster, by a forced recovery or a restore; this node serves nothing",
		"successor", successor)
	if err := n.fence(successor); err != nil {
		n.logger.Error("Cannot store the fence", "error", err)
	}
}
