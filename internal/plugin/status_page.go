package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// page lays the report out. With a record of catching up, it draws progress bars.
func (r *report) page(now time.Time, progress catchUp) *page {
	p := &page{}
	p.table(r.facts())
	if len(r.Members) > 0 {
		rows := [][]string{{"MEMBER", "ROLE", "ZONE", "NODE", "VERSION", "LAG", "HEALTH"}}
		for _, m := range r.Members {
			lag := "-"
			if m.Lag != nil {
				lag = strconv.FormatUint(*m.Lag, 10)
			}
			rows = append(rows, []string{m.Name, m.role(), cmp.Or(m.Zone, "-"), cmp.Or(m.Node, "-"), cmp.Or(m.Version, "-"), lag, progress.bar(m) + m.health()})
		}
		p.table(rows)
	}
	if len(r.Conditions) > 0 {
		rows := [][]string{{"CONDITION", "STATUS", "AGE", "REASON", "MESSAGE"}}
		var said []string
		for _, c := range r.Conditions {
			// Three of them share one message.
			if slices.Contains(said, c.Message) {
				c.Message = ""
			}
			said = append(said, c.Message)
			rows = append(rows, []string{c.Type, string(c.Status), duration.HumanDuration(now.Sub(c.LastTransitionTime.Time)), c.Reason, c.Message})
		}
		p.table(rows)
	}
	if len(r.Transitions) > 0 {
		rows := [][]string{{"TRANSITION", "OUTCOME", "AGE", "TOOK", "VOTERS"}}
		for _, t := range r.Transitions {
			rows = append(rows, []string{t.Kind, t.Outcome, duration.HumanDuration(now.Sub(t.StartedAt.Time)), cmp.Or(t.Duration, "-"), describeVoters(t)})
		}
		p.table(rows)
	}
	for _, note := range r.Notes {
		p.line("")
		p.line("Note: %s", note)
	}
	return p
}

// facts are the heading: all that changes only when something happens.
func (r *report) facts() [][]string {
	roles := map[v1alpha1.Role]int{}
	for _, m := range r.Members {
		roles[m.Role]++
	}
	rows := [][]string{
		{"Cluster:", fmt.Sprintf("%s/%s (%s)", r.Namespace, r.Name, cmp.Or(r.ClusterID, "not founded yet"))},
		{"Members:", fmt.Sprintf("%s and %s; spec.replicas is %d", count(roles[v1alpha1.Voter], "voter"), count(roles[v1alpha1.Learner], "learner"), r.Replicas)},
		{"Leader:", cmp.Or(r.Leader, "none")},
		{"Rule:", r.Rule.Kind},
	}
	read, write := strings.Join(r.Rule.Read, " and "), strings.Join(r.Rule.Write, " and ")
	if read != write {
		rows = append(rows, []string{"Elects:", read}, []string{"Commits:", write})
	} else if read != "" {
		rows = append(rows, []string{"Quorum:", read})
	}
	rows = append(rows, []string{"Survives:", describeTolerance(r.FaultTolerance)})
	if r.Request != nil {
		rows = append(rows, []string{"Request:", describeRequest(r.Request)})
	}
	return rows
}

func (m memberReport) role() string {
	if m.Leader {
		return "leader"
	}
	return cmp.Or(strings.ToLower(string(m.Role)), "-")
}

func (m memberReport) health() string {
	switch {
	case m.Healthy && m.Reason != "":
		return "healthy (a learner: " + m.Reason + ")"
	case m.Healthy:
		return "healthy"
	case m.State != "" && m.State != membership.Follower:
		return string(m.State) + ": " + m.Reason
	}
	return cmp.Or(m.Reason, "unhealthy")
}

func describeTolerance(t *v1alpha1.FaultTolerance) string {
	switch {
	case t == nil:
		return "nothing: the healthy voters form no quorum"
	case t.Members == 0:
		return "no further loss"
	}
	return fmt.Sprintf("the loss of any %s, %s or %s", count(t.Members, "member"), count(t.Nodes, "node"), count(t.Zones, "zone"))
}

func describeVoters(t v1alpha1.Transition) string {
	text := fmt.Sprintf("%d -> %d", len(t.From), len(t.To))
	if slices.Equal(t.From, t.To) {
		return text + " (a new disk or a new rule)"
	}
	for _, name := range t.To {
		if !slices.Contains(t.From, name) {
			text += " +" + name
		}
	}
	for _, name := range t.From {
		if !slices.Contains(t.To, name) {
			text += " -" + name
		}
	}
	return text
}

// inOrder sorts each level of a rule by name. As stored, it is in the order of ids, which are random.
func inOrder(rule quorum.Rule, name func(membership.ID) string) quorum.Rule {
	rule.Of = slices.Clone(rule.Of)
	for i, child := range rule.Of {
		rule.Of[i] = inOrder(child, name)
	}
	slices.SortStableFunc(rule.Of, func(a, b quorum.Rule) int { return byName(a.Format(name), b.Format(name)) })
	return rule
}
