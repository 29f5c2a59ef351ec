package plan

import (
	"cmp"
	"fmt"
	"slices"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// adopt rebuilds the record from the claims, after the RaftCluster or its status was lost.
func (w *world) adopt() Plan {
	var kept []*slot
	record := w.recorded()
	for i := range w.slots {
		// Deleting the RaftCluster and all its claims is the way to start again.
		if s := &w.slots[i]; s.claim != nil && (!s.claim.Terminating || s.node != nil) {
			kept = append(kept, s)
			for _, id := range s.claim.Stamp.Predecessors {
				if !slices.Contains(record.Predecessors, id) {
					record.Predecessors = remember(record.Predecessors, id)
				}
			}
		}
	}
	var first *slot
	var choice *v1alpha1.RequestStatus
	for _, s := range kept {
		stamp := s.claim.Stamp
		if stamp.Choice != nil && !slices.Contains(record.Predecessors, stamp.Choice.Successor) {
			choice = stamp.Choice
		}
		if stamp.Cluster == 0 || slices.Contains(record.Predecessors, stamp.Cluster.String()) {
			continue
		}
		if stamp.Cluster == unreadableCluster {
			return stalled(ForeignData, "the annotation %s of claim %s is not a cluster id", clusterAnnotation, w.claimName(s))
		}
		if first = cmp.Or(first, s); stamp.Cluster != first.claim.Stamp.Cluster {
			return stalled(ForeignData, "claims %s and %s hold different clusters: delete those that are not wanted",
				w.claimName(first), w.claimName(s))
		}
	}
	if first != nil {
		record.ClusterID, record.Founders = first.claim.Stamp.Cluster.String(), first.claim.Stamp.Founders
	} else if choice != nil && !w.knows(choice.ID) {
		// No claim is stamped with the cluster that was to end, as after a restore onto new volumes.
		record.ClusterID = choice.Predecessor
	}
	// A choice may have been acted on, so its succession goes on, unless the status knows how that ended.
	resume := choice != nil && choice.Predecessor == record.ClusterID && !w.knows(choice.ID)
	if first == nil && !resume {
		return Plan{}
	}
	// Nothing tells whether this request was carried out before the status was lost.
	if asked := w.newRequest(); asked != nil {
		record = record.with(refused(asked, "it was there before the cluster was adopted: make it again, with a new id"))
	}
	if resume {
		record = record.with(*choice)
	}
	return act(record, Adopting, "adopting cluster %s from the claims that were kept", cmp.Or(record.ClusterID, "none"))
}

// howToAdopt is for a volume that was given to a new claim, and so has lost the stamp of the old one. Retained
// volumes from before a recovery or restore had the same claim names, and adopting one would bring back old data.
func (w *world) howToAdopt(s *slot) string {
	warning := ""
	for i := range w.slots {
		switch other := &w.slots[i]; {
		case other.node == nil && other.pod != nil:
			warning = w.name(i) + " does not answer, and may hold newer data. "
		case other.node != nil && other.node.HasLog() && other.node.Cluster != s.node.Cluster:
			return fmt.Sprintf("But %s holds cluster %s: give each claim the volume that it had last", w.name(i), other.node.Cluster)
		}
	}
	if s.node.State == membership.Fenced {
		warning = "A recovery or restore has fenced it, so look for newer volumes first. "
	}
	return fmt.Sprintf("%sIf that is this cluster's data, adopt it: kubectl annotate pvc %s %s=%s", warning, w.claimName(s), clusterAnnotation, s.node.Cluster)
}
