package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

var ruleSpecs = []struct {
	spec string
	// commits and fails are sets of ordinals that are, and are not, a write quorum.
	commits, fails []int
	voters         int32
	tolerance      v1alpha1.FaultTolerance
}{
	{"replicas: 2", []int{0, 1}, []int{0}, 2, v1alpha1.FaultTolerance{}},
	{"replicas: 9", []int{0, 1, 2, 3}, []int{0, 1, 2, 7, 8}, 7, v1alpha1.FaultTolerance{Members: 3, Nodes: 3, Zones: 1}},
	{"replicas: 4, voters: 4", []int{0, 1, 2}, []int{0, 1}, 4, v1alpha1.FaultTolerance{Members: 1, Nodes: 1}},
	{"replicas: 4, quorum: {threshold: {write: 2}}", []int{2, 3}, []int{0}, 4, v1alpha1.FaultTolerance{Members: 1, Nodes: 1}},
	{`replicas: 4, quorum: {weighted: {weights: {"0": 2}, write: 3}}`, []int{0, 1}, []int{1, 2}, 4, v1alpha1.FaultTolerance{Members: 1, Nodes: 1}},
	{"replicas: 9, quorum: {hierarchical: {topologyKeys: [topology.kubernetes.io/zone]}}",
		[]int{0, 3, 1, 4}, []int{0, 3, 6, 1, 2}, 9, v1alpha1.FaultTolerance{Members: 3, Nodes: 3, Zones: 1}},
	{"replicas: 10, quorum: {grid: {columns: 3}}", []int{0, 4, 8}, []int{0, 1, 2, 3, 9}, 9, v1alpha1.FaultTolerance{Members: 2, Nodes: 2}},
	{"replicas: 9, neverLead: [8], quorum: {explicit: {read: [[0,1],[0,2],[1,2]], write: [[0,1,8],[0,2,8],[1,2,8]]}}",
		[]int{0, 1, 8}, []int{0, 1, 2}, 4, v1alpha1.FaultTolerance{}},
}

func TestEachRuleIsOneTransitionFromMajority(t *testing.T) {
	for _, test := range ruleSpecs {
		t.Run(test.spec, func(t *testing.T) {
			m := newModel(t, "replicas: 3")
			m.becomeReady()
			m.apply(test.spec)
			m.becomeReady()
			commits := func(ordinals []int) bool {
				return m.config.WriteQuorum(func(id membership.ID) bool { return slices.Contains(ordinals, m.placeOf(id).pod.Ordinal) })
			}
			status := m.cluster.Status
			if !commits(test.commits) || commits(test.fails) {
				t.Errorf("wrong write rule: %v", m.config.Rules.Write)
			}
			if status.Voters != test.voters || *status.FaultTolerance != test.tolerance || len(status.Transitions) != 1 {
				t.Errorf("got %d voters, tolerance %+v, transitions %+v", status.Voters, status.FaultTolerance, status.Transitions)
			}
			m.apply("replicas: 3")
			m.becomeReady()
			if status := m.cluster.Status; status.Voters != 3 || len(status.Transitions) != 2 {
				t.Errorf("back at majority: got %d voters, transitions %+v", status.Voters, status.Transitions)
			}
		})
	}
}

func TestRulesThatCannotBeHad(t *testing.T) {
	var stages []stage
	for _, test := range [][2]string{
		{"quorum: {explicit: {read: [[0,1],[2]], write: [[0,1]]}}", "spec.quorum is unsafe: read quorum [2] and write quorum [0, 1] share no member"},
		{"quorum: {explicit: {read: [[0]], write: [[0,8]]}}", "spec.quorum names ordinal 8, past replicas: change the rule, or raise replicas"},
		{`quorum: {weighted: {weights: {"3": 2}, write: 2}}`, "spec.quorum weighs ordinal 3, which does not vote: change the rule, or raise replicas and voters"},
		{"quorum: {grid: {columns: 4}}", "spec.quorum leaves no voter: raise replicas"},
		{"quorum: {hierarchical: {topologyKeys: [rack]}}", "the Kubernetes node of demo-0 has no label rack, which quorum.hierarchical needs: label it"},
		{"neverLead: [0], quorum: {explicit: {read: [[0]], write: [[0]]}}", "spec.neverLead names every voter: leave one out"},
	} {
		stages = append(stages, stage{spec: test[0], want: "Stalled, InvalidQuorum: " + test[1]})
	}
	play(t, []scenario{{name: "keep the present one", spec: "replicas: 3", stages: stages}})
}

func TestChoiceOfVoters(t *testing.T) {
	play(t, []scenario{
		{name: "a learner in a third zone", spec: "replicas: 3", before: zones("aabc"), stages: []stage{{spec: "replicas: 4", want: `
			resizing StatefulSet demo from 3 to 4 pods
			adding learners: demo-3
			Joint transition from 3 to 3 voters; promoting demo-3; demoting demo-1
			Ready`}}},
		{name: "no step on the way that a zone can stop", spec: "replicas: 3", before: zones("abcaabc"), stages: []stage{
			{spec: "replicas: 7", do: pending(5, 6), wait: time.Minute, want: `
				resizing StatefulSet demo from 3 to 7 pods
				adding learners: demo-3, demo-4
				WaitingForPods: waiting for demo-5: no node fits`}}},
		{name: "one voter may lead", spec: "replicas: 4", stages: []stage{{spec: "replicas: 4, neverLead: [0, 1, 2]", wait: time.Hour, want: `
			Joint transition from 3 to 3 voters; promoting demo-3; demoting demo-2
			Ready`}}},
	})
}

func TestWarnsOnceOfAZoneThatHoldsAQuorum(t *testing.T) {
	for layout, want := range map[string]string{"abc": "", "aab": "losing zone a would stop the cluster: it holds the voters demo-0, demo-1"} {
		m := newModel(t, "replicas: 3")
		zones(layout)(m)
		m.run(time.Hour)
		var got []string
		for _, event := range m.events {
			if event.Warning && event.Reason == plan.SinglePointOfFailure {
				got = append(got, event.Message)
			}
		}
		if strings.Join(got, "\n") != want {
			t.Errorf("%s: got %q, want %q", layout, got, want)
		}
	}
}
