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
)

// Streak is a run of passes that got nowhere: one action failed each time, or one thing that Kubernetes should do
// soon was waited for. Kubernetes keeps no time of either. The zero Streak is none.
type Streak struct {
	subject     string
	first, last time.Time
	// cause is the action's error.
	cause string
}

// After gives the streak once a plan has been carried out, with the error of its action.
func (s Streak) After(next Plan, failure error, now time.Time) Streak {
	switch {
	case next.Reason == "" || next.Action != nil && failure == nil:
		return Streak{}
	case next.Action == nil && next.overdue.subject == "":
		// A failed try often leaves a short wait behind it.
		return s
	case !s.goesOn(next, now):
		s = Streak{subject: next.subject(), first: now}
	}
	// The cause stands still once it is in the status, which would otherwise be written without end.
	if s.last = now; failure != nil && now.Sub(s.first) < overdueAfter {
		s.cause = failure.Error()
	}
	return s
}

func (s Streak) goesOn(next Plan, now time.Time) bool {
	return s.subject == next.subject() && now.Sub(s.last) < streakLapses
}

// overdue is how a wait is reported if it lasts.
type overdue struct {
	// subject is what is waited for, however the message describes it.
	subject string
	reason  Reason
	message string
}

func (p Plan) subject() string { return cmp.Or(p.overdue.subject, p.Message) }

// hasLasted reports whether the plan has got nowhere for that long.
func (w *world) hasLasted(next Plan, span time.Duration) bool {
	streak := w.seen.Streak
	return streak.goesOn(next, w.now) && streak.last.Sub(streak.first) >= span
}

// asReported gives a stall in place of a plan that is overdue. The plan itself stands, so its action is still tried.
func (w *world) asReported(next Plan) Plan {
	switch {
	case next.Stalled || !w.hasLasted(next, overdueAfter):
		return next
	case next.Action != nil:
		return stalled(StepFails, "this step keeps failing: %s: %s", next.Message, w.seen.Streak.cause)
	}
	return stalled(next.overdue.reason, "%s", next.overdue.message)
}
