package plan

import (
	"time"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// swapAfter is how long a voter may be silent before it counts as failed.
const swapAfter = 10 * time.Second

// settled reports whether there is a leader whose configuration is committed and is not being changed.
func (w *world) settled() bool { return w.leader != nil && w.leader.Settled && w.config.Next == nil }

// failed reports whether a member is not expected back soon.
func (w *world) failed(m *member) bool {
	wait := max(swapAfter, 2*w.spec.Timing.ElectionTimeout.Duration)
	if restart := w.cluster.Status.Restart; restart != nil && restart.Name == m.Name && !m.lost &&
		(m.slot.pod == nil || !m.slot.pod.HostDown) {
		wait = max(wait, w.spec.Timing.ReplaceAfter.Duration)
	}
	return w.silentFor(wait, m)
}

// needQuorum gives a zero Plan if enough members are healthy, and otherwise the reason why the step must wait.
// It stalls only once the members that are missing have failed.
func (w *world) needQuorum(step func() string, enough func(present func(membership.ID) bool) bool) Plan {
	if enough(w.healthy) {
		return Plan{}
	}
	next := waiting(NoHealthyQuorum, "cannot %s: too few healthy voters would be left", step())
	if unhealthy := w.names(func(m *member) bool { return m.voter && !m.healthy }); unhealthy != "" {
		next.Message += ", with " + unhealthy + " unhealthy"
	}
	next.Stalled = !enough(func(id membership.ID) bool {
		m := w.member(id)
		return m != nil && !w.failed(m)
	})
	return next
}

// mayGiveUpDisk gives a zero Plan if the members outside the slot hold everything committed and form both quorums.
func (w *world) mayGiveUpDisk(s *slot) Plan {
	step := func() string { return "give up the volume of " + w.name(s.ordinal) }
	if wait := w.needQuorum(step, func(present func(membership.ID) bool) bool {
		return w.config.Rules.Satisfied(func(id membership.ID) bool { return present(id) && w.member(id).slot != s })
	}); wait.Reason != "" {
		return wait
	}
	// Nothing is deleted before a fresh look, or while the cluster is paused.
	if !w.seen.Fresh || w.spec.Paused {
		return Plan{}
	}
	mark := w.seen.Mark
	if mark.Cluster != w.id {
		mark = Mark{Cluster: w.id, Commit: w.leader.Commit}
	}
	holdsAll := func(id membership.ID) bool {
		m := w.member(id)
		return m.healthy && m.slot != s && m.progress.Match >= mark.Commit
	}
	if w.config.Rules.Write.Satisfied(holdsAll) {
		return Plan{}
	}
	// No report tells when they have.
	w.mark, w.wake = mark, min(w.wake, retryAfter)
	return waiting(WaitingForPods, "waiting for the other voters to hold all that is committed, to %s", step())
}

// mayChange gives a zero Plan if the healthy members can commit a change to these rules, and form both quorums after it.
func (w *world) mayChange(step string, rules quorum.Rules) Plan {
	return w.needQuorum(func() string { return step }, func(present func(membership.ID) bool) bool {
		return rules.Satisfied(present) && w.config.Rules.Write.Satisfied(present)
	})
}

// ours reports whether the slot's volume is known to hold nothing but a disk of this cluster.
func (w *world) ours(s *slot) bool {
	if s.claim == nil || w.foreignClaim(s) || w.alien(s.node) {
		return false
	}
	// A pod can come and go before its claim is stamped.
	unused := s.claim.Provisioned && s.claim.Stamp.Cluster == 0 && !s.claim.Stamp.Alien && s.claim.Stamp.Choice == nil
	return s.claim.Stamp.Member != 0 || !s.claim.Bound || unused
}

// handOver moves leadership to the best healthy voter that fits, or gives a zero Plan if there is none.
func (w *world) handOver(why string, fits func(*member) bool) Plan {
	var best *member
	for i := range w.members {
		m := &w.members[i]
		if !m.voter || !m.healthy || w.leads(m) || m.NeverLead || !w.mayLead(m.slot) || m.slot.doomed() || !fits(m) {
			continue
		}
		// One that is up to date will not have to hand over again.
		if best == nil || best.slot.pod.Outdated && !m.slot.pod.Outdated {
			best = m
		}
	}
	if best == nil {
		return Plan{}
	}
	return act(Transfer{Leader: w.target(w.leaderPod), To: best.ID}, TransferringLeadership,
		"moving leadership from %s to %s, because %s", w.name(w.leaderPod.Ordinal), best.Name, why)
}

// spare gives how many voters can be lost, whichever they are, when all are healthy.
func spare(rules quorum.Rules) int {
	return quorum.Tolerance(rules, func(membership.ID) bool { return true }, func(id membership.ID) membership.ID { return id })
}
