package plan_test

import (
	"fmt"
	"slices"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// pass is one pass of the reconciler.
func (m *model) pass() plan.Plan {
	m.settle()
	seen := m.observe(false)
	next := plan.Next(m.cluster, seen, m.now)
	if next.Action == (plan.Refresh{}) {
		seen = m.observe(true)
		next = plan.Next(m.cluster, seen, m.now)
	}
	m.mark, m.summary = next.Mark, plan.Summarize(m.cluster, seen, next, m.now)
	m.cluster.Status, m.events = m.summary.Status, append(m.events, m.summary.Events...)
	checkConditions(m.t, m.cluster)
	for _, labels := range m.summary.Labels {
		m.places[labels.Ordinal].pod.Labels = labels.Labels
	}
	var failure error
	if m.refuses != nil {
		failure = m.refuses(next.Action)
	}
	if failure == nil {
		m.execute(next, seen.Fresh)
	}
	m.streak = m.streak.After(next, failure, m.now)
	return next
}

// run reconciles for that long, and gives the actions and the last wait. It leaves out routine actions.
func (m *model) run(span time.Duration) []string {
	m.t.Helper()
	var transcript []string
	end := m.now.Add(span)
	for actions := 0; actions < 200; {
		next := m.pass()
		switch {
		case next.After <= 0:
			m.t.Fatalf("%+v does not say when to look again", next)
		case next.Action != nil:
			actions++
			if next.Reason != plan.StampingClaims && next.Reason != plan.UpdatingMembers {
				transcript = append(transcript, next.Message)
			}
		case m.now.Before(end):
			m.now = m.now.Add(min(next.After, end.Sub(m.now)))
		case next.Stalled:
			return append(transcript, fmt.Sprintf("Stalled, %s: %s", next.Reason, next.Message))
		case next.Reason != "":
			return append(transcript, fmt.Sprintf("%s: %s", next.Reason, next.Message))
		default:
			return append(transcript, "Ready")
		}
	}
	m.t.Fatalf("the planner does not come to rest: %q", transcript)
	return nil
}

func (m *model) execute(next plan.Plan, fresh bool) {
	require := func(promise bool, broken string) {
		if !promise {
			m.t.Fatalf("%s: %s", next.Message, broken)
		}
	}
	givesUpDisk := func(p *place) {
		require(fresh, "not fresh")
		others := func(id membership.ID) bool { return id != p.disk.ID && m.caughtUp(id) }
		require(m.founded == 0 || m.config.Rules.Satisfied(others), "the others form no quorum")
		require(p.claim.Terminating || !p.claim.Foreign && p.disk.State != membership.Unusable, "not ours")
	}
	switch action := next.Action.(type) {
	case plan.Record:
		require(fresh, "not fresh")
		action.Apply(&m.cluster.Status)
	case plan.StampClaims:
		for _, claim := range action.Claims {
			require(!claim.Foreign, "not ours")
			m.places[claim.Ordinal].claim.Stamp = plan.StampOf(claim.Stamp.Annotations())
		}
	case plan.Resize:
		for i := action.Replicas; i < m.set.Replicas && action.Replicas > 0; i++ {
			require(fresh && !m.config.IsVoter(m.places[i].disk.ID), "stops a voter")
		}
		for i := action.Replicas; i < m.set.Replicas; i++ {
			p := &m.places[i]
			require(!m.answers(p.disk.ID) || !m.config.IsVoter(p.disk.ID) || m.lasts(p.disk.ID) || m.config.Rules.Satisfied(m.lasts), "a needed disk goes with its pod")
		}
		if m.orphaned = false; m.set.UID == "" {
			m.set.ClaimSize = new(m.cluster.Spec.WithDefaults().Storage.Size).Value()
		}
		m.set.UID, m.set.Replicas = "set", action.Replicas
	case plan.Touch:
		m.set.Touched = action.Token
	case plan.Found:
		for _, target := range action.Targets {
			p := &m.places[target.Ordinal]
			require(fresh && p.claim.Stamp.Cluster == target.Cluster, "not recorded")
			p.only = 0
			require(m.founded == 0 || m.founded == target.Cluster, "a second cluster")
			if m.founded == 0 {
				m.founded, m.index, m.config = target.Cluster, 1, membership.Configuration{Members: action.Members, Rules: action.Rules}
			}
			p.disk.State, p.disk.Cluster = membership.Follower, target.Cluster
		}
	case plan.Change:
		after := membership.Configuration{Members: action.Change.Members, Rules: action.Change.Rules, Transition: m.config.Transition}
		require(after.Validate() == nil, fmt.Sprint(after.Validate()))
		require(action.Change.Base == m.index && action.Leader.Member == m.leader, "stale")
		require(after.Rules.Satisfied(m.caughtUp), "no healthy quorum")
		for _, member := range after.Members {
			require(m.config.Has(member.ID) || m.placeOf(member.ID).claim.Stamp.Member == member.ID, "not stamped")
			require(!after.IsVoter(member.ID) || m.config.IsVoter(member.ID) || m.caughtUp(member.ID), "not caught up")
		}
		require(after.Rules.Satisfied(m.lasts) || m.lastingVoters(after) >= m.lastingVoters(m.config), "leaves the data to claims that are being deleted")
		if m.index++; !after.Rules.Equal(m.config.Rules) {
			after.Transition = membership.Transition{
				Index: m.index, Kind: membership.KindOf(m.config.Rules, after.Rules), From: m.config.Rules.Voters(), To: after.Rules.Voters(),
			}
		}
		m.config = after
	case plan.Transfer:
		require(m.caughtUp(action.To) && m.config.IsVoter(action.To), "not a healthy voter")
		m.leader = action.To
	case plan.DeleteClaim:
		p := &m.places[action.Ordinal]
		givesUpDisk(p)
		asked := m.cluster.Spec.Request != nil && m.cluster.Spec.Request.Kind == v1alpha1.RequestReplace
		require(asked || !m.config.Has(p.disk.ID) || !m.answers(p.disk.ID), "a live member's claim")
		require(action.Ordinal < m.set.Replicas || m.config.Rules.Satisfied(m.lasts), "the other claims are being deleted")
		require(!m.holdsCopy(p) || m.copies() > 1 || m.config.Rules.Satisfied(m.lasts), "the last copy that lasts")
		p.claim.Terminating = true
	case plan.DeletePod:
		p := &m.places[action.Ordinal]
		require(fresh && (!action.Force || p.pod.HostDown), "not fresh, or forced on a live host")
		if p.claim.Terminating {
			givesUpDisk(p)
		}
		require(!action.Evict || m.budgetAllows(p.pod), "the budget refuses, and will go on refusing")
		p.pod = nil
	default:
		m.executeUpkeep(next.Action, fresh, require)
	}
}

func (m *model) lasts(id membership.ID) bool {
	claim := m.placeOf(id).claim
	return claim != nil && !claim.Terminating
}

func (m *model) holdsCopy(p *place) bool {
	return p.claim != nil && !p.claim.Terminating && p.disk.Cluster != 0
}

func (m *model) copies() int {
	return len(slices.DeleteFunc(slices.Clone(m.places[:]), func(p place) bool { return !m.holdsCopy(&p) }))
}

func (m *model) lastingVoters(config membership.Configuration) int {
	return len(slices.DeleteFunc(config.Rules.Voters(), func(id membership.ID) bool { return !m.lasts(id) }))
}

// budgetAllows is Kubernetes' rule: enough ready pods must be left, also when an unready one goes.
func (m *model) budgetAllows(evicted *plan.Pod) bool {
	left := 0
	for i := range m.places {
		if pod := m.places[i].pod; pod != nil && pod != evicted && pod.Ready && pod.Labels.InBudget() {
			left++
		}
	}
	return left >= m.summary.MinAvailable
}
