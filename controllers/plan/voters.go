package plan

import (
	"slices"
	"time"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// seat is an ordinal that can vote now, and the member that would cast its vote.
type seat struct {
	id       membership.ID
	slot     *slot
	topology map[string]string
	// incumbent: the ordinal votes already, perhaps through a member that this one replaces.
	incumbent bool
	healthy   bool
	// failed: any other seat is better.
	failed bool
}

// changeVoters goes to the wanted voters and rule in one transition: growing, shrinking, swapping and a change
// of rule are all this step.
func (w *world) changeVoters() Plan {
	if !w.settled() {
		return Plan{}
	}
	rules, wait := w.wantedRules(w.seats())
	if wait.Reason == "" {
		wait = w.transition(rules)
	}
	if wait.Action != nil || wait.Reason == "" {
		return wait
	}
	// Whatever holds that up need not hold up a repair under the present rule.
	if repair := w.transition(w.repairedRules()); repair.Action != nil {
		return repair
	}
	return wait
}

func (w *world) seats() []seat {
	seats := make([]seat, 0, w.replicas)
	for i := range w.replicas {
		s := &w.slots[i]
		if m := s.holder(); m != nil {
			seats = append(seats, seat{
				id: m.ID, slot: s, topology: m.topology(), incumbent: s.votes(), healthy: m.healthy,
				failed: w.failed(m) || !m.lost && s.doomed(),
			})
		}
	}
	return seats
}

// holder gives the member that can cast the slot's vote: a voter, or a learner that may be promoted.
func (s *slot) holder() *member {
	switch m := s.member; {
	case m != nil && (m.voter || m.healthy && !s.doomed()):
		return m
	case s.former != nil && s.former.voter:
		return s.former
	}
	return nil
}

// repairedRules are the present rules, with each replacement that has caught up in the place of the lost voter.
func (w *world) repairedRules() quorum.Rules {
	var repair func(quorum.Rule) quorum.Rule
	repair = func(rule quorum.Rule) quorum.Rule {
		if m := w.member(rule.Voter); m != nil && m.lost {
			rule.Voter = m.slot.holder().ID
		}
		rule.Of = slices.Clone(rule.Of)
		for i, child := range rule.Of {
			rule.Of[i] = repair(child)
		}
		return rule
	}
	return quorum.Rules{Read: repair(w.config.Rules.Read), Write: repair(w.config.Rules.Write)}
}

func (w *world) transition(rules quorum.Rules) Plan {
	if sameRules(rules, w.config.Rules) {
		return Plan{}
	}
	after := func(m *member) bool { return rules.Names(m.ID) }
	if wait := w.mayChange("change the voters to "+w.names(after), rules); wait.Reason != "" {
		return wait
	}
	if wait := w.mayLeaveDataTo(rules); wait.Reason != "" {
		return wait
	}
	if !w.rested() {
		return waiting(BackingOff, "the last transition was aborted; it is tried again shortly")
	}
	if !rules.Names(w.leader.ID) {
		// If no voter stays, the leader hands over by itself after the transition.
		if next := w.handOver("it is to stop voting", after); next.Action != nil {
			return next
		}
	}
	replaced := func(m *member) bool { return m.lost && !after(m) && m.slot.member != nil && m.slot.member.healthy }
	what := ""
	for _, part := range [][2]string{
		{"promoting", w.names(func(m *member) bool { return after(m) && !m.slot.votes() })},
		{"replacing", w.names(func(m *member) bool { return m.voter && replaced(m) && after(m.slot.member) })},
		{"demoting", w.names(func(m *member) bool { return m.voter && !after(m) && (!replaced(m) || !after(m.slot.member)) })},
	} {
		if part[1] != "" {
			what += "; " + part[0] + " " + part[1]
		}
	}
	if what == "" {
		what = "; changing the quorum rule"
	}
	return act(w.change(rules, replaced), ChangingVoters, "%s transition from %d to %d voters%s",
		membership.KindOf(w.config.Rules, rules), w.voters, len(rules.Voters()), what)
}

// rested reports whether it is time to try again after aborts, each of which paused the writes.
func (w *world) rested() bool {
	history := w.transitions()
	aborts := 0
	for aborts < len(history) && history[len(history)-1-aborts].Outcome == string(membership.Aborted) {
		aborts++
	}
	return aborts == 0 || w.passed(time.Second<<min(aborts, 6), history[len(history)-1].StartedAt.Time)
}

// calm reports whether voters may be swapped merely to spread them better. Each recent swap doubles the wait,
// so a member that comes and goes is soon left a learner.
func (w *world) calm() bool {
	var last time.Time
	swaps := 0
	for _, past := range w.transitions() {
		if len(past.From) == len(past.To) && !slices.Equal(past.From, past.To) && w.now.Sub(past.StartedAt.Time) < time.Hour {
			swaps, last = swaps+1, past.StartedAt.Time
		}
	}
	return swaps == 0 || w.passed(15*time.Second<<min(swaps, 6), last)
}

// sameRules ignores the order of children, which a repair does not keep.
func sameRules(a, b quorum.Rules) bool {
	return a.Equal(b) || sameRule(a.Read, b.Read) && sameRule(a.Write, b.Write)
}

func sameRule(a, b quorum.Rule) bool {
	if a.Voter != b.Voter || a.Weight != b.Weight || a.Need != b.Need || len(a.Of) != len(b.Of) {
		return false
	}
	rest := slices.Clone(b.Of)
	for _, child := range a.Of {
		i := slices.IndexFunc(rest, func(other quorum.Rule) bool { return sameRule(child, other) })
		if i < 0 {
			return false
		}
		rest = slices.Delete(rest, i, i+1)
	}
	return true
}
