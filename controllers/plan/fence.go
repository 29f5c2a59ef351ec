package plan

import (
	"slices"
	"strings"

	"quorate.dev/quorate/raftnode/membership"
)

// keepFence follows a succession, finished or given up: only the present cluster may serve.
func (w *world) keepFence() Plan {
	// Pods of a cluster that never had a succession are told no id.
	if w.seen.Fence != 0 || len(w.predecessors) > 0 {
		if next := w.fenceAtStart(w.id); next.Action != nil {
			return next
		}
	}
	return w.fence(w.id, func(node *membership.Status) bool {
		// A pod keeps the fence that it started with, also that of a request which was given up.
		shutOut := node.State == membership.Fenced && node.Cluster == w.id || blank(node) && node.Fence != 0 && node.Fence != w.id
		return w.id != 0 && (shutOut || serving(node) && w.ended(node.Cluster))
	})
}

func (w *world) fenceAtStart(only membership.ClusterID) Plan {
	switch {
	case w.seen.Fence == only:
		return Plan{}
	case only == 0:
		return act(FenceAtStart{}, Fencing, "letting pods that start join any cluster")
	}
	return act(FenceAtStart{Only: only}, Fencing, "letting pods that start serve only cluster %s", only)
}

func (w *world) fence(only membership.ClusterID, needs func(*membership.Status) bool) Plan {
	action := Fence{Only: only}
	var names []string
	for i := range w.slots {
		if s := &w.slots[i]; s.node != nil && needs(s.node) {
			action.Targets, names = append(action.Targets, w.targetOf(s)), append(names, w.name(i))
		}
	}
	if names == nil {
		return Plan{}
	}
	return act(action, Fencing, "letting %s serve only cluster %s", strings.Join(names, ", "), only)
}

// targetOf names the cluster that the node holds, whichever that is.
func (w *world) targetOf(s *slot) Target {
	target := w.target(s.pod)
	target.Cluster = s.node.Cluster
	return target
}

func serving(node *membership.Status) bool {
	return node.State == membership.Follower || node.State == membership.Candidate || node.State == membership.Leader
}

// ended reports whether the id is one that this cluster had before.
func (w *world) ended(id membership.ClusterID) bool {
	return len(w.predecessors) > 0 && id != w.id && slices.Contains(w.predecessors, id.String())
}

// outlived reports whether the slot's disk is a predecessor's.
func (w *world) outlived(s *slot) bool {
	if s.node != nil && (s.node.Cluster != 0 || blank(s.node)) {
		return w.ended(s.node.Cluster)
	}
	return s.claim != nil && w.ended(s.claim.Stamp.Cluster) && !w.wasChosen(s)
}

// wasChosen reports whether the slot began the present cluster, and its claim has yet to be stamped with that.
func (w *world) wasChosen(s *slot) bool {
	return s.claim != nil && s.claim.Stamp.Choice != nil && s.claim.Stamp.Choice.Successor == w.cluster.Status.ClusterID
}
