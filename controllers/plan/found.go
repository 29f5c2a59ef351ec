package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// A cluster is founded once. Its id and founders go first to the status, then to the claims, and only then to
// the nodes, so that whatever survives a crash leads back to the same cluster.

// record writes down the cluster that the claims hold, or else a new one.
func (w *world) record() Plan {
	if w.id != 0 {
		return Plan{}
	}
	if next := w.adopt(); next.Reason != "" {
		return next
	}
	for i := range w.slots {
		switch s := &w.slots[i]; {
		case s.claim != nil && s.claim.Stamp.Cluster != 0:
			return waiting(WaitingForPods, "waiting for claim %s of an earlier cluster to go", w.claimName(s))
		case s.node != nil && !blank(s.node):
			return w.waitFor(s)
		}
	}
	seats, next := w.founders()
	if seats == nil {
		return next
	}
	action := Record{Object: w.object(), ClusterID: clusterIDOf(seats).String()}
	var names []string
	for _, seat := range seats {
		names = append(names, w.name(seat.slot.ordinal))
		action.Founders = append(action.Founders, v1alpha1.Founder{Name: w.name(seat.slot.ordinal), ID: seat.id.String()})
	}
	return act(action, Founding, "chose %s to found cluster %s", strings.Join(names, ", "), action.ClusterID)
}

func (w *world) adopt() Plan {
	var first *slot
	for i := range w.slots {
		s := &w.slots[i]
		// Deleting the RaftCluster and all its claims is the way to start again.
		if s.claim == nil || s.claim.Stamp.Cluster == 0 || s.claim.Terminating && s.node == nil {
			continue
		}
		if s.claim.Stamp.Cluster == unreadableCluster {
			return stalled(ForeignData, "the annotation %s of claim %s is not a cluster id", clusterAnnotation, w.claimName(s))
		}
		if first = cmp.Or(first, s); s.claim.Stamp.Cluster != first.claim.Stamp.Cluster {
			return stalled(ForeignData, "claims %s and %s hold different clusters: delete those that are not wanted",
				w.claimName(first), w.claimName(s))
		}
	}
	if first == nil {
		return Plan{}
	}
	stamp := first.claim.Stamp
	return act(Record{Object: w.object(), ClusterID: stamp.Cluster.String(), Founders: stamp.Founders},
		Adopting, "adopting cluster %s from the claims that were kept", stamp.Cluster)
}

// founders gives the voters that the spec asks for, once all of them answer.
func (w *world) founders() ([]seat, Plan) {
	var seats []seat
	for i := range w.replicas {
		if s := &w.slots[i]; blank(s.node) && !s.pod.Terminating && !s.doomed() && !w.foreignClaim(s) {
			seats = append(seats, seat{id: s.node.ID, slot: s, topology: s.pod.Topology, healthy: true})
		}
	}
	rules, next := w.wantedRules(seats)
	if next.Reason != "" {
		return nil, next
	}
	return slices.DeleteFunc(seats, func(s seat) bool { return !rules.Names(s.id) }), Plan{}
}

// clusterIDOf is as random as the ids of the founders, which are made with their disks.
func clusterIDOf(founders []seat) membership.ClusterID {
	var id uint64
	for _, founder := range founders {
		id = (id + uint64(founder.id)) * 0x9e3779b97f4a7c15
	}
	return membership.ClusterID(min(max(id, 1), uint64(unreadableCluster)-1))
}

func (w *world) object() Object {
	return Object{UID: w.cluster.UID, ResourceVersion: w.cluster.ResourceVersion}
}

// found gives the first configuration to each founder that is still blank. It follows from the record alone,
// so it is the same however often it is sent: a majority of the founders. Any other rule is a transition.
func (w *world) found() Plan {
	if w.id == 0 || w.leader != nil {
		return Plan{}
	}
	var action Found
	for i := range w.slots {
		if s := &w.slots[i]; w.blankFounder(s) && w.stamped(s) {
			action.Targets = append(action.Targets, w.target(s.pod))
		}
	}
	if action.Targets == nil {
		return Plan{}
	}
	var ids []membership.ID
	for _, founder := range w.cluster.Status.Founders {
		ids = append(ids, parseID(founder.ID))
		action.Members = append(action.Members, w.newMember(parseID(founder.ID), founder.Name))
	}
	action.Rules, action.Addresses = quorum.Majority(ids...), w.addresses()
	return act(action, Founding, "founding cluster %s", w.id)
}

// blankFounder reports whether the slot's node is a founder that lacks the first configuration. One that crashed
// while taking it may have the cluster's id and nothing else.
func (w *world) blankFounder(s *slot) bool {
	halfFounded := w.joined(s.node) && len(s.node.Configuration.Members) == 0 && s.node.Ballot.Owner == 0
	return (blank(s.node) || halfFounded) && slices.ContainsFunc(w.cluster.Status.Founders,
		func(founder v1alpha1.Founder) bool { return parseID(founder.ID) == s.node.ID })
}

func (w *world) newMember(id membership.ID, name string) membership.Member {
	return NewMember(w.cluster, id, name)
}

// NewMember gives the member that the node with this id, in the pod of this name, joins as.
func NewMember(cluster *v1alpha1.RaftCluster, id membership.ID, name string) membership.Member {
	address := fmt.Sprintf("%s.%s-peers.%s.svc:%d", name, cluster.Name, cluster.Namespace, v1alpha1.PeerPort)
	return membership.Member{ID: id, Name: name, Address: address}
}
