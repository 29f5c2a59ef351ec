package plan

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// events are what the new status has to tell, compared with the one before.
func (w *world) events(status *v1alpha1.RaftClusterStatus, next Plan) []Event {
	var events []Event
	was := &w.cluster.Status
	if status.Leader != was.Leader && status.Leader != "" {
		events = append(events, Event{Reason: LeaderChanged, Message: status.Leader + " leads"})
	}
	for _, now := range status.Transitions {
		known := slices.ContainsFunc(was.Transitions, func(t v1alpha1.Transition) bool { return t.Index == now.Index && t.Outcome == now.Outcome })
		if known || now.Outcome == string(membership.InProgress) {
			continue
		}
		event := Event{Reason: TransitionCommitted, Message: now.Kind + " transition committed; the voters are " + strings.Join(now.To, ", ")}
		if now.Outcome == string(membership.Aborted) {
			event = Event{Warning: true, Reason: TransitionAborted, Message: now.Kind + " transition aborted; the voters are still " + strings.Join(now.From, ", ")}
		}
		events = append(events, event)
	}
	if before := w.condition(v1alpha1.Stalled); next.Stalled && (before.Status != metav1.ConditionTrue || before.Reason != string(next.Reason)) {
		events = append(events, Event{Warning: true, Reason: next.Reason, Message: next.Message})
	}
	before := w.condition(v1alpha1.Ready)
	if next.Reason == "" && (before.Status != metav1.ConditionTrue || before.ObservedGeneration != w.cluster.Generation) {
		if message := w.singlePoint(); message != "" {
			events = append(events, Event{Warning: true, Reason: SinglePointOfFailure, Message: message})
		}
	}
	return events
}

// singlePoint names a Kubernetes node or zone without which the voters form no quorum, though they can spare a member.
func (w *world) singlePoint() string {
	if w.leader == nil || spare(w.config.Rules) == 0 {
		return ""
	}
	for _, kind := range [][2]string{{HostKey, "Kubernetes node"}, {ZoneKey, "zone"}} {
		for i := range w.members {
			place := w.members[i].topology()[kind[0]]
			elsewhere := func(id membership.ID) bool { return w.member(id).topology()[kind[0]] != place }
			if place != "" && !w.config.Rules.Satisfied(elsewhere) {
				return fmt.Sprintf("losing %s %s would stop the cluster: it holds the voters %s", kind[1], place,
					w.names(func(m *member) bool { return m.voter && !elsewhere(m.ID) }))
			}
		}
	}
	return ""
}
