package plan

import (
	"slices"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// replace gives an ordinal a new claim and then a new pod. The blank node that results joins like any other,
// and takes the old member's place in one transition.
func (w *world) replace() Plan {
	var wait Plan
	for i := range w.slots {
		s := &w.slots[i]
		var next Plan
		switch {
		case s.pod == nil || w.foreignClaim(s) && !s.claim.Terminating:
		case s.doomed():
			next = w.releaseClaim(s)
		case w.settled() && w.wanted(s) && w.ours(s):
			if why := w.spent(s); why != "" {
				next = w.deleteClaim(s, Replacing, why)
			}
		}
		if next.Action != nil {
			return next
		}
		wait = graver(wait, next)
	}
	return wait
}

// spent says why the slot's disk is of no more use, if so. A pod that merely crashes keeps its volume.
func (w *world) spent(s *slot) string {
	switch node := s.node; {
	case w.outlived(s):
		return "it holds the cluster as it was before the recovery or restore"
	case w.asked(v1alpha1.RequestReplace, s.claim.Object) && !w.replacingBesides(s):
		return "that was requested"
	case node == nil:
	case node.State == membership.Corrupt:
		return "its disk is corrupt: " + node.Problem
	case node.State == membership.Removed || w.joined(node) && s.member == nil:
		return "its member was removed, and a removed id never returns"
	}
	wait := w.spec.Timing.ReplaceAfter.Duration
	if s.node == nil && !s.pod.OutOfReachSince.IsZero() && w.passed(wait, s.pod.OutOfReachSince) &&
		(s.member == nil || w.silentFor(wait, s.member)) && !w.replacingBesides(s) {
		return "its Kubernetes node or volume has been out of reach for " + wait.String()
	}
	return ""
}

// replacingBesides reports whether another ordinal has given up its disk, and its new one has not caught up.
// What is out of reach may come back, so an outage costs one disk at most.
func (w *world) replacingBesides(this *slot) bool {
	// This is itself a replacement that never caught up: nothing more is lost with it.
	if this.former != nil {
		return false
	}
	return slices.ContainsFunc(w.slots, func(s slot) bool {
		return s.ordinal != this.ordinal && w.wanted(&s) &&
			(s.claim != nil && s.claim.Terminating || s.former != nil && (s.member == nil || !s.member.healthy))
	})
}

func (w *world) deleteClaim(s *slot, reason Reason, why string) Plan {
	if wait := w.mayGiveUpDisk(s); wait.Reason != "" {
		return wait
	}
	if wait := w.mayGiveUpCopy(s); wait.Reason != "" {
		return wait
	}
	return act(DeleteClaim{Ordinal: s.ordinal, Object: s.claim.Object}, reason, "deleting claim %s, because %s", w.claimName(s), why)
}

// releaseClaim deletes a pod whose claim is terminating or gone. The disk goes with the pod, whoever deleted
// the claim, so it takes the same care as deleting one.
func (w *world) releaseClaim(s *slot) Plan {
	pod := s.pod
	if pod.Terminating && !pod.HostDown {
		return Plan{}
	}
	action := DeletePod{Ordinal: s.ordinal, UID: pod.UID, Force: pod.HostDown}
	if nothingToLose := !pod.Running && s.claim == nil || w.id == 0 && (!pod.Running || blank(s.node)); !nothingToLose {
		if !w.settled() {
			return Plan{}
		}
		if wait := w.mayGiveUpDisk(s); wait.Reason != "" {
			return wait
		}
		if m := s.member; m != nil && m.voter && m.healthy && !pod.HostDown {
			// Its disk lasts as long as its pod, so it can wait for the voter that went before it.
			for i := range w.members {
				if other := &w.members[i]; other.voter && !other.healthy && other.slot.ordinal >= 0 && (other.lost || other.slot.doomed()) {
					return w.waitFor(other.slot)
				}
			}
			// The budget keeps a drain from taking a second voter at the same moment.
			if spare := spare(w.config.Rules); w.mayRestart(m, spare).Reason == "" {
				var wait Plan
				if action.Evict, wait = w.evicts(m, spare); wait.Reason != "" {
					return wait
				}
			}
		}
		if w.leads(s.member) {
			if next := w.handOver("its claim is being deleted", func(m *member) bool { return w.stays(m.slot) }); next.Action != nil {
				return next
			}
		}
	}
	return act(action, Replacing, "deleting pod %s, to let go of its deleted claim", w.name(s.ordinal))
}

// tidyClaims deletes the claims that members have left behind. It comes before resize, so that a pod that
// comes back starts blank. While the voters' own claims are being deleted, these may be the last copies.
func (w *world) tidyClaims() Plan {
	if !w.settled() || w.seen.StatefulSet.UID == "" || !w.config.Rules.Satisfied(w.lasts) {
		return Plan{}
	}
	for i := w.seen.StatefulSet.Replicas; i < len(w.slots); i++ {
		if s := &w.slots[i]; s.member == nil && !s.doomed() && w.ours(s) && !s.mayHoldFounder() && (s.pod == nil || s.pod.HostDown) {
			return w.deleteClaim(s, DeletingClaim, "it holds no member")
		}
	}
	return Plan{}
}

// mayHoldFounder reports whether the slot's disk may be a member's though no stamp says so: the other founders
// do not wait for one that is down.
func (s *slot) mayHoldFounder() bool {
	return s.former != nil && s.claim.Bound && s.claim.Stamp.Cluster == 0
}
