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
	// weights are the other leaves: for each four voters, what every subset of them weighs.
	weights [][16]int
	of      []maskRule
}

func compile(rule Rule, voters []ID) maskRule {
	if rule.Voter != 0 {
		return maskRule{weight: rule.Weight, need: 1, units: 1 << slices.Index(voters, rule.Voter)}
	}
	// The zero rule is never satisfied.
	compiled := maskRule{weight: rule.Weight, need: max(rule.Need, 1)}
	for _, child := range rule.Of {
		part := compile(child, voters)
		switch {
		case !part.isLeaf():
			compiled.of = append(compiled.of, part)
		case len(rule.Of) == 1:
			// A place with one voter is that voter.
			part.weight = rule.Weight
			return part
		case part.weight == 1 && compiled.units&part.units == 0:
			compiled.units |= part.units
		default:
			compiled.addWeight(bits.TrailingZeros64(uint64(part.units)), part.weight)
		}
	}
	return compiled
}

func (r *maskRule) isLeaf() bool {
	return r.need == 1 && bits.OnesCount64(uint64(r.units)) == 1 && r.weights == nil && r.of == nil
}

func (r *maskRule) addWeight(voter, weight int) {
	for len(r.weights) <= voter/4 {
		r.weights = append(r.weights, [16]int{})
	}
	for subset := range 16 {
		r.weights[voter/4][subset] += weight * (subset >> (voter % 4) & 1)
	}
}

func (r *maskRule) satisfied(present mask) bool {
	weight := bits.OnesCount64(uint64(present & r.units))
	for i := range r.weights {
		weight += r.weights[i][present>>(4*i)&15]
	}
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
