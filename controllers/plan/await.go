package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// How long something may take before it is reported as Stalled. Nothing acts on these.
const (
	noQuorumAfter = time.Minute
	// podStuckAfter leaves time for an autoscaler to add a Kubernetes node.
	podStuckAfter = 5 * time.Minute
)

// awaitLeader says why there is no settled leader.
func (w *world) awaitLeader() Plan {
	switch {
	case w.id == 0 || w.settled():
		return Plan{}
	case w.leader != nil:
		return waiting(ChangeInFlight, "waiting for the leader, %s, to finish a change", w.name(w.leaderPod.Ordinal))
	case w.unreachable():
		return waiting(Unreachable, "the operator cannot reach a leader, though there may be one")
	case w.volumesLost():
		message := "too few volumes of cluster " + w.id.String() + " are left to form a quorum"
		if lost := w.names(func(m *member) bool { return m.voter && !w.mayHaveData(m.slot) }); lost != "" {
			message += ", without those of " + lost
		}
		if slices.ContainsFunc(w.slots, func(s slot) bool { return w.mayHaveData(&s) }) {
			return stalled(VolumesLost, "%s: bring them back, or run kubectl raft recover", message)
		}
		if i := slices.IndexFunc(w.slots, func(s slot) bool { return w.outlived(&s) && !s.doomed() }); i >= 0 {
			return stalled(VolumesLost, "%s: %s still holds the data of an earlier id, so run kubectl raft recover, or restore a backup", message, w.name(i))
		}
		return stalled(VolumesLost, "%s: run kubectl raft restore with a backup, or delete the RaftCluster and its claims to start empty", message)
	}
	next := waiting(WaitingForLeader, "waiting for a leader")
	since := w.unavailableSince()
	for i := range w.slots {
		s := &w.slots[i]
		if s.pod != nil && s.pod.Created.After(since) {
			since = s.pod.Created
		}
		if w.wanted(s) && !w.joined(s.node) {
			next.Message += "; " + w.name(i) + ": " + w.trouble(s)
		}
	}
	if w.passed(noQuorumAfter, since) {
		next.Reason, next.Stalled = NoQuorum, true
	}
	return next
}

// unreachable reports whether the cluster may be well, and only the operator cut off from its leader.
func (w *world) unreachable() bool {
	var anyAnswers, anyReady bool
	for i := range w.slots {
		s := &w.slots[i]
		if w.joined(s.node) {
			anyAnswers = true
			if m := w.member(s.node.Leader); m != nil && !m.lost && m.slot.mayBeLeading() {
				return true
			}
		}
		anyReady = anyReady || s.mayBeLeading() && s.pod.Ready && !s.pod.Terminating
	}
	return anyReady && !anyAnswers
}

func (s *slot) mayBeLeading() bool {
	return s.pod != nil && s.pod.Running && !s.pod.HostDown && (s.node == nil || s.node.State == membership.Leader)
}

func (w *world) volumesLost() bool {
	if w.config == nil {
		return !slices.ContainsFunc(w.slots, func(s slot) bool { return w.mayHaveData(&s) })
	}
	// The configuration may be old, so any disk with data counts for its ordinal.
	remains := func(id membership.ID) bool { return w.mayHaveData(w.member(id).slot) }
	return !w.config.ReadQuorum(remains) || !w.config.WriteQuorum(remains)
}

func (w *world) mayHaveData(s *slot) bool {
	if s.node != nil && !w.alien(s.node) {
		return w.joined(s.node) || blank(s.node) && (s.member != nil || w.blankFounder(s))
	}
	if w.wasChosen(s) || w.outlived(s) {
		return w.wasChosen(s)
	}
	if s.claim != nil && s.claim.Stamp.Cluster == 0 {
		// Only a founder can be a member before its claim is stamped.
		return len(w.cluster.Status.Members) == 0 && w.mayHoldMember(s)
	}
	return s.claim != nil && !w.foreignClaim(s)
}

func (w *world) unavailableSince() time.Time {
	if was := w.condition(v1alpha1.Available); was.Status != "" && was.Status != metav1.ConditionTrue {
		return was.LastTransitionTime.Time
	}
	return w.now
}

// awaitPods names the pod that keeps the cluster from matching its spec.
func (w *world) awaitPods() Plan {
	var wait Plan
	for i := range w.slots {
		switch s := &w.slots[i]; {
		case w.stays(s) && !w.ready(s):
			wait = graver(wait, w.waitFor(s))
		case w.stays(s) && s.pod.Outdated:
			wait = graver(wait, waiting(WaitingForPods, "waiting to restart %s", w.name(i)))
		case !w.stays(s) && s.pod != nil:
			wait = graver(wait, waiting(WaitingForPods, "waiting for %s to stop", w.name(i)))
		}
	}
	return wait
}

// ready reports whether the slot has a healthy member that clients can reach, on a volume that lasts.
func (w *world) ready(s *slot) bool {
	return s.member != nil && s.member.healthy && s.pod.Ready && !s.doomed()
}

func (w *world) waitFor(s *slot) Plan {
	name, trouble := w.name(s.ordinal), w.trouble(s)
	switch {
	case w.foreignClaim(s) && !s.claim.Terminating:
		return foreign([]string{"claim " + w.claimName(s)})
	case w.alien(s.node) || s.node != nil && !w.usable(s.node) && s.claim != nil && (!w.ours(s) || w.id == 0):
		next := stalled(ForeignData, "%s: %s; claim %s is left as it is", name, trouble, w.claimName(s))
		if w.id == 0 && s.node.HasLog() {
			next.Message += ". " + w.howToAdopt(s)
		}
		return next
	case w.stuck(s):
		return stalled(PodStuck, "%s: %s", name, trouble)
	}
	next := waiting(WaitingForPods, "waiting for %s: %s", name, trouble)
	switch m := s.member; {
	case m == nil:
	case m.healthy && !s.pod.Ready:
		// A sidecar, a probe or a readiness gate holds it back.
		next.overdue = overdue{string(s.pod.UID), PodStuck, name + ": its member is well, but " + trouble}
	case s.node != nil && w.leader != nil && !m.progress.Answering:
		next.overdue = overdue{string(s.pod.UID), PodStuck, name + ": it answers the operator, but " + trouble}
	}
	return next
}

// stuck reports whether Kubernetes has long been unable to run the slot's pod.
func (w *world) stuck(s *slot) bool {
	switch pod := s.pod; {
	case pod == nil:
		absence, missing := w.seen.Missing[s.ordinal]
		return missing && w.passed(podStuckAfter, absence.Since)
	case pod.Problem == "" && (!pod.HostDown || w.id != 0):
		// A pod whose volumes do not mount names no problem, and never gets an address.
		return pod.Address == "" && !pod.Running && !pod.Terminating && w.passed(podStuckAfter, pod.Created)
	case w.leader != nil && s.member != nil:
		return w.silentFor(podStuckAfter, s.member)
	}
	return w.passed(podStuckAfter, cmp.Or(s.pod.OutOfReachSince, s.pod.Created))
}

// trouble says why a slot is not ready. It has no figures that change, or status would be written without end.
func (w *world) trouble(s *slot) string {
	pod, node, m := s.pod, s.node, s.member
	switch {
	case pod == nil && w.seen.Missing[s.ordinal].Problem != "":
		return "its pod cannot be created: " + w.seen.Missing[s.ordinal].Problem
	case pod == nil:
		return "its pod does not exist"
	case pod.HostDown:
		return "its Kubernetes node is not ready"
	case pod.Terminating:
		return "its pod is stopping"
	case s.claim != nil && s.claim.Terminating:
		return "its claim is being deleted"
	case node == nil && pod.Problem != "":
		return pod.Problem
	case node == nil && !pod.Running:
		return "its pod is starting"
	case node != nil && (node.State == membership.Unusable || node.State == membership.Corrupt):
		return "its disk is " + string(node.State) + ": " + node.Problem
	case w.alien(node) || node != nil && w.outlived(s):
		return "its disk holds cluster " + node.Cluster.String()
	case node == nil && (m == nil || w.leader == nil):
		return "it does not answer"
	case m == nil || w.leader == nil:
		return "it has not joined"
	case !m.progress.Answering:
		return "the leader does not hear it"
	case m.progress.Draining:
		return "it is shutting down"
	case m.progress.ReceivingSnapshot:
		return "it is receiving a snapshot"
	case !m.healthy && node != nil && node.Problem != "":
		return node.Problem
	case !m.healthy:
		return "it is catching up"
	}
	return cmp.Or(pod.Problem, "its pod is not ready")
}
