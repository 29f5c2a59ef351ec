package plan

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// mostDefaultVoters is where more voters begin to slow commits for little gain.
const mostDefaultVoters = 7

// wantedRules gives the spec's rule over these seats, or else the reason why it cannot be had yet.
func (w *world) wantedRules(seats []seat) (quorum.Rules, Plan) {
	if w.byMajority() {
		return w.majorityRules(seats)
	}
	ordinals := w.namedOrdinals()
	if problem := w.misfit(ordinals); problem != "" {
		return quorum.Rules{}, stalled(InvalidQuorum, "%s", problem)
	}
	chosen := make([]seat, len(ordinals))
	for i, ordinal := range ordinals {
		at := slices.IndexFunc(seats, func(s seat) bool { return s.slot.ordinal == ordinal })
		if at < 0 {
			return quorum.Rules{}, graver(w.unsafe(ordinals), w.waitFor(&w.slots[ordinal]))
		}
		chosen[i] = seats[at]
	}
	if rule := w.spec.Quorum.Hierarchical; rule != nil {
		for _, seat := range chosen {
			for _, key := range rule.TopologyKeys {
				if _, labelled := seat.topology[key]; !labelled {
					return quorum.Rules{}, stalled(InvalidQuorum, "the Kubernetes node of %s has no label %s, which quorum.hierarchical needs: label it",
						w.name(seat.slot.ordinal), key)
				}
			}
		}
	}
	rules := w.build(chosen)
	if w.config != nil && sameRules(rules, w.config.Rules) {
		return rules, Plan{}
	}
	return rules, w.unsafe(ordinals)
}

func (w *world) byMajority() bool { return w.spec.Quorum == v1alpha1.Quorum{} }

// wantedVoters is how many vote, unless the rule is explicit.
func (w *world) wantedVoters() int {
	count := min(w.replicas, quorum.MaxVoters)
	switch {
	case w.spec.Voters != nil:
		count = min(count, int(*w.spec.Voters))
	case w.byMajority() && count != 2:
		count = odd(min(count, mostDefaultVoters))
	}
	if grid := w.spec.Quorum.Grid; grid != nil {
		count -= count % max(int(grid.Columns), 1)
	}
	return count
}

// odd rounds down. One more voter than that survives no more failures.
func odd(count int) int { return count - 1 + count%2 }

// namedOrdinals gives the voters of a rule other than majority, in order.
func (w *world) namedOrdinals() []int {
	var ordinals []int
	if rule := w.spec.Quorum.Explicit; rule != nil {
		for _, set := range slices.Concat(rule.Read, rule.Write) {
			for _, ordinal := range set {
				ordinals = append(ordinals, int(ordinal))
			}
		}
		slices.Sort(ordinals)
		return slices.Compact(ordinals)
	}
	for ordinal := range w.wantedVoters() {
		ordinals = append(ordinals, ordinal)
	}
	return ordinals
}

// misfit says how the rule does not fit the replicas, if so.
func (w *world) misfit(ordinals []int) string {
	if len(ordinals) == 0 {
		return "spec.quorum leaves no voter: raise replicas"
	}
	if last := ordinals[len(ordinals)-1]; ordinals[0] < 0 || last >= w.replicas {
		return "spec.quorum names ordinal " + strconv.Itoa(last) + ", past replicas: change the rule, or raise replicas"
	}
	if rule := w.spec.Quorum.Weighted; rule != nil {
		for _, key := range slices.Sorted(maps.Keys(rule.Weights)) {
			if ordinal, err := strconv.Atoi(key); err != nil || !slices.Contains(ordinals, ordinal) {
				return "spec.quorum weighs ordinal " + key + ", which does not vote: change the rule, or raise replicas and voters"
			}
		}
	}
	if !slices.ContainsFunc(ordinals, func(ordinal int) bool { return w.mayLead(&w.slots[ordinal]) }) {
		return nobodyLeads
	}
	return ""
}

const nobodyLeads = "spec.neverLead names every voter: leave one out"

// unsafe stalls on a rule that no members could make valid. It stands ordinals in for them, so it need not
// wait for their pods.
func (w *world) unsafe(ordinals []int) Plan {
	standIns := make([]seat, len(ordinals))
	for i, ordinal := range ordinals {
		standIns[i] = seat{id: membership.ID(ordinal + 1), slot: &w.slots[ordinal]}
	}
	err := w.build(standIns).Validate()
	if gap, found := errors.AsType[*quorum.Gap](err); found {
		list := func(ids []membership.ID) string {
			var names []string
			for _, id := range ids {
				names = append(names, strconv.Itoa(int(id)-1))
			}
			return strings.Join(names, ", ")
		}
		return stalled(InvalidQuorum, "spec.quorum is unsafe: read quorum [%s] and write quorum [%s] share no member", list(gap.Read), list(gap.Write))
	}
	if err != nil {
		return stalled(InvalidQuorum, "spec.quorum does not fit %d voters: %v", len(ordinals), err)
	}
	return Plan{}
}

// build gives the spec's rule over these voters, which are in the order of their ordinals.
func (w *world) build(voters []seat) quorum.Rules {
	ids := idsOf(voters)
	switch rule := w.spec.Quorum; {
	case rule.Threshold != nil:
		return quorum.Threshold(int(rule.Threshold.Write), ids...)
	case rule.Weighted != nil:
		weights := map[membership.ID]int{}
		for _, voter := range voters {
			weights[voter.id] = 1
			if weight, given := rule.Weighted.Weights[strconv.Itoa(voter.slot.ordinal)]; given {
				weights[voter.id] = int(weight)
			}
		}
		return quorum.Weighted(int(rule.Weighted.Write), weights)
	case rule.Hierarchical != nil:
		paths := map[membership.ID][]string{}
		for _, voter := range voters {
			for _, key := range rule.Hierarchical.TopologyKeys {
				paths[voter.id] = append(paths[voter.id], voter.topology[key])
			}
		}
		return quorum.Hierarchical(paths)
	case rule.Grid != nil:
		return quorum.Grid(slices.Collect(slices.Chunk(ids, max(int(rule.Grid.Columns), 1)))...)
	case rule.Explicit != nil:
		return quorum.Explicit(setsOf(rule.Explicit.Read, voters), setsOf(rule.Explicit.Write, voters))
	}
	return quorum.Majority(ids...)
}

func setsOf(sets []v1alpha1.Ordinals, voters []seat) [][]membership.ID {
	ids := make([][]membership.ID, len(sets))
	for i, set := range sets {
		for _, voter := range voters {
			if slices.Contains(set, int32(voter.slot.ordinal)) {
				ids[i] = append(ids[i], voter.id)
			}
		}
	}
	return ids
}

func idsOf(seats []seat) []membership.ID {
	ids := make([]membership.ID, len(seats))
	for i, seat := range seats {
		ids[i] = seat.id
	}
	return ids
}
