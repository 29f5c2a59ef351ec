package plan

import (
	"fmt"
	"slices"
	"strings"

	"quorate.dev/quorate/api/v1alpha1"
)

// resize makes the StatefulSet cover the replicas, and every member that may still be needed.
func (w *world) resize() Plan {
	set, size := w.seen.StatefulSet, w.size()
	if set.UID == "" && w.seen.Invalid != "" {
		return Plan{}
	}
	// A pod would mount whatever claim has its name.
	var inTheWay []string
	for ordinal := size - 1; ordinal >= set.Replicas; ordinal-- {
		if s := &w.slots[ordinal]; w.foreignClaim(s) {
			if size = ordinal; !s.claim.Terminating {
				inTheWay = append(inTheWay, "claim "+w.claimName(s))
			}
		}
	}
	if inTheWay != nil && (w.id == 0 || size == set.Replicas) {
		slices.Reverse(inTheWay)
		return foreign(inTheWay)
	}
	return w.setSize(size)
}

func (w *world) size() int {
	size, now := w.replicas, w.seen.StatefulSet.Replicas
	// Without a leader, nothing shows that a member has left. A mere election brings back none that did.
	unsure := w.id != 0 && w.leader == nil &&
		(now < w.replicas || w.passed(5*w.spec.Timing.ElectionTimeout.Duration, w.unavailableSince()))
	atRisk := w.atRisk() != nil
	for i := w.replicas; i < len(w.slots); i++ {
		s := &w.slots[i]
		if s.votes() || w.leads(s.member) || w.leader == nil && !s.doomed() && s.claim.Stamp.Choice != nil || unsure && w.mayHoldMember(s) ||
			atRisk && i < now && s.member != nil && w.lasts(s.member.ID) {
			size = i + 1
		}
	}
	// Only a settled leader can say that a pod is not needed, even if the record of its cluster is lost.
	holdsData := func(s slot) bool {
		return s.claim != nil && s.claim.Stamp.Cluster != 0 || s.node != nil && !blank(s.node)
	}
	if (!w.settled() || w.succeeding()) && (w.id != 0 || slices.ContainsFunc(w.slots, holdsData)) {
		return max(size, min(now, len(w.slots)))
	}
	return size
}

func (w *world) mayHoldMember(s *slot) bool {
	return !s.doomed() && !w.foreignClaim(s) && !w.outlived(s) && (s.claim.Stamp.Cluster != 0 || slices.ContainsFunc(w.cluster.Status.Founders,
		func(founder v1alpha1.Founder) bool { return founder.Name == w.name(s.ordinal) }))
}

func (w *world) setSize(size int) Plan {
	set := w.seen.StatefulSet
	action := Resize{Object: set.Object, Replicas: size}
	switch {
	case set.Terminating:
		return waiting(WaitingForPods, "waiting for StatefulSet %s to go, to make it again", w.cluster.Name)
	case set.UID == "":
		return act(action, Resizing, "creating StatefulSet %s with %d pods", w.cluster.Name, size)
	case set.Replicas != size:
		return act(action, Resizing, "resizing StatefulSet %s from %d to %d pods", w.cluster.Name, set.Replicas, size)
	}
	return Plan{}
}

// stop is the only step at 0 replicas, so membership and claims stay as they are.
func (w *world) stop() Plan {
	if s := w.atRisk(); s != nil && w.seen.StatefulSet.Replicas > 0 {
		return stalled(NoHealthyQuorum, "cannot stop: claim %s is being deleted, and its data would go with its pod", w.claimName(s))
	}
	if w.seen.StatefulSet.UID != "" {
		if next := w.setSize(0); next.Reason != "" {
			return next
		}
	}
	if len(w.seen.Pods) > 0 {
		return waiting(WaitingForPods, "waiting for the pods to stop")
	}
	return Plan{}
}

// touch wakes the StatefulSet's controller, which backs off while an old claim lingers.
func (w *world) touch() Plan {
	set := w.seen.StatefulSet
	var empty []int
	for i := range min(set.Replicas, len(w.slots)) {
		if s := &w.slots[i]; s.pod == nil && s.claim == nil {
			empty = append(empty, i)
		}
	}
	if empty == nil || w.leader == nil {
		return Plan{}
	}
	// The token names the occasion, so that each gets one touch.
	if token := fmt.Sprint(w.leader.ConfigurationIndex, empty); token != set.Touched {
		return act(Touch{Token: token}, Resizing, "waiting for StatefulSet %s to make %s", w.cluster.Name, w.name(empty[0]))
	}
	return Plan{}
}

func foreign(objects []string) Plan {
	return stalled(ForeignObject, "this cluster needs the name of %s, which it does not own: remove that, or give the RaftCluster another name",
		strings.Join(objects, ", "))
}
