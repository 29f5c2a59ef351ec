package quorum

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
)

// Voters are named by letters, and "abc" is a set of them.
func ids(names string) []ID {
	var set []ID
	for _, name := range names {
		set = append(set, ID(name))
	}
	return set
}

func sets(names string) [][]ID {
	var list [][]ID
	for _, set := range strings.Fields(names) {
		list = append(list, ids(set))
	}
	return list
}

func among(set []ID) func(ID) bool { return func(id ID) bool { return slices.Contains(set, id) } }

func majority(names string) Rules { return Majority(ids(names)...) }

func zones(names string) Rules {
	paths := map[ID][]string{}
	for _, zone := range strings.Fields(names) {
		for _, id := range ids(zone) {
			paths[id] = []string{zone}
		}
	}
	return Hierarchical(paths)
}

func TestConstructors(t *testing.T) {
	for name, test := range map[string]struct {
		rules                                    Rules
		elect, cannotElect, commit, cannotCommit string
	}{
		"majority of 3": {majority("abc"), "ab bc abc", "a az", "ac", "c"},
		"majority of 4": {majority("abcd"), "abc", "ab", "bcd", "cd"},
		"threshold":     {Threshold(2, ids("abcd")...), "abc", "ab", "ad", "a"},
		"weighted":      {Weighted(3, map[ID]int{'a': 2, 'b': 1, 'c': 1, 'd': 1}), "ab bcd", "a bc", "ab bcd", "a cd"},
		"hierarchical":  {zones("abc def ghi"), "abde", "abcdg", "efhi", "abcdg"},
		"two levels, and a voter with no path": {
			Hierarchical(map[ID][]string{'a': {"eu", "1"}, 'b': {"eu", "2"}, 'c': {"us", "1"}, 'd': nil}),
			"abc cd", "ac ab", "abd", "ad",
		},
		"grid":     {Grid(sets("abc def ghi")...), "abc ghi", "abdegh", "aei", "abcdef"},
		"explicit": {Explicit(sets("ab ac bc"), sets("abz acz bcz")), "ab", "az", "bcz", "abc"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := test.rules.Validate(); err != nil {
				t.Fatal(err)
			}
			check := func(rule Rule, quorums string, want bool) {
				for _, set := range strings.Fields(quorums) {
					if got := rule.Satisfied(among(ids(set))); got != want {
						t.Errorf("%s satisfies %s: got %t", set, rule, got)
					}
				}
			}
			check(test.rules.Read, test.elect, true)
			check(test.rules.Read, test.cannotElect, false)
			check(test.rules.Write, test.commit, true)
			check(test.rules.Write, test.cannotCommit, false)
		})
	}
}

func TestOrderAndRepeatsOfVotersDoNotMatter(t *testing.T) {
	if rules := majority("cabac"); !rules.Equal(majority("abc")) || !slices.Equal(rules.Voters(), ids("abc")) {
		t.Errorf("got %v", rules)
	}
	if majority("abc").Equal(majority("abd")) || majority("abc").Equal(Threshold(3, ids("abc")...)) {
		t.Error("different rules are equal")
	}
}

func TestEmptyRuleIsNeverSatisfied(t *testing.T) {
	for _, rule := range []Rule{{}, All(), Any(), Most()} {
		if rule.Satisfied(func(ID) bool { return true }) || rule.Reached(func(ID) uint64 { return 9 }) != 0 {
			t.Errorf("%+v is satisfied", rule)
		}
	}
}

func TestValidate(t *testing.T) {
	both := func(rule Rule) Rules { return Rules{Read: rule, Write: rule} }
	deep := func(levels int) Rules {
		rule := Vote('a')
		for range levels - 1 {
			rule = All(rule)
		}
		return both(rule)
	}
	wide := func(nodes int) Rules { return both(All(slices.Repeat(Votes('a'), nodes-1)...)) }
	for name, test := range map[string]struct {
		rules Rules
		want  string
	}{
		"most voters":       {majority("abcdefghijklmnop"), ""},
		"too many voters":   {majority("abcdefghijklmnopq"), "17 voters; the limit is 16"},
		"deepest":           {deep(MaxDepth), ""},
		"too deep":          {deep(MaxDepth + 1), "levels deep"},
		"largest":           {wide(MaxNodes), ""},
		"too large":         {wide(MaxNodes + 1), "more than 4096 parts"},
		"heaviest":          {Weighted(1, map[ID]int{'a': MaxWeight}), ""},
		"too heavy":         {Weighted(1, map[ID]int{'a': MaxWeight + 1}), "is not between"},
		"weightless":        {Weighted(1, map[ID]int{'a': 1, 'b': 0}), "weight 0"},
		"negative weight":   {Weighted(1, map[ID]int{'a': 3, 'b': -1}), "weight -1"},
		"zero":              {Rules{}, "invalid read rule"},
		"no write rule":     {Rules{Read: Vote('a')}, "invalid write rule"},
		"no voters":         {Majority(), "names no voter"},
		"voter zero":        {Majority(0, 1), "names no voter"},
		"empty row":         {Grid(ids("ab"), nil), "names no voter"},
		"write 0":           {Threshold(0, ids("abc")...), "needs 4 of a total weight of 3"},
		"write 4 of 3":      {Threshold(4, ids("abc")...), "needs 0 of"},
		"leaf with parts":   {both(Rule{Voter: 'a', Weight: 1, Of: Votes('b')}), "also has children"},
		"quorums that miss": {Explicit(sets("ab"), sets("bc cd")), "share no voter"},
	} {
		t.Run(name, func(t *testing.T) {
			err := test.rules.Validate()
			if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestValidateNamesTheQuorumsThatMiss(t *testing.T) {
	gap, _ := errors.AsType[*Gap](Explicit(sets("ab"), sets("bc cd")).Validate())
	if gap == nil || !slices.Equal(gap.Read, ids("ab")) || !slices.Equal(gap.Write, ids("cd")) {
		t.Errorf("got %v", gap)
	}
}

func TestToleranceExamples(t *testing.T) {
	itself := func(id ID) ID { return id }
	row := func(id ID) ID { return (id - 'a') / 3 }
	column := func(id ID) ID { return (id - 'a') % 3 }
	grid := Grid(sets("abc def ghi")...)
	for name, test := range map[string]struct {
		rules   Rules
		down    string
		placeOf func(ID) ID
		want    int
	}{
		"five members":         {majority("abcde"), "", itself, 2},
		"four members":         {majority("abcd"), "", itself, 1},
		"one down":             {majority("abc"), "a", itself, 0},
		"lost already":         {majority("abc"), "ab", itself, -1},
		"all in one zone":      {majority("abc"), "", row, 0},
		"three zones":          {zones("abc def ghi"), "", row, 1},
		"elections count too":  {Threshold(2, ids("abcde")...), "", itself, 1},
		"a grid, by members":   {grid, "", itself, 2},
		"a grid loses no row":  {grid, "", row, 0},
		"nor any whole column": {grid, "", column, 0},
	} {
		healthy := func(id ID) bool { return !among(ids(test.down))(id) }
		if got := Tolerance(test.rules, healthy, test.placeOf); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestFormat(t *testing.T) {
	rule := AtLeast(3, Vote('a').Weighing(2), Any(Votes('b', 'c')...))
	if got := rule.Format(func(id ID) string { return string(rune(id)) }); got != "3 of (a*2, 1 of (b, c))" {
		t.Errorf("got %s", got)
	}
}

func TestJSONKeepsEveryBitOfAnID(t *testing.T) {
	rules := Majority(1, 1<<63+1, ^ID(0))
	text, err := json.Marshal(rules)
	if err != nil {
		t.Fatal(err)
	}
	var got Rules
	if err := json.Unmarshal(text, &got); err != nil || !got.Equal(rules) || !strings.Contains(string(text), `"8000000000000001"`) {
		t.Errorf("%s gave %v, %v", text, got, err)
	}
	for _, bad := range []string{"", "xyz", "-1", "10000000000000000"} {
		if new(ID).UnmarshalText([]byte(bad)) == nil {
			t.Errorf("%q is taken as an id", bad)
		}
	}
}
