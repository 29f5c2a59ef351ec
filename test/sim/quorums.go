package sim

import (
	"slices"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/quorum"
)

// The checkers read rules for themselves, so that a fault in package quorum cannot hide itself.

func readRule(c *core.Configuration) *quorum.Rule { return &c.Rules.Read }

func writeRule(c *core.Configuration) *quorum.Rule { return &c.Rules.Write }

type ruleOf func(*core.Configuration) *quorum.Rule

func isQuorum(c *core.Configuration, rule ruleOf, present func(core.ID) bool) bool {
	for side := c; side != nil; side = side.Next {
		if !satisfies(rule(side), present) {
			return false
		}
	}
	return true
}

func bothQuorums(c *core.Configuration, present func(core.ID) bool) bool {
	return isQuorum(c, readRule, present) && isQuorum(c, writeRule, present)
}

func satisfies(rule *quorum.Rule, present func(core.ID) bool) bool {
	if rule.Voter != 0 {
		return present(rule.Voter)
	}
	weight := 0
	for i := range rule.Of {
		if satisfies(&rule.Of[i], present) {
			weight += rule.Of[i].Weight
		}
	}
	return len(rule.Of) > 0 && weight >= rule.Need
}

// votersOf gives everyone that a rule of the configurations names.
func votersOf(configurations ...*core.Configuration) []core.ID {
	var voters []core.ID
	var visit func(rule *quorum.Rule)
	visit = func(rule *quorum.Rule) {
		if rule.Voter != 0 && !slices.Contains(voters, rule.Voter) {
			voters = append(voters, rule.Voter)
		}
		for i := range rule.Of {
			visit(&rule.Of[i])
		}
	}
	for _, c := range configurations {
		for side := c; side != nil; side = side.Next {
			visit(readRule(side))
			visit(writeRule(side))
		}
	}
	return voters
}

// miss tries every way to part the voters, and reports whether one part elects in a while the other commits in b.
func miss(a, b *core.Configuration) bool {
	voters := votersOf(a, b)
	for part := range 1 << len(voters) {
		inside := func(id core.ID) bool { return part>>slices.Index(voters, id)&1 == 1 }
		if isQuorum(a, readRule, inside) && isQuorum(b, writeRule, func(id core.ID) bool { return !inside(id) }) {
			return true
		}
	}
	return false
}

// sameQuorums tries every set of voters.
func sameQuorums(a, b *core.Configuration) bool {
	voters := votersOf(a, b)
	for part := range 1 << len(voters) {
		inside := func(id core.ID) bool { return part>>slices.Index(voters, id)&1 == 1 }
		if isQuorum(a, readRule, inside) != isQuorum(b, readRule, inside) || isQuorum(a, writeRule, inside) != isQuorum(b, writeRule, inside) {
			return false
		}
	}
	return true
}
