package plan

import (
	"cmp"
	"slices"
	"time"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// Learners that have caught up wait this long for the others, so that one transition promotes them all. The
// time runs from the last of them answering, and ends as soon as nobody is missing.
const (
	awaitStarting   = 10 * time.Second
	awaitCatchingUp = time.Minute
)

// majorityRules chooses the voters: as many as are wanted, or on the way there an odd number.
func (w *world) majorityRules(seats []seat) (quorum.Rules, Plan) {
	wanted := w.wantedVoters()
	count := wanted
	var late []*slot
	for i := range w.replicas {
		if !slices.ContainsFunc(seats, func(s seat) bool { return s.slot.ordinal == i }) {
			late = append(late, &w.slots[i])
		}
	}
	if len(seats) < wanted {
		count = max(odd(len(seats)), w.voters)
		// Founding, shrinking and leaving another rule have no step on the way.
		if w.config == nil || count > len(seats) || !sameRules(w.config.Rules, quorum.Majority(w.config.Rules.Voters()...)) {
			return quorum.Rules{}, w.waitFor(late[0])
		}
	}
	chosen := w.choose(seats, count)
	if count > w.voters && late != nil {
		if (count < wanted || w.wouldSpreadBetter(seats, late, chosen)) && !w.waitedEnough(seats, late) ||
			count < wanted && w.survives(chosen).zones < w.tolerance(w.config.Rules).zones {
			if w.config == nil || len(seats) < w.voters || !slices.ContainsFunc(seats, func(s seat) bool { return s.failed }) {
				return quorum.Rules{}, w.waitFor(late[0])
			}
			// A swap does not wait with the growth.
			chosen = w.choose(seats, w.voters)
		}
	}
	if !slices.ContainsFunc(chosen, func(s seat) bool { return w.mayLead(s.slot) }) {
		if i := slices.IndexFunc(late, w.mayLead); i >= 0 {
			return quorum.Rules{}, w.waitFor(late[i])
		}
		return quorum.Rules{}, stalled(InvalidQuorum, nobodyLeads)
	}
	return quorum.Majority(idsOf(chosen)...), Plan{}
}

func (w *world) waitedEnough(seats []seat, late []*slot) bool {
	var since time.Time
	for _, seat := range seats {
		if !seat.incumbent && seat.slot.pod.AnsweringSince.After(since) {
			since = seat.slot.pod.AnsweringSince
		}
	}
	if slices.ContainsFunc(late, func(s *slot) bool { return s.member != nil && s.member.progress.Answering }) {
		return w.passed(awaitCatchingUp, since)
	}
	return w.passed(awaitStarting, since)
}

// wouldSpreadBetter reports whether the voters would survive more if the late pods could be chosen too.
func (w *world) wouldSpreadBetter(seats []seat, late []*slot, chosen []seat) bool {
	all := slices.Clone(seats)
	for _, s := range late {
		if s.pod != nil && s.pod.Topology != nil {
			all = append(all, seat{id: ^membership.ID(s.ordinal), slot: s, topology: s.pod.Topology, healthy: true})
		}
	}
	return w.survives(w.pick(all, len(chosen), true)).beats(w.survives(chosen))
}

// choose prefers the seats that survive the most, and then the least change.
func (w *world) choose(seats []seat, count int) []seat {
	if len(seats) == count {
		return seats
	}
	kept, spread := w.pick(seats, count, false), w.pick(seats, count, true)
	sameSlots := !slices.ContainsFunc(kept, func(s seat) bool { return !s.incumbent }) && count == w.voters
	if !slices.ContainsFunc(spread, func(s seat) bool { return !slices.Contains(idsOf(kept), s.id) }) ||
		!w.survives(spread).beats(w.survives(kept)) || sameSlots && !w.calm() {
		return kept
	}
	return spread
}

// pick takes seats one by one, each from the zone and host that have the fewest so far. Unless spread is set,
// it takes those that vote already first.
func (w *world) pick(seats []seat, count int, spread bool) []seat {
	rest, picked := slices.Clone(seats), make([]seat, 0, count)
	anyLeads := false
	rank := func(s seat) [8]int {
		var zone, host int
		for _, other := range picked {
			zone += one(other.topology[ZoneKey] == s.topology[ZoneKey])
			host += one(other.topology[HostKey] == s.topology[HostKey])
		}
		lastChance := !anyLeads && len(picked) == count-1
		newcomer := 2*one(!s.incumbent) + one(!s.healthy)
		return [8]int{
			one(lastChance && !w.mayLead(s.slot)), one(s.failed), one(!spread) * newcomer, zone, host,
			newcomer, one(!w.leads(s.slot.member)), s.slot.ordinal,
		}
	}
	for len(picked) < count {
		best, bestRank := 0, rank(rest[0])
		for i := 1; i < len(rest); i++ {
			if r := rank(rest[i]); slices.Compare(r[:], bestRank[:]) < 0 {
				best, bestRank = i, r
			}
		}
		anyLeads = anyLeads || w.mayLead(rest[best].slot)
		picked = append(picked, rest[best])
		rest = slices.Delete(rest, best, best+1)
	}
	return picked
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// losses are the numbers of zones and of hosts that voters survive, whichever they are.
type losses struct{ zones, hosts int }

func (l losses) beats(other losses) bool {
	return cmp.Or(cmp.Compare(l.zones, other.zones), cmp.Compare(l.hosts, other.hosts)) > 0
}

func (w *world) survives(voters []seat) losses {
	find := func(id membership.ID) seat {
		return voters[slices.IndexFunc(voters, func(s seat) bool { return s.id == id })]
	}
	return lossesOf(quorum.Majority(idsOf(voters)...),
		func(id membership.ID) bool { return !find(id).failed },
		func(id membership.ID) map[string]string { return find(id).topology })
}

// tolerance is that of rules over the present members, as healthy as they are.
func (w *world) tolerance(rules quorum.Rules) losses {
	return lossesOf(rules, w.healthy, func(id membership.ID) map[string]string { return w.member(id).topology() })
}

func lossesOf(rules quorum.Rules, up func(membership.ID) bool, topology func(membership.ID) map[string]string) losses {
	by := func(key string) int {
		return quorum.Tolerance(rules, up, func(id membership.ID) string { return topology(id)[key] })
	}
	return losses{zones: by(ZoneKey), hosts: by(HostKey)}
}
