package membership

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"quorate.dev/quorate/raftnode/quorum"
)

func majorityOf(voters ...ID) *Configuration {
	configuration := &Configuration{Rules: quorum.Majority(voters...)}
	for _, id := range voters {
		configuration.Members = append(configuration.Members, Member{ID: id, Address: "host:2380"})
	}
	return configuration
}

func joint(from, to *Configuration) *Configuration {
	return &Configuration{Members: from.Members, Rules: from.Rules, Next: to}
}

func TestValidate(t *testing.T) {
	long := strings.Repeat("x", MaxText+1)
	grow := func(members int) func(*Configuration) {
		return func(c *Configuration) {
			for len(c.Members) < members {
				c.Members = append(c.Members, Member{ID: ID(len(c.Members) + 1), Address: "host:2380"})
			}
		}
	}
	topology := func(keys int) func(*Configuration) {
		return func(c *Configuration) {
			c.Members[0].Topology = map[string]string{}
			for i := range keys {
				c.Members[0].Topology[strconv.Itoa(i)] = long[1:]
			}
		}
	}
	for name, test := range map[string]struct {
		edit func(*Configuration)
		want string
	}{
		"most members":             {grow(MaxMembers), ""},
		"a name that is not UTF-8": {func(c *Configuration) { c.Members[0].Name = "\xff" }, "is not UTF-8"},
		"too much text": {func(c *Configuration) {
			grow(MaxMembers)(c)
			topology(MaxTopology)(c)
			for i := range c.Members {
				c.Members[i].Topology = c.Members[0].Topology
			}
		}, "take more than 262144 bytes"},
		"too many members":  {grow(MaxMembers + 1), "129 members; the limit is 128"},
		"largest topology":  {topology(MaxTopology), ""},
		"too many keys":     {topology(MaxTopology + 1), "more than 32 topology keys"},
		"long key":          {func(c *Configuration) { c.Members[0].Topology = map[string]string{long: ""} }, "longer than"},
		"long value":        {func(c *Configuration) { c.Members[0].Topology = map[string]string{"zone": long} }, "longer than"},
		"longest name":      {func(c *Configuration) { c.Members[0].Name = long[1:] }, ""},
		"long name":         {func(c *Configuration) { c.Members[0].Name = long }, "longer than"},
		"long address":      {func(c *Configuration) { c.Members[0].Address = long }, "longer than"},
		"no address":        {func(c *Configuration) { c.Members[0].Address = "" }, "has no address"},
		"no id":             {func(c *Configuration) { c.Members[0].ID = 0 }, "has no id"},
		"listed twice":      {func(c *Configuration) { c.Members = append(c.Members, c.Members[0]) }, "listed twice"},
		"voter not listed":  {func(c *Configuration) { c.Members = c.Members[1:] }, "is not a member"},
		"no rules":          {func(c *Configuration) { c.Rules = quorum.Rules{} }, "invalid read rule"},
		"quorums that miss": {func(c *Configuration) { c.Rules = quorum.Rules{Read: quorum.Vote(1), Write: quorum.Vote(2)} }, "share no voter"},
		"one never leads":   {func(c *Configuration) { c.Members[0].NeverLead = true }, ""},
		"only a learner may lead": {func(c *Configuration) {
			c.Members[0].NeverLead, c.Rules = true, quorum.Majority(1)
		}, "never to lead"},
		"joint":              {func(c *Configuration) { c.Next = majorityOf(3) }, ""},
		"invalid other side": {func(c *Configuration) { c.Next = &Configuration{Rules: c.Rules} }, "is not a member"},
		"joint twice":        {func(c *Configuration) { c.Next = joint(majorityOf(3), majorityOf(4)) }, "itself joint"},
	} {
		t.Run(name, func(t *testing.T) {
			configuration := majorityOf(1, 2)
			test.edit(configuration)
			err := configuration.Validate()
			if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestJointConfigurationNeedsBothSides(t *testing.T) {
	both := joint(majorityOf(1, 2, 3), majorityOf(3, 4, 5))
	for _, test := range []struct {
		present []ID
		want    bool
	}{{[]ID{1, 2, 3}, false}, {[]ID{3, 4, 5}, false}, {[]ID{1, 3, 4}, true}, {[]ID{1, 2, 4, 5}, true}} {
		present := func(id ID) bool { return slices.Contains(test.present, id) }
		if both.ReadQuorum(present) != test.want || both.WriteQuorum(present) != test.want {
			t.Errorf("%v: want %t", test.present, test.want)
		}
	}
	rising, falling := func(id ID) uint64 { return uint64(id) }, func(id ID) uint64 { return 10 - uint64(id) }
	if both.WriteQuorumReached(rising) != 2 || both.WriteQuorumReached(falling) != 6 {
		t.Error("the slower side must decide")
	}
	if len(both.AllMembers()) != 5 || !both.Has(5) || !both.IsVoter(5) || both.Has(6) || both.IsVoter(6) {
		t.Errorf("got members %v", both.AllMembers())
	}
}

func TestOverlaps(t *testing.T) {
	old, target, grown := majorityOf(1, 2, 3), majorityOf(4, 5, 6), majorityOf(1, 2, 3, 4)
	for name, test := range map[string]struct {
		a, b *Configuration
		want bool
	}{
		"itself":         {old, old, true},
		"one more":       {old, grown, true},
		"disjoint":       {old, target, false},
		"entering joint": {old, joint(old, target), true},
		"leaving joint":  {target, joint(old, target), true},
		"another joint":  {joint(target, majorityOf(7)), joint(old, grown), false},
	} {
		if test.a.Overlaps(test.b) != test.want || test.b.Overlaps(test.a) != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
	if KindOf(old.Rules, grown.Rules) != Direct || KindOf(old.Rules, target.Rules) != Joint {
		t.Error("only rules that overlap change directly")
	}
}

func TestBallotsAndPositionsCompareWhole(t *testing.T) {
	ascending := []Position{{9, Ballot{1, 9}}, {1, Ballot{2, 1}}, {2, Ballot{2, 1}}, {1, Ballot{2, 2}}}
	for i, earlier := range ascending {
		for _, later := range ascending[i+1:] {
			if earlier.Compare(later) >= 0 || later.Compare(earlier) <= 0 || later.Ballot.Less(earlier.Ballot) {
				t.Errorf("%v is not before %v", earlier, later)
			}
		}
	}
}

func TestReasonOf(t *testing.T) {
	refusal := Refuse(StaleBase, "planned against %d", 3)
	if ReasonOf(fmt.Errorf("changing: %w", refusal)) != StaleBase || refusal.Error() != "StaleBase: planned against 3" {
		t.Errorf("got %v", refusal)
	}
	if ReasonOf(nil) != "" || ReasonOf(errors.New("other")) != "" {
		t.Error("only a refusal has a reason")
	}
}
