package quorum

import (
	"math/bits"
	"slices"
)

// mask is a set of voters: bit i stands for the i-th of a list.
type mask uint64

// maskRule is a Rule over masks, for searches that test very many sets.
type maskRule struct {
	weight, need int
	// units are the leaves of weight 1, which one instruction counts.
	units mask
	of    []maskRule
}

func compile(rule Rule, voters []ID) maskRule {
	if rule.Voter != 0 {
		return maskRule{weight: rule.Weight, need: 1, units: 1 << slices.Index(voters, rule.Voter)}
	}
	// The zero rule is never satisfied.
	compiled := maskRule{weight: rule.Weight, need: max(rule.Need, 1)}
	for _, child := range rule.Of {
		part := compile(child, voters)
		if child.Voter != 0 && child.Weight == 1 && compiled.units&part.units == 0 {
			compiled.units |= part.units
		} else {
			compiled.of = append(compiled.of, part)
		}
	}
	return compiled
}

func (r *maskRule) satisfied(present mask) bool {
	weight := bits.OnesCount64(uint64(present & r.units))
	for i := 0; weight < r.need && i < len(r.of); i++ {
		if r.of[i].satisfied(present) {
			weight += r.of[i].weight
		}
	}
	return weight >= r.need
}

func maskOf(voters []ID, in func(ID) bool) mask {
	var set mask
	for i, id := range voters {
		if in(id) {
			set |= 1 << i
		}
	}
	return set
}

// least gives the voters of a quorum within the set that has none to spare.
func (r *maskRule) least(set mask, voters []ID) []ID {
	var ids []ID
	for i, id := range voters {
		if without := set &^ (1 << i); r.satisfied(without) {
			set = without
		} else {
			ids = append(ids, id)
		}
	}
	return ids
}
