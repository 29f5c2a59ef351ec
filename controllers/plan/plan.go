// Package plan makes every decision of the operator. It is pure: the same RaftCluster, Observation and time
// always give the same answer, so the operator can die at any point, and a simulator can run it.
//
// Next gives the one next action, and Summarize the status and labels. Both first join what was seen into one
// view (world.go). Next then asks each step in turn; a step has a file of its own, and gates.go and doomed.go hold the
// checks that keep them safe.
package plan

import (
	"fmt"
	"slices"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// steps are in order of precedence. One that has to wait does not block those after it.
var steps = []func(*world) Plan{
	(*world).record,
	(*world).request,
	(*world).keepFence,
	(*world).stamp,
	(*world).found,
	(*world).growClaimTemplate,
	(*world).replace,
	(*world).tidyClaims,
	(*world).resize,
	(*world).addLearners,
	(*world).changeVoters,
	(*world).tidyMembers,
	(*world).restart,
	(*world).touch,
	(*world).awaitLeader,
	(*world).awaitPods,
	(*world).growVolumes,
	(*world).checkMemory,
	(*world).awaitTemplate,
	(*world).checkCertificates,
	(*world).awaitRequest,
}

const (
	// waitingRecheck and idleRecheck only make up for a missed event: nothing normally waits for them.
	waitingRecheck = 5 * time.Second
	idleRecheck    = time.Minute
	// retryAfter follows an action that left nothing to see, such as one that was refused.
	retryAfter = 250 * time.Millisecond
)

// Next gives the one next action, or the reason to wait.
func Next(cluster *v1alpha1.RaftCluster, seen *Observation, now time.Time) Plan {
	w := newWorld(cluster, seen, now)
	next := w.firstStep()
	if w.spec.Paused && next.Action != nil {
		next = stalled(Paused, "spec.paused is set, and holds back this step: %s", next.Message)
	}
	if !seen.Fresh && w.needsFresh(next) {
		next = Plan{Action: Refresh{}, Reason: next.Reason, Message: next.Message}
	}
	next.Mark = w.mark
	switch {
	case next.Action != nil:
		next.After = retryAfter
	case next.Reason != "":
		next.After = min(w.wake, waitingRecheck)
	default:
		next.After = w.wake
	}
	return next
}

// firstStep gives the first action; failing that the first stall, and then the first wait.
func (w *world) firstStep() Plan {
	if len(w.seen.Foreign) > 0 {
		return foreign(slices.Sorted(slices.Values(w.seen.Foreign)))
	}
	steps := steps
	switch {
	case w.replicas == 0:
		if next := w.takeUp(); next.Action != nil && w.running() == nil {
			return next
		}
		steps = []func(*world) Plan{(*world).stop}
	case w.succeeding():
		steps = []func(*world) Plan{(*world).succeed, (*world).resize}
	}
	var wait Plan
	if w.seen.Invalid != "" {
		wait = stalled(InvalidSpec, "%s", w.seen.Invalid)
	}
	// What was just refused, and more of its kind, is tried again only when no other step can be taken.
	var retry Plan
	var refused [refusalKinds]bool
	for _, step := range steps {
		next := step(w)
		switch kind := refusalOf(next.Action); {
		case next.Action == nil:
			wait = graver(wait, next)
		case refused[kind]:
		case kind != neverRefused && w.seen.Streak.includes(next, w.now):
			// Two take turns.
			if refused[kind] = true; retry.Action == nil || !w.seen.Streak.isOf(next, w.now) {
				retry = next
			}
		default:
			return next
		}
	}
	if retry.Action != nil {
		return retry
	}
	return wait
}

func graver(first, second Plan) Plan {
	if first.Reason == "" || second.Stalled && !first.Stalled {
		return second
	}
	return first
}

// needsFresh is false only for what an old observation cannot make harmful, which includes every step from a
// pod answering to its vote.
func (w *world) needsFresh(next Plan) bool {
	switch action := next.Action.(type) {
	case nil:
		// Tools give up on a stalled resource, so it takes a second look to say so.
		was := w.condition(v1alpha1.Stalled)
		return next.Stalled && (was.Status != "True" || was.Reason != string(next.Reason))
	case StampClaims:
		return w.succeeding() || slices.ContainsFunc(w.seen.Claims, func(claim Claim) bool { return claim.Stamp.Choice != nil })
	case Touch:
		return false
	case Change:
		return !w.onlyAdds(action.Change)
	}
	return true
}

// onlyAdds reports whether a change keeps every member and every voter, and the rule too unless voters join.
func (w *world) onlyAdds(change membership.Change) bool {
	after := membership.Configuration{Members: change.Members, Rules: change.Rules}
	for i := range w.members {
		if m := &w.members[i]; !after.Has(m.ID) || m.voter && !after.IsVoter(m.ID) {
			return false
		}
	}
	return change.Rules.Equal(w.config.Rules) || len(change.Rules.Voters()) > w.voters
}

func act(action Action, reason Reason, format string, args ...any) Plan {
	return Plan{Action: action, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func waiting(reason Reason, format string, args ...any) Plan {
	return act(nil, reason, format, args...)
}

func stalled(reason Reason, format string, args ...any) Plan {
	next := waiting(reason, format, args...)
	next.Stalled = true
	return next
}
