package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// Summarize gives the status, labels and budget that go with a plan, which Next made from the same arguments.
func Summarize(cluster *v1alpha1.RaftCluster, seen *Observation, next Plan, now time.Time) Summary {
	w := newWorld(cluster, seen, now)
	status := w.status(next)
	return Summary{
		Status:       status,
		Labels:       w.labels(next),
		MinAvailable: w.minAvailable(next),
		Addresses:    w.addresses(),
		Events:       w.events(&status, w.asReported(next)),
		KeepTemplate: w.keepsTemplate(),
	}
}

func (w *world) status(next Plan) v1alpha1.RaftClusterStatus {
	status := w.cluster.Status
	status.ObservedGeneration = w.cluster.Generation
	status.Selector = v1alpha1.ClusterLabel + "=" + w.cluster.Name
	status.Replicas, status.ReadyReplicas = int32(len(w.seen.Pods)), 0
	for i := range w.seen.Pods {
		status.ReadyReplicas += int32(one(w.seen.Pods[i].Ready && !w.seen.Pods[i].Terminating))
	}
	switch {
	case w.takingOver():
	case w.leader != nil:
		w.describeMembers(&status)
	case !w.unreachable():
		// Only a leader can say who is a member, so the last list stands.
		status.Leader, status.FaultTolerance, status.Members = "", nil, slices.Clone(status.Members)
		for i := range status.Members {
			status.Members[i].Healthy, status.Members[i].Reason = false, "there is no leader"
		}
	}
	status.Transitions = w.transitions()
	status.Restart = w.restartUnderWay(next)
	status.Conditions = w.conditions(w.asReported(next), &status)
	return status
}

func (w *world) describeMembers(status *v1alpha1.RaftClusterStatus) {
	status.Leader = w.name(w.leaderPod.Ordinal)
	status.Voters, status.Learners = int32(w.voters), int32(len(w.members)-w.voters)
	status.Members = make([]v1alpha1.Member, len(w.members))
	for i := range w.members {
		m := &w.members[i]
		entry := v1alpha1.Member{Name: m.Name, ID: m.ID.String(), Role: v1alpha1.Voter, Zone: m.topology()[ZoneKey], Healthy: m.healthy}
		if !m.voter {
			entry.Role, entry.Reason = v1alpha1.Learner, w.whyLearner(m)
		}
		if m.lost {
			entry.Reason = "its disk is gone"
		} else if !m.healthy {
			entry.Reason = w.trouble(m.slot)
		}
		if node := m.slot.node; node != nil && !m.lost {
			entry.Version = node.Build
		}
		status.Members[i] = entry
	}

	rules := w.config.Rules
	members, places := w.spareNow(rules), w.tolerance(rules)
	if next := w.config.Next; next != nil {
		other := w.tolerance(next.Rules)
		members, places = min(members, w.spareNow(next.Rules)), losses{min(places.zones, other.zones), min(places.hosts, other.hosts)}
	}
	status.FaultTolerance = nil
	if members >= 0 {
		status.FaultTolerance = &v1alpha1.FaultTolerance{Members: int32(members), Nodes: int32(places.hosts), Zones: int32(places.zones)}
	}
}

func (w *world) spareNow(rules quorum.Rules) int {
	return quorum.Tolerance(rules, w.healthy, func(id membership.ID) membership.ID { return id })
}

func (w *world) whyLearner(m *member) string {
	wanted := w.wantedVoters()
	switch rule := w.spec.Quorum; {
	case !w.stays(m.slot):
		return "it is leaving"
	case m.slot.doomed():
		return "its claim is being deleted"
	case m.slot.votes() || !w.byMajority() && slices.Contains(w.namedOrdinals(), m.slot.ordinal):
		return "it is waiting to be promoted"
	case rule.Explicit != nil:
		return "quorum.explicit does not name it"
	case w.byMajority() && w.voters < wanted:
		return "it is waiting to be promoted together with others"
	case w.spec.Voters != nil && int(*w.spec.Voters) == wanted:
		return fmt.Sprintf("spec.voters is %d", wanted)
	case rule.Grid != nil:
		return "it is past the last full row of the grid"
	case !w.byMajority():
		return fmt.Sprintf("at most %d members vote", quorum.MaxVoters)
	case wanted == mostDefaultVoters && w.replicas > wanted+1:
		return fmt.Sprintf("more than %d voters slow commits; spec.voters overrides that", wanted)
	}
	return fmt.Sprintf("%d voters would survive no more failures than %d; spec.voters overrides that", wanted+1, wanted)
}

// restartUnderWay lets the planner tell a restart of its own from a failure.
func (w *world) restartUnderWay(next Plan) *v1alpha1.Restart {
	was := w.cluster.Status.Restart
	if action, deletes := next.Action.(DeletePod); deletes && next.Reason == Restarting && (was == nil || was.UID != string(action.UID)) {
		return &v1alpha1.Restart{Name: w.name(action.Ordinal), UID: string(action.UID), StartedAt: metav1.NewTime(w.now.Truncate(time.Second))}
	}
	if was != nil {
		if s := w.slot(w.ordinalOf(was.Name)); !w.stays(s) || w.ready(s) && (string(s.pod.UID) != was.UID || !s.pod.Outdated) {
			return nil
		}
	}
	return was
}

func (w *world) labels(next Plan) []PodLabels {
	var changed []PodLabels
	for i := range w.slots {
		s := &w.slots[i]
		if s.pod == nil {
			continue
		}
		labels := s.pod.Labels
		switch m := s.member; {
		case w.leader == nil:
			if s.node != nil {
				labels.Leader, labels.OutOfService = labels.Leader && s.node.State == membership.Leader, false
			}
		case m == nil:
			labels = Labels{}
		default:
			labels = Labels{Role: "learner", Leader: w.leads(m)}
			if m.voter {
				labels.Role = "voter"
			}
			// An unready pod is out of the Service anyway, and must not need the operator to get back in.
			labels.OutOfService = s.pod.Ready && w.silentFor(2*w.spec.Timing.ElectionTimeout.Duration, m)
		}
		// No Service or budget goes by that a newcomer is a learner, so saying so holds up no step.
		mayWait := next.Action != nil && w.seen.Streak.cause == "" && s.pod.Labels == Labels{} && labels == Labels{Role: "learner"}
		if labels != s.pod.Labels && !mayWait {
			changed = append(changed, PodLabels{Ordinal: i, UID: s.pod.UID, Labels: labels})
		}
	}
	return changed
}

// minAvailable lets only as many voters go as the present rules, and those about to apply, can always spare.
func (w *world) minAvailable(next Plan) int {
	if w.leader == nil {
		return max(w.voters, int(w.cluster.Status.Voters))
	}
	spared := spare(w.config.Rules)
	if w.config.Next != nil {
		spared = min(spared, spare(w.config.Next.Rules))
	}
	if action, changes := next.Action.(Change); changes {
		spared = min(spared, spare(action.Change.Rules))
	}
	return w.voters - spared
}
