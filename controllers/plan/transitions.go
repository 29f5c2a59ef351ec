package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

const keptTransitions = 10

// transitions gives those in the status, brought up to date with the leader's latest.
func (w *world) transitions() []v1alpha1.Transition {
	history := w.cluster.Status.Transitions
	if w.leader == nil {
		return history
	}
	latest := w.config.Transition
	at := slices.IndexFunc(history, func(t v1alpha1.Transition) bool { return t.Index == int64(latest.Index) })
	open := func(t v1alpha1.Transition) bool { return t.Outcome == string(membership.InProgress) }
	known := latest.Index == 0 || at >= 0 && !open(history[at]) || at < 0 && len(history) > 0 && history[0].Index > int64(latest.Index)
	if known && !slices.ContainsFunc(history, open) {
		return history
	}

	history = slices.Clone(history)
	from := w.namesOf(latest.From)
	for i := range history {
		past := &history[i]
		// One that was left open, and is not the leader's, ended unseen or was overwritten.
		if i == at || !open(*past) || past.Index > int64(latest.Index) && !w.settled() {
			continue
		}
		past.Outcome = string(membership.Aborted)
		if past.Index < int64(latest.Index) && slices.Equal(past.To, from) {
			past.Outcome = string(membership.Committed)
		}
	}
	if known {
		return history
	}
	if at < 0 {
		started := metav1.NewTime(w.now.Add(-w.leader.TransitionTook).Truncate(time.Second))
		at, history = len(history), append(history, v1alpha1.Transition{Index: int64(latest.Index), StartedAt: started})
	}
	entry := &history[at]
	entry.Kind, entry.From, entry.To = string(latest.Kind), from, w.namesOf(latest.To)
	entry.Outcome = string(w.leader.Outcome)
	if !open(*entry) && w.leader.TransitionTook > 0 {
		entry.Duration = w.leader.TransitionTook.Round(10 * time.Microsecond).String()
	}
	return history[max(len(history)-keptTransitions, 0):]
}

// namesOf gives pod names in the order of their ordinals. A member that has left is known from the last status.
func (w *world) namesOf(ids []membership.ID) []string {
	var names []string
	for _, id := range ids {
		name := id.String()
		was := w.cluster.Status.Members
		if m := w.member(id); m != nil {
			name = m.Name
		} else if i := slices.IndexFunc(was, func(m v1alpha1.Member) bool { return m.ID == name }); i >= 0 {
			name = was[i].Name
		}
		names = append(names, name)
	}
	slices.SortStableFunc(names, func(a, b string) int { return w.ordinalOf(a) - w.ordinalOf(b) })
	return names
}
