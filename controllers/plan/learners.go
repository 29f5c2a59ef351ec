package plan

import (
	"maps"
	"slices"
	"strings"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// addLearners adds every blank pod that answers, in one change.
func (w *world) addLearners() Plan {
	if !w.settled() {
		return Plan{}
	}
	var added []membership.Member
	var names []string
	for i := range w.slots {
		s := &w.slots[i]
		if w.wanted(s) && blank(s.node) && !w.config.Has(s.node.ID) && w.stamped(s) && !s.doomed() && !s.pod.Terminating {
			m := w.newMember(s.node.ID, w.name(i))
			m.Topology, m.NeverLead = s.pod.Topology, !w.mayLead(s)
			added, names = append(added, m), append(names, m.Name)
		}
	}
	if added == nil {
		return Plan{}
	}
	// Dropping those that have gone keeps the configuration within its limit.
	change := w.change(w.config.Rules, w.gone)
	change.Change.Members = append(change.Change.Members, added...)
	if wait := w.mayChange("add learners", w.config.Rules); wait.Reason != "" {
		return wait
	}
	return act(change, AddingLearners, "adding learners: %s", strings.Join(names, ", "))
}

// tidyMembers removes the learners that have gone, and brings the members' details up to date.
func (w *world) tidyMembers() Plan {
	if !w.settled() {
		return Plan{}
	}
	rules := w.config.Rules
	anyLeads := w.anyMayLead(rules)
	outdated := func(m *member) bool {
		now := w.details(m, anyLeads)
		return now.NeverLead != m.NeverLead || !maps.Equal(now.Topology, m.Topology)
	}
	removed, updated := w.names(w.gone), w.names(outdated)
	if removed == "" && updated == "" {
		return Plan{}
	}
	if wait := w.mayChange("update the members", rules); wait.Reason != "" {
		return wait
	}
	if removed != "" {
		return act(w.change(rules, w.gone), RemovingLearners, "removing learners: %s", removed)
	}
	return act(w.change(rules, w.gone), UpdatingMembers, "recording where %s run and whether they may lead", updated)
}

// gone reports whether a member is a learner that is of no more use.
func (w *world) gone(m *member) bool {
	s := m.slot
	switch {
	case m.voter || w.leads(m):
		return false
	case !w.stays(s) && !s.votes():
		// It serves until its pod has stopped, since Services are slow to forget it.
		return (s.ordinal < 0 || s.ordinal >= w.seen.StatefulSet.Replicas) &&
			(s.pod == nil || s.pod.Terminating && !m.progress.Answering)
	case m.lost:
		// One stays as the record of a replacement that has not caught up.
		return m != s.former || s.member != nil && s.member.healthy
	}
	return false
}

// change gives the rules to the present members, less those dropped.
func (w *world) change(rules quorum.Rules, drop func(*member) bool) Change {
	change := membership.Change{Base: w.leader.ConfigurationIndex, Rules: rules}
	anyLeads := w.anyMayLead(rules)
	for i := range w.members {
		if m := &w.members[i]; !drop(m) {
			change.Members = append(change.Members, w.details(m, anyLeads))
		}
	}
	return Change{Leader: w.target(w.leaderPod), Addresses: w.addresses(), Change: change}
}

// details gives the member as it should be recorded. neverLead has to wait while it names every voter.
func (w *world) details(m *member, anyVoterMayLead bool) membership.Member {
	now := m.Member
	now.Topology, now.NeverLead = m.topology(), anyVoterMayLead && !w.mayLead(m.slot)
	return now
}

// topology is where the member's pod runs, or last ran.
func (m *member) topology() map[string]string {
	if pod := m.slot.pod; !m.lost && pod != nil && pod.Topology != nil {
		return pod.Topology
	}
	return m.Topology
}

func (w *world) mayLead(s *slot) bool { return !slices.Contains(w.spec.NeverLead, int32(s.ordinal)) }

func (w *world) anyMayLead(rules quorum.Rules) bool {
	return slices.ContainsFunc(w.members, func(m member) bool { return w.mayLead(m.slot) && rules.Names(m.ID) })
}
