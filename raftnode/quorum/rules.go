package quorum

import (
	"fmt"
	"maps"
	"slices"
)

// Rules are the two rules of a configuration.
type Rules struct {
	// Read elects a leader.
	Read Rule `json:"read"`
	// Write commits an entry, and confirms a linearizable read.
	Write Rule `json:"write"`
}

// Majority needs more than half of the voters for both.
func Majority(voters ...ID) Rules {
	most := Most(Votes(sorted(voters)...)...)
	return Rules{Read: most, Write: most}
}

// Threshold commits on write voters, and elects with the fewest that always meet those.
func Threshold(write int, voters ...ID) Rules {
	return complementary(write, Votes(sorted(voters)...))
}

// Weighted commits on voters that weigh write together, and elects with the least weight that always meets those.
func Weighted(write int, weights map[ID]int) Rules {
	var leaves []Rule
	for _, id := range slices.Sorted(maps.Keys(weights)) {
		leaves = append(leaves, Vote(id).Weighing(weights[id]))
	}
	return complementary(write, leaves)
}

func complementary(write int, of []Rule) Rules {
	return Rules{Read: AtLeast(totalWeight(of)-write+1, of...), Write: AtLeast(write, of...)}
}

// Hierarchical needs a majority at every level. Each voter has a path, widest place first, such as region and zone.
func Hierarchical(paths map[ID][]string) Rules {
	most := mostBelow(slices.Sorted(maps.Keys(paths)), paths, 0)
	return Rules{Read: most, Write: most}
}

func mostBelow(voters []ID, paths map[ID][]string, level int) Rule {
	var children []Rule
	places := map[string][]ID{}
	for _, id := range voters {
		if path := paths[id]; level < len(path) {
			places[path[level]] = append(places[path[level]], id)
		} else {
			children = append(children, Vote(id))
		}
	}
	for _, place := range slices.Sorted(maps.Keys(places)) {
		children = append(children, mostBelow(places[place], paths, level+1))
	}
	return Most(children...)
}

// Grid elects with one full row, and commits on one voter from each row.
func Grid(rows ...[]ID) Rules {
	full, one := make([]Rule, len(rows)), make([]Rule, len(rows))
	for i, row := range rows {
		leaves := Votes(sorted(row)...)
		full[i], one[i] = All(leaves...), Any(leaves...)
	}
	return Rules{Read: Any(full...), Write: All(one...)}
}

// Explicit lists the quorums themselves.
func Explicit(read, write [][]ID) Rules {
	return Rules{Read: Grid(read...).Read, Write: Grid(write...).Read}
}

// Voters gives everyone that either rule names, in ascending order.
func (r Rules) Voters() []ID {
	ids := r.Write.appendVoters(r.Read.appendVoters(nil))
	slices.Sort(ids)
	return ids
}

// Names reports whether either rule names the voter.
func (r Rules) Names(id ID) bool { return r.Write.Names(id) || r.Read.Names(id) }

// Satisfied reports whether the voters that are present form both a read and a write quorum.
func (r Rules) Satisfied(present func(ID) bool) bool {
	return r.Read.Satisfied(present) && r.Write.Satisfied(present)
}

// Equal reports whether both trees are the same.
func (r Rules) Equal(other Rules) bool { return r.Read.Equal(other.Read) && r.Write.Equal(other.Write) }

// Validate checks the shape and limits of both rules, and that every read quorum meets every write quorum.
// If two miss each other, the error is a *Gap.
func (r Rules) Validate() error {
	if err := r.Read.validate(1, new(int)); err != nil {
		return fmt.Errorf("invalid read rule: %w", err)
	}
	if err := r.Write.validate(1, new(int)); err != nil {
		return fmt.Errorf("invalid write rule: %w", err)
	}
	if voters := len(r.Voters()); voters > MaxVoters {
		return fmt.Errorf("the rules name %d voters; the limit is %d", voters, MaxVoters)
	}
	if gap := findGap(r.Read, r.Write); gap != nil {
		return gap
	}
	return nil
}

// A set of voters gives the same tree in whatever order it was listed.
func sorted(ids []ID) []ID { return slices.Compact(slices.Sorted(slices.Values(ids))) }
