package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// RecoverFrom gives the cluster whose logs a forced recovery chooses among: the present one or, if no node holds
// that, the latest predecessor that any does. A succession that was given up can leave the only copy under such an id.
func RecoverFrom(present string, predecessors []string, nodes []membership.Status) string {
	for _, id := range slices.Backward(slices.Concat(predecessors, []string{present})) {
		if slices.ContainsFunc(nodes, func(node membership.Status) bool { return node.HasLog() && node.Cluster.String() == id }) {
			return id
		}
	}
	return present
}

// silentSurvivors names the pods that may have data, do not answer, and that nobody has called lost.
func (w *world) silentSurvivors(r *v1alpha1.RequestStatus) string {
	var names []string
	for i := range w.slots {
		s, name := &w.slots[i], w.name(i)
		if s.node == nil && !s.doomed() && (w.wasChosen(s) || s.claim.Stamp.Cluster == w.id && s.claim.Stamp.Member != 0) && !isSubject(r, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func isSubject(r *v1alpha1.RequestStatus, name string) bool {
	return slices.ContainsFunc(r.Subjects, func(subject v1alpha1.Subject) bool { return subject.Name == name })
}

// survivor gives what a recovery would do now, or why there can be none.
func (w *world) survivor(r *v1alpha1.RequestStatus) (_ membership.Recovery, refusal string) {
	if why := w.needsNoRecovery(); why != "" {
		return membership.Recovery{}, why
	}
	var survivors []membership.Status
	for i := range w.slots {
		// Nobody asked to go back to an earlier id that only those named as lost hold.
		if s := &w.slots[i]; s.node != nil && s.claim != nil && !w.foreignClaim(s) && (!w.outlived(s) || !isSubject(r, w.name(i))) {
			node := *s.node
			node.Name = w.name(i)
			survivors = append(survivors, node)
		}
	}
	from := parseCluster(RecoverFrom(w.cluster.Status.ClusterID, w.predecessors, survivors))
	recovery, err := membership.PlanRecovery(slices.DeleteFunc(survivors, func(node membership.Status) bool { return node.Cluster != from }))
	recovery.MayLoseWrites = recovery.MayLoseWrites || from != w.id
	switch {
	case errors.Is(err, membership.ErrNoSurvivor):
		return recovery, err.Error() + ": restore a backup instead"
	case err != nil:
		return recovery, err.Error()
	}
	return recovery, ""
}

// needsNoRecovery takes the members' word over the operator's own view, which may be the one that is cut off.
func (w *world) needsNoRecovery() string {
	if w.leader != nil {
		if w.config.ReadQuorum(w.answers) && w.config.WriteQuorum(w.answers) {
			return membership.ErrQuorumAnswers.Error()
		}
		return ""
	}
	for i := range w.slots {
		if s := &w.slots[i]; w.joined(s.node) && s.member != nil && s.member.voter {
			if leader := w.member(s.node.Leader); leader != nil && !leader.lost && leader.slot.node == nil {
				return fmt.Sprintf("%s still hears a leader, %s, which the operator cannot reach", w.name(i), leader.Name)
			}
		}
	}
	return ""
}
