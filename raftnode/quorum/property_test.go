package quorum

import (
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// universe is small enough to try every set of voters. Bit i of a set stands for voter i+1.
const (
	universe = 7
	everyone = 1<<universe - 1
)

func in(set int) func(ID) bool { return func(id ID) bool { return set>>(id-1)&1 == 1 } }

// drawRule gives any well-formed tree. A voter may be in it many times.
func drawRule(t *rapid.T, depth int) Rule {
	weight := rapid.IntRange(1, 3).Draw(t, "weight")
	if depth == 0 || rapid.IntRange(0, 3).Draw(t, "leaf") == 3 {
		return Vote(ID(rapid.IntRange(1, universe).Draw(t, "voter"))).Weighing(weight)
	}
	children := make([]Rule, rapid.IntRange(1, 5).Draw(t, "children"))
	for i := range children {
		children[i] = drawRule(t, depth-1)
	}
	total := totalWeight(children)
	return AtLeast(total-rapid.IntRange(0, total-1).Draw(t, "spare"), children...).Weighing(weight)
}

func drawRules(t *rapid.T) Rules { return Rules{Read: drawRule(t, 3), Write: drawRule(t, 3)} }

// weighs is the definition of a rule, with no shortcuts.
func weighs(rule Rule, present func(ID) bool) bool {
	if rule.Voter != 0 {
		return present(rule.Voter)
	}
	total := 0
	for _, child := range rule.Of {
		if weighs(child, present) {
			total += child.Weight
		}
	}
	return total >= rule.Need
}

func canMiss(read, write Rule) bool {
	for set := range everyone + 1 {
		if weighs(read, in(set)) && weighs(write, in(everyone&^set)) {
			return true
		}
	}
	return false
}

func TestSatisfiedAgainstTheDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := drawRule(t, 3)
		for set := range everyone + 1 {
			if rule.Satisfied(in(set)) != weighs(rule, in(set)) {
				t.Fatalf("%s is wrong about %07b", rule, set)
			}
		}
	})
}

func TestFindGapAgainstBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawRules(t), drawRules(t)
		gap := FindGap(a, b)
		if want := canMiss(a.Read, b.Write) || canMiss(b.Read, a.Write); (gap != nil) != want {
			t.Fatalf("%v and %v: got %v", a, b, gap)
		}
		if (a.Validate() != nil) != canMiss(a.Read, a.Write) {
			t.Fatalf("%v: Validate gave %v", a, a.Validate())
		}
		if gap == nil {
			return
		}
		shows := func(read, write Rule) bool { return weighs(read, among(gap.Read)) && weighs(write, among(gap.Write)) }
		if slices.ContainsFunc(gap.Read, among(gap.Write)) || !shows(a.Read, b.Write) && !shows(b.Read, a.Write) {
			t.Fatalf("%v is no gap between %v and %v", gap, a, b)
		}
	})
}

func TestEveryPairOfMajoritiesOverlapsByTheFormula(t *testing.T) {
	of := func(set int) Rules {
		return Majority(slices.DeleteFunc([]ID{1, 2, 3, 4, 5, 6, 7}, func(id ID) bool { return !in(set)(id) })...)
	}
	count := func(set int) int { return bits.OnesCount(uint(set)) }
	for a := 1; a <= everyone; a++ {
		for b := 1; b <= everyone; b++ {
			if want := count(a)/2+1+count(b)/2+1 > count(a|b); (FindGap(of(a), of(b)) == nil) != want {
				t.Fatalf("%07b and %07b: want overlap %t", a, b, want)
			}
		}
	}
}

func TestReachedAgainstBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := drawRule(t, 3)
		values := rapid.SliceOfN(rapid.Uint64Range(0, 9), universe, universe).Draw(t, "values")
		want := uint64(9)
		for !weighs(rule, func(id ID) bool { return values[id-1] >= want }) {
			want--
		}
		if got := rule.Reached(func(id ID) uint64 { return values[id-1] }); got != want {
			t.Fatalf("%s: got %d, want %d", rule, got, want)
		}
	})
}

func TestToleranceAgainstBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := Rules{Read: drawRule(t, 2), Write: drawRule(t, 2)}
		if rapid.Bool().Draw(t, "threshold") {
			rules = Threshold(rapid.IntRange(1, universe).Draw(t, "write"), 1, 2, 3, 4, 5, 6, 7)
		}
		down := rapid.IntRange(0, everyone).Draw(t, "down")
		healthy := in(everyone &^ down)
		places := rapid.SliceOfN(rapid.IntRange(0, universe-1), universe, universe).Draw(t, "places")
		want := universe
		for lost := range everyone + 1 {
			left := func(id ID) bool { return healthy(id) && lost>>places[id-1]&1 == 0 }
			if !weighs(rules.Read, left) || !weighs(rules.Write, left) {
				want = min(want, bits.OnesCount(uint(lost))-1)
			}
		}
		if got := Tolerance(rules, healthy, func(id ID) int { return places[id-1] }); got != want {
			t.Fatalf("%v: got %d, want %d", rules, got, want)
		}
	})
}

func TestConstructorsGiveValidRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var voters []ID
		weights, paths, total := map[ID]int{}, map[ID][]string{}, 0
		for i := range ID(rapid.IntRange(1, 10).Draw(t, "voters")) {
			voters = append(voters, i+1)
			weights[i+1] = rapid.IntRange(1, 9).Draw(t, "weight")
			paths[i+1] = rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y", "z"}), 0, 3).Draw(t, "path")
			total += weights[i+1]
		}
		for _, rules := range []Rules{
			Majority(voters...),
			Threshold(rapid.IntRange(1, len(voters)).Draw(t, "write"), voters...),
			Weighted(rapid.IntRange(1, total).Draw(t, "write"), weights),
			Hierarchical(paths),
			Grid(slices.Collect(slices.Chunk(voters, rapid.IntRange(1, 4).Draw(t, "columns")))...),
		} {
			if err := rules.Validate(); err != nil || !slices.Equal(rules.Voters(), voters) {
				t.Fatalf("%v: %v", rules, err)
			}
		}
	})
}
