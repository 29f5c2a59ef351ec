package plan

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// maxMessage keeps a message that quotes pods and nodes within the limit of a condition.
const maxMessage = 4096

// conditions follow kstatus: exactly one of Ready, Reconciling and Stalled is true, and all three give its reason.
func (w *world) conditions(next Plan, status *v1alpha1.RaftClusterStatus) []metav1.Condition {
	done := next.Reason == ""
	switch {
	case done && w.replicas == 0:
		next = waiting(Stopped, "no pod runs; the data and the membership are kept")
	case done:
		next = waiting(Reconciled, "voters: %d, learners: %d, all healthy", status.Voters, status.Learners)
	}
	available, why := w.availability()
	return []metav1.Condition{
		w.newCondition(v1alpha1.Ready, truth(done), next),
		w.newCondition(v1alpha1.Available, available, why),
		w.newCondition(v1alpha1.Reconciling, truth(!done && !next.Stalled), next),
		w.newCondition(v1alpha1.Stalled, truth(next.Stalled), next),
	}
}

// takingOver reports whether the leader has only just won, and the first answers have yet to reach it.
func (w *world) takingOver() bool {
	return w.leader != nil && !w.leader.Settled && !w.config.WriteQuorum(w.answers) && w.config.WriteQuorum(func(id membership.ID) bool {
		return w.leader.ProgressOf(id).SilentFor < w.spec.Timing.ElectionTimeout.Duration
	})
}

func (w *world) availability() (metav1.ConditionStatus, Plan) {
	switch was := w.condition(v1alpha1.Available); {
	case w.takingOver() && was.Status != "":
		return was.Status, waiting(Reason(was.Reason), "%s", was.Message)
	case w.leader != nil && w.config.WriteQuorum(w.answers):
		return metav1.ConditionTrue, waiting(HasQuorum, "the leader hears a write quorum")
	case w.leader != nil:
		return metav1.ConditionFalse, waiting(NoQuorum, "the leader hears no write quorum")
	case w.replicas == 0:
		return metav1.ConditionFalse, waiting(Stopped, "replicas is 0")
	case w.unreachable():
		return metav1.ConditionUnknown, waiting(Unreachable, "the operator cannot reach a leader")
	}
	return metav1.ConditionFalse, waiting(WaitingForLeader, "there is no leader")
}

func (w *world) newCondition(kind string, status metav1.ConditionStatus, why Plan) metav1.Condition {
	condition := w.condition(kind)
	if condition.Status != status {
		condition.LastTransitionTime = metav1.NewTime(w.now.Truncate(time.Second))
	}
	if len(why.Message) > maxMessage {
		why.Message = strings.ToValidUTF8(why.Message[:maxMessage], "") + "…"
	}
	condition.Type, condition.Status, condition.ObservedGeneration = kind, status, w.cluster.Generation
	condition.Reason, condition.Message = string(why.Reason), why.Message
	return condition
}

func truth(condition bool) metav1.ConditionStatus {
	if condition {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}
