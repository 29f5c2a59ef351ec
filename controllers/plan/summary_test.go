package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// checkConditions holds every status of every test to the contract of kstatus.
func checkConditions(t tester, cluster *v1alpha1.RaftCluster) {
	status := cluster.Status
	if errs := validation.ValidateConditions(status.Conditions, nil); len(errs) > 0 || len(status.Conditions) != 4 {
		t.Fatalf("%+v: %v", status.Conditions, errs)
	}
	states := 0
	for _, condition := range status.Conditions {
		if condition.ObservedGeneration != cluster.Generation || status.ObservedGeneration != cluster.Generation {
			t.Fatalf("%+v does not speak of generation %d", condition, cluster.Generation)
		}
		if condition.Type != v1alpha1.Available && condition.Status == "True" {
			states++
		}
	}
	if states != 1 {
		t.Fatalf("want one of Ready, Reconciling and Stalled: %+v", status.Conditions)
	}
	replicas := *cluster.Spec.WithDefaults().Replicas
	if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.Ready) && replicas > 0 &&
		(!meta.IsStatusConditionTrue(status.Conditions, v1alpha1.Available) || status.Voters+status.Learners != replicas ||
			status.ReadyReplicas != replicas || slices.ContainsFunc(status.Members, func(m v1alpha1.Member) bool { return !m.Healthy })) {
		t.Fatalf("Ready with %d replicas, but %+v", replicas, status)
	}
}

func TestStatusSaysWhy(t *testing.T) {
	m := newModel(t, "replicas: 4")
	m.becomeReady()
	crashing(2)(m)
	m.run(time.Second)
	got := m.cluster.Status
	for i := range got.Members {
		got.Members[i].ID = ""
	}
	want := []v1alpha1.Member{
		{Name: "demo-0", Role: v1alpha1.Voter, Zone: "a", Healthy: true},
		{Name: "demo-1", Role: v1alpha1.Voter, Zone: "b", Healthy: true},
		{Name: "demo-2", Role: v1alpha1.Voter, Zone: "c", Reason: "CrashLoopBackOff"},
		{Name: "demo-3", Role: v1alpha1.Learner, Zone: "a", Healthy: true, Reason: "4 voters would survive no more failures than 3; spec.voters overrides that"},
	}
	if diff := cmp.Diff(want, got.Members); diff != "" || got.Leader != "demo-0" || *got.FaultTolerance != (v1alpha1.FaultTolerance{}) {
		t.Errorf("%+v\n%s", got, diff)
	}
}

func TestAvailable(t *testing.T) {
	for want, change := range map[string]func(*model){"True": crashing(1), "False": crashing(1, 2), "Unknown": func(m *model) { m.cutOff = true }} {
		m := newModel(t, "replicas: 3")
		m.becomeReady()
		change(m)
		m.pass()
		if got := meta.FindStatusCondition(m.cluster.Status.Conditions, v1alpha1.Available); string(got.Status) != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestTheBudgetTightensBeforeAShrink(t *testing.T) {
	m := newModel(t, "replicas: 5")
	m.becomeReady()
	got := []int{m.summary.MinAvailable}
	m.apply("replicas: 3")
	until(plan.ChangingVoters)(m)
	got = append(got, m.summary.MinAvailable)
	m.becomeReady()
	if got = append(got, m.summary.MinAvailable); !slices.Equal(got, []int{3, 4, 2}) {
		t.Errorf("minAvailable before, during and after: got %v, want [3 4 2]", got)
	}
}

func TestASilentMemberLeavesTheService(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	seen := m.observe(false)
	seen.Pods[0].Node.Progress[2] = membership.Progress{ID: m.places[2].disk.ID, SilentFor: 2 * time.Second}
	want := []plan.PodLabels{{Ordinal: 2, UID: seen.Pods[2].UID, Labels: plan.Labels{Role: "voter", OutOfService: true}}}
	if got := plan.Summarize(m.cluster, seen, plan.Next(m.cluster, seen, m.now), m.now).Labels; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAnAbortIsReportedAndTriedAgainLater(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.apply("replicas: 5")
	until(plan.AddingLearners)(m)
	m.settle()
	seen := m.observe(true)
	seen.Leader.Configuration.Transition = membership.Transition{Index: 9, Kind: membership.Joint, From: m.config.Rules.Voters(), Aborted: true}
	seen.Leader.Outcome = membership.Aborted

	next := plan.Next(m.cluster, seen, m.now)
	summary := plan.Summarize(m.cluster, seen, next, m.now)
	want := []plan.Event{{Warning: true, Reason: plan.TransitionAborted, Message: "Joint transition aborted; the voters are still demo-0, demo-1, demo-2"}}
	if next.Reason != plan.BackingOff || !slices.Equal(summary.Events, want) {
		t.Fatalf("got %+v and %+v", next, summary.Events)
	}
	m.cluster.Status = summary.Status
	if next := plan.Next(m.cluster, seen, m.now.Add(next.After)); next.Reason != plan.ChangingVoters {
		t.Errorf("got %+v, want another try", next)
	}
}

func TestALeaderThatHasJustWonHasLostNoQuorum(t *testing.T) {
	for silence, want := range map[time.Duration]bool{time.Millisecond: true, time.Second: false} {
		m := newModel(t, "replicas: 3")
		m.becomeReady()
		seen := m.observe(true)
		seen.Leader.Settled = false
		for i := range seen.Leader.Progress {
			if p := &seen.Leader.Progress[i]; p.ID != m.leader {
				*p = membership.Progress{ID: p.ID, SilentFor: silence}
			}
		}
		status := plan.Summarize(m.cluster, seen, plan.Next(m.cluster, seen, m.now), m.now).Status
		if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.Available) != want || (status.FaultTolerance != nil) != want {
			t.Errorf("after %v: %+v", silence, status)
		}
	}
}

func TestALowerMemoryLimitTakesAFreshLook(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.heap, m.memoryLimit = 1<<20, 256<<20
	for _, fresh := range []bool{false, true} {
		seen := m.observe(fresh)
		next := plan.Next(m.cluster, seen, m.now)
		if keeps := plan.Summarize(m.cluster, seen, next, m.now).KeepTemplate; keeps == fresh || (next.Action == plan.Refresh{}) == fresh {
			t.Errorf("fresh %t: the template is kept: %t, with %+v", fresh, keeps, next)
		}
	}
}
