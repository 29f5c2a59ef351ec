package plan

import (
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
	if w.running() != nil {
		return Plan{}
	}
	if w.spec.Bootstrap == v1alpha1.AwaitRestore {
		return w.awaitRestore()
	}
	seats, next := w.founders()
	if seats == nil {
		return next
	}
	action := w.recorded()
	action.ClusterID, action.Founders = clusterIDOf(seats).String(), nil
	var names []string
	for _, seat := range seats {
		names = append(names, w.name(seat.slot.ordinal))
		action.Founders = append(action.Founders, v1alpha1.Founder{Name: w.name(seat.slot.ordinal), ID: seat.id.String()})
	}
	return act(action, Founding, "chose %s to found cluster %s", strings.Join(names, ", "), action.ClusterID)
}

// awaitRestore stalls only once there is a pod to restore to.
func (w *world) awaitRestore() Plan {
	if !slices.ContainsFunc(w.slots, func(s slot) bool { return blank(s.node) }) {
		return w.waitFor(&w.slots[0])
	}
	return stalled(AwaitingRestore, "spec.bootstrap is AwaitRestore: run kubectl raft restore, or remove that to start empty")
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
