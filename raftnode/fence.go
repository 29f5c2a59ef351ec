package raftnode

import (
	"errors"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode/membership"
)

// Fence names the only cluster that this node may serve. If it holds another, it falls silent and serves nothing,
// also after a restart. Naming its own cluster, here or in Config.ClusterID, undoes that.
//
// Fence every member that answers with the id of the new cluster before Recover or Restore. One that did not
// answer fences itself when it next reaches the member that went on.
func (n *Node) Fence(only membership.ClusterID) error {
	n.refounding.Lock()
	defer n.refounding.Unlock()
	if held := n.Status().Cluster; only == held && n.store != nil {
		if lifted, _ := n.store.Fence(held); lifted != 0 {
			n.overruled = lifted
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

func (h peerHandler) Succeeded(cluster, successor membership.ClusterID) {
	n := h.node
	n.refounding.Lock()
	defer n.refounding.Unlock()
	if status := n.Status(); status.Cluster != cluster || !isMember(status.State) || successor == n.overruled {
		return
	}
	n.logger.Error("A member has gone on as a new cluster, by a forced recovery or a restore; this node serves nothing",
		"successor", successor)
	if err := n.fence(successor); err != nil {
		n.logger.Error("Cannot store the fence", "error", err)
	}
}
