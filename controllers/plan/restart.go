package plan

import (
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

// startupGrace is how long a container may run without answering before a restart costs nothing.
const startupGrace = time.Minute

// restart deletes one outdated pod: those that are down or unready first, then learners, followers, and the leader last.
func (w *world) restart() Plan {
	if w.seen.Invalid != "" {
		return Plan{}
	}
	var next *slot
	for i := range min(w.seen.StatefulSet.Replicas, len(w.slots)) {
		s := &w.slots[i]
		// Deleting a pod on a dead host achieves nothing, and one on a deleted claim loses its disk.
		if s.pod == nil || !s.pod.Outdated || s.pod.Terminating || s.pod.HostDown || s.doomed() {
			continue
		}
		if w.down(s) {
			return act(DeletePod{Ordinal: i, UID: s.pod.UID}, Restarting, "restarting %s, which is outdated and unhealthy", w.name(i))
		}
		if w.stays(s) && (next == nil || w.restartRank(s) < w.restartRank(next)) {
			next = s
		}
	}
	if next == nil || !w.settled() {
		return Plan{}
	}
	// If the new template is at fault, one pod shows it and the others are spared.
	for i := range w.replicas {
		if s := &w.slots[i]; !w.ready(s) && (s.pod == nil || s.pod.Terminating || !s.pod.Outdated) {
			return w.waitFor(s)
		}
	}
	action := DeletePod{Ordinal: next.ordinal, UID: next.pod.UID}
	if m := next.member; m != nil && m.voter {
		spare := spare(w.config.Rules)
		if wait := w.mayRestart(m, spare); wait.Reason != "" {
			return wait
		}
		var wait Plan
		if action.Evict, wait = w.evicts(m, spare); wait.Reason != "" {
			return wait
		}
		if w.leads(m) {
			if transfer := w.handOver("it is to restart", func(m *member) bool { return w.stays(m.slot) }); transfer.Action != nil {
				return transfer
			}
		}
	}
	if next.restartAsked {
		return act(action, Restarting, "restarting %s, as requested", w.name(next.ordinal))
	}
	return act(action, Restarting, "restarting %s, which is outdated", w.name(next.ordinal))
}

// down reports whether the pod does nothing for the cluster, so that it can go at any time.
func (w *world) down(s *slot) bool {
	switch m := s.member; {
	case m != nil && m.progress.Answering:
		return false
	case s.node != nil && s.node.State == membership.Unusable || s.node == nil && !s.pod.Running:
		return true
	case m != nil && w.leader != nil:
		return w.silentFor(2*w.spec.Timing.ElectionTimeout.Duration, m)
	}
	return s.node == nil && !s.pod.Ready && w.passed(startupGrace, s.pod.Created)
}

func (w *world) restartRank(s *slot) int {
	m := s.member
	if m == nil || !m.healthy {
		return 0
	}
	return 1 + one(m.voter) + one(w.leads(m)) + 3*one(s.pod.Ready)
}

// mayRestart gives a zero Plan if the other voters are as many as the budget asks for. If the rule spares none,
// the restart may pause service, and all of them must be healthy.
func (w *world) mayRestart(m *member, spare int) Plan {
	return w.needQuorum(func() string { return "restart " + m.Name }, func(present func(membership.ID) bool) bool {
		away := 1
		for i := range w.members {
			other := &w.members[i]
			away += one(other != m && other.voter && !present(other.ID))
		}
		return away <= max(spare, 1)
	})
}

// evicts reports whether a voter that mayRestart goes by eviction, or says what to wait for. The budget counts ready
// pods, and a healthy member's pod can stay unready, as for a sidecar. Asking in vain would hold up every later step.
func (w *world) evicts(m *member, spare int) (bool, Plan) {
	var unready *slot
	away := 1
	for i := range w.members {
		if other := &w.members[i]; other != m && other.voter && (!other.healthy || !other.slot.pod.Ready) {
			if away++; other.healthy {
				unready = other.slot
			}
		}
	}
	switch {
	case away <= spare:
		return true, Plan{}
	case spare > 0 && m.slot.pod.Ready:
		return false, w.waitFor(unready)
	}
	// The budget refuses every eviction, so no drain can take a second voter.
	return false, Plan{}
}
