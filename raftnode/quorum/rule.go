// Package quorum says which sets of voters may elect a leader or commit a write.
//
// One type, a weighted tree, expresses every rule. The package builds the common ones, checks that two of
// them overlap, and counts the losses that they survive. It is pure.
package quorum

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Limits of one rule. The overlap search is exponential in the voters.
const (
	MaxVoters = 16
	MaxDepth  = 16
	MaxNodes  = 4096
	MaxWeight = 1 << 20
)

// ID names a member: 64 random bits, made with its disk and lost with it. Zero is nobody.
type ID uint64

// String gives the id as 16 hexadecimal digits.
func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// MarshalText writes the id as String does, because JSON numbers lose the low bits.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *ID) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(string(text), 16, 64)
	if err != nil {
		return fmt.Errorf("%q is not an id: want up to 16 hexadecimal digits", text)
	}
	*id = ID(value)
	return nil
}

// Rule is a tree. A leaf is satisfied by its voter, and an inner node by children that weigh Need together.
// The zero Rule is invalid and never satisfied. Rules are shared freely, so never change one in place.
type Rule struct {
	// Voter is set on a leaf, and only there.
	Voter ID `json:"voter,omitempty"`
	// Weight is what this node counts for in its parent: at least 1.
	Weight int    `json:"weight"`
	Need   int    `json:"need,omitempty"`
	Of     []Rule `json:"of,omitempty"`
}

// Vote is satisfied by one voter.
func Vote(id ID) Rule { return Rule{Voter: id, Weight: 1} }

// Votes gives one leaf for each voter.
func Votes(ids ...ID) []Rule {
	leaves := make([]Rule, len(ids))
	for i, id := range ids {
		leaves[i] = Vote(id)
	}
	return leaves
}

// AtLeast is satisfied by children that weigh need together.
func AtLeast(need int, of ...Rule) Rule { return Rule{Weight: 1, Need: need, Of: of} }

// Any is satisfied by one child.
func Any(of ...Rule) Rule { return AtLeast(1, of...) }

// All is satisfied by every child.
func All(of ...Rule) Rule { return AtLeast(totalWeight(of), of...) }

// Most is satisfied by more than half of the children's weight.
func Most(of ...Rule) Rule { return AtLeast(totalWeight(of)/2+1, of...) }

// Weighing gives the rule with another weight in its parent.
func (r Rule) Weighing(weight int) Rule {
	r.Weight = weight
	return r
}

func totalWeight(rules []Rule) int {
	total := 0
	for _, rule := range rules {
		total += rule.Weight
	}
	return total
}

// Satisfied reports whether the voters that are present form a quorum.
func (r Rule) Satisfied(present func(ID) bool) bool {
	if r.Voter != 0 {
		return present(r.Voter)
	}
	weight := 0
	for i := range r.Of {
		if r.Of[i].Satisfied(present) {
			if weight += r.Of[i].Weight; weight >= r.Need {
				return true
			}
		}
	}
	return false
}

// Reached gives the highest value that a quorum has reached, such as a commit index.
func (r Rule) Reached(value func(ID) uint64) uint64 {
	if r.Voter != 0 {
		return value(r.Voter)
	}
	values := make([]uint64, 0, MaxVoters)
	for i := range r.Of {
		values = append(values, r.Of[i].Reached(value))
	}
	var best uint64
	for _, candidate := range values {
		if candidate <= best {
			continue
		}
		weight := 0
		for i, reached := range values {
			if reached >= candidate {
				weight += r.Of[i].Weight
			}
		}
		if weight >= r.Need {
			best = candidate
		}
	}
	return best
}

// Names reports whether the voter is a leaf of the rule.
func (r Rule) Names(id ID) bool {
	if r.Voter != 0 {
		return r.Voter == id
	}
	return slices.ContainsFunc(r.Of, func(child Rule) bool { return child.Names(id) })
}

// Equal reports whether the trees are the same, in the same order.
func (r Rule) Equal(other Rule) bool {
	return r.Voter == other.Voter && r.Weight == other.Weight && r.Need == other.Need &&
		slices.EqualFunc(r.Of, other.Of, Rule.Equal)
}

// Format writes the rule as in "2 of (a, b, c*2)", naming voters by the function.
func (r Rule) Format(name func(ID) string) string {
	var text string
	if r.Voter != 0 {
		text = name(r.Voter)
	} else {
		children := make([]string, len(r.Of))
		for i, child := range r.Of {
			children[i] = child.Format(name)
		}
		text = fmt.Sprintf("%d of (%s)", r.Need, strings.Join(children, ", "))
	}
	if r.Weight != 1 {
		text += "*" + strconv.Itoa(r.Weight)
	}
	return text
}

// String writes the rule with ids for names.
func (r Rule) String() string { return r.Format(ID.String) }

func (r Rule) appendVoters(ids []ID) []ID {
	if r.Voter != 0 && !slices.Contains(ids, r.Voter) {
		return append(ids, r.Voter)
	}
	for i := range r.Of {
		ids = r.Of[i].appendVoters(ids)
	}
	return ids
}

func (r Rule) validate(depth int, nodes *int) error {
	*nodes++
	switch {
	case depth > MaxDepth:
		return fmt.Errorf("it is more than %d levels deep", MaxDepth)
	case *nodes > MaxNodes:
		return fmt.Errorf("it has more than %d parts", MaxNodes)
	case r.Voter == 0 && len(r.Of) == 0:
		return errors.New("a part of it names no voter")
	case r.Weight < 1 || r.Weight > MaxWeight:
		return fmt.Errorf("weight %d is not between 1 and %d", r.Weight, MaxWeight)
	case r.Voter != 0 && (r.Need != 0 || len(r.Of) != 0):
		return fmt.Errorf("the leaf of voter %s also has children", r.Voter)
	case r.Voter != 0:
		return nil
	}
	for _, child := range r.Of {
		if err := child.validate(depth+1, nodes); err != nil {
			return err
		}
	}
	if total := totalWeight(r.Of); r.Need < 1 || r.Need > total {
		return fmt.Errorf("it needs %d of a total weight of %d", r.Need, total)
	}
	return nil
}
