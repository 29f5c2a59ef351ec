package plan

import (
	"slices"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// A member whose claim is being deleted is healthy, and counts in every quorum, until its pod stops. These gates
// keep the operator from leaving the data to such members.

// lasts reports whether a member's disk will outlive its pod.
func (w *world) lasts(id membership.ID) bool {
	m := w.member(id)
	return m != nil && !m.lost && !m.slot.doomed()
}

// mayLeaveDataTo gives a zero Plan unless the rules have fewer voters whose disks last, and too few for both quorums.
// Call it after mayChange.
func (w *world) mayLeaveDataTo(rules quorum.Rules) Plan {
	var doomed *slot
	gained := 0
	for i := range w.members {
		switch m := &w.members[i]; {
		case w.lasts(m.ID):
			gained += one(rules.Names(m.ID)) - one(m.voter)
		case m.healthy && rules.Names(m.ID):
			doomed = m.slot
		}
	}
	if gained >= 0 || rules.Satisfied(w.lasts) {
		return Plan{}
	}
	return w.waitFor(doomed)
}

// atRisk gives a slot whose data ends with its pod, unless the disks that last are known to form both quorums.
func (w *world) atRisk() *slot {
	if w.config != nil && w.config.ReadQuorum(w.lasts) && w.config.WriteQuorum(w.lasts) {
		return nil
	}
	for i := range w.slots {
		if s := &w.slots[i]; s.doomed() && s.pod != nil && !s.pod.Terminating && s.mayHoldLog() {
			return s
		}
	}
	return nil
}

func (s *slot) mayHoldLog() bool {
	switch {
	case s.node != nil:
		return s.node.HasLog()
	case s.claim != nil:
		return s.claim.Bound
	}
	return s.pod != nil && s.pod.Running
}

// mayGiveUpCopy gives a zero Plan unless the slot may have the last copy of the data that lasts, however old.
func (w *world) mayGiveUpCopy(this *slot) Plan {
	holdsCopy := func(s slot) bool {
		switch {
		case s.ordinal == this.ordinal || s.doomed():
			return false
		case s.member != nil:
			return s.member.healthy
		case s.node == nil:
			// A silent disk from before a recovery is no worse than its like that is out of reach.
			return this.node == nil && this.pod != nil && !this.pod.OutOfReachSince.IsZero() && w.outlived(this) &&
				s.claim.Stamp.Member != 0 && s.claim.Stamp.Cluster == this.claim.Stamp.Cluster
		}
		return s.node.HasLog() && !w.alien(s.node)
	}
	if !this.mayHoldLog() || slices.ContainsFunc(w.slots, holdsCopy) {
		return Plan{}
	}
	return waiting(WaitingForPods, "waiting for another copy of the data that lasts, to give up the volume of %s", w.name(this.ordinal))
}
