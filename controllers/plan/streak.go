package plan

import (
	"cmp"
	"time"
)

const (
	// overdueAfter is how long a streak lasts before it is reported as Stalled.
	overdueAfter = 5 * time.Minute
	// streakLapses is longer than any pause between two tries of one action.
	streakLapses = 2 * time.Minute
	// describeEvery keeps an error whose text varies from writing the status without end.
	describeEvery = time.Minute
)

// Streak is a run of passes that got nowhere: one step failed each time, or one thing that Kubernetes should do
// soon was waited for. Kubernetes keeps no time of either. The zero Streak is none.
type Streak struct {
	overdue
	// first is when it came to this subject, and began when it began: steps may fail by turns.
	began, first, last, described time.Time
	// cause is the step's error, if it fails, and earlier the subject of the step that failed before it.
	cause, earlier string
}

// A refusal is what users may forbid for good: an eviction by a budget, and a claim's deletion by a policy.
type refusal int

const (
	neverRefused refusal = iota
	refusedEviction
	refusedClaimDeletion
	refusalKinds
)

func refusalOf(action Action) refusal {
	if deletion, _ := action.(DeletePod); deletion.Evict {
		return refusedEviction
	}
	if _, is := action.(DeleteClaim); is {
		return refusedClaimDeletion
	}
	return neverRefused
}

// overdue is how a plan is reported if it gets nowhere.
type overdue struct {
	// subject is what the plan is after, however its message describes that. For an action it may be left to the message.
	subject string
	reason  Reason
	message string
}

// HeldUp gives the plan to report in place of this one, when a write that goes with every plan has failed.
func (p Plan) HeldUp(step string) Plan {
	if p.Stalled {
		return p
	}
	return waiting(Retrying, "%s", step)
}

// After gives the streak once a plan has been carried out, with the error that it met.
func (s Streak) After(next Plan, failure error, now time.Time) Streak {
	switch {
	case failure == nil && (next.Reason == "" || next.Action != nil):
		return Streak{}
	case failure == nil && next.passesBy():
		return s
	case s.isOf(next, now):
	case failure != nil && s.reason == StepFails && !s.lapsed(now):
		s.earlier, s.subject, s.cause, s.first = s.subject, next.subject(), failure.Error(), now
	default:
		s = Streak{began: now, first: now}
	}
	if s.last = now; now.Sub(s.described) >= describeEvery {
		s.overdue, s.described = next.overdue, now
		if failure != nil {
			s.cause = failure.Error()
			s.overdue = overdue{next.subject(), StepFails, "this step keeps failing: " + next.Message + ": " + s.cause}
		}
	}
	return s
}

func (p Plan) subject() string { return cmp.Or(p.overdue.subject, p.Message) }

// passesBy reports whether the plan is a wait that neither ends a streak nor adds to it. A failed try often leaves one.
func (p Plan) passesBy() bool { return p.Reason != "" && p.Action == nil && p.overdue.subject == "" }

func (s Streak) lapsed(now time.Time) bool { return now.Sub(s.last) >= streakLapses }

func (s Streak) isOf(next Plan, now time.Time) bool {
	return s.subject == next.subject() && !s.lapsed(now)
}

func (s Streak) includes(next Plan, now time.Time) bool {
	return s.isOf(next, now) || s.earlier == next.subject() && !s.lapsed(now)
}

func (s Streak) length() time.Duration { return s.last.Sub(s.first) }

// asReported gives a stall in place of a plan that is overdue. The plan itself stands, so its action is still tried.
func (w *world) asReported(next Plan) Plan {
	s := w.seen.Streak
	goesOn := s.isOf(next, w.now) || next.passesBy() || s.reason == StepFails && next.Action != nil
	if next.Stalled || s.last.Sub(s.began) < overdueAfter || s.lapsed(w.now) || !goesOn {
		return next
	}
	return stalled(s.reason, "%s", s.message)
}
