package plan_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// refusing has every action of one type fail.
func refusing[A plan.Action](cause string) func(*model) {
	return func(m *model) {
		m.refuses = func(action plan.Action) error {
			if _, is := action.(A); is {
				return errors.New(cause)
			}
			return nil
		}
	}
}

// expectStall lets time pass, and then checks how the Stalled condition begins. "" is no stall.
func (m *model) expectStall(span time.Duration, want string) {
	m.t.Helper()
	for end := m.now.Add(span); !m.now.After(end); m.now = m.now.Add(time.Second) {
		m.pass()
	}
	got := ""
	if c := meta.FindStatusCondition(m.cluster.Status.Conditions, v1alpha1.Stalled); c.Status == "True" {
		got = c.Reason + ": " + c.Message
	}
	if !strings.HasPrefix(got, want) || want == "" && got != "" {
		m.t.Fatalf("the stall is %q, want %q", got, want)
	}
}

func TestWhatGetsNowhereStallsUntilItIsMended(t *testing.T) {
	allow := func(m *model) { m.refuses = nil }
	capacity := func(bytes int64) func(*model) {
		return func(m *model) { m.places[1].claim.Capacity = bytes }
	}
	for want, test := range map[string]struct{ spoil, mend func(*model) }{
		"StepFails: this step keeps failing: restarting demo-0, which is outdated: two budgets": {
			all(leads(2), (*model).outdate, refusing[plan.DeletePod]("two budgets")), allow},
		"StepFails: this step keeps failing: deleting claim data-demo-1": {
			all(corrupt(1), refusing[plan.DeleteClaim]("denied by a webhook")), allow},
		"PodStuck: demo-2: its member is well, but its pod is not ready": {
			unready(2), func(m *model) { m.places[2].unready = "" }},
		"PodStuck: demo-1: it answers the operator, but the leader does not hear it": {
			func(m *model) { m.places[1].unheard = true }, func(m *model) { m.places[1].unheard = false }},
		"CannotExpand: the volume of claim data-demo-1 has not grown to 1Gi": {capacity(1 << 20), capacity(1 << 30)},
	} {
		t.Run(want, func(t *testing.T) {
			m := newModel(t, "replicas: 3")
			m.becomeReady()
			test.spoil(m)
			m.expectStall(4*time.Minute, "")
			m.expectStall(2*time.Minute, want)
			test.mend(m)
			m.becomeReady()
			m.expectStall(0, "")
		})
	}
}

func TestAStallOutlastsOtherWaitsButNotItsPod(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	all(leads(0), unready(2))(m)
	m.expectStall(6*time.Minute, "PodStuck: demo-2")
	lagging(1)(m)
	m.expectStall(time.Minute, "PodStuck: demo-2")

	lagging()(m)
	m.places[2].pod = nil
	m.settle()
	unready(2)(m)
	m.expectStall(time.Second, "")
}

func TestAFailingStepQuotesItsLatestErrorAndHoldsUpNoLabel(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	all(leads(2), (*model).outdate, refusing[plan.DeletePod]("first"))(m)
	m.apply("replicas: 4")
	m.expectStall(6*time.Minute, "StepFails")
	refusing[plan.DeletePod]("second")(m)
	m.expectStall(2*time.Minute, "StepFails: this step keeps failing: restarting demo-0, which is outdated: second")
	if role := m.places[3].pod.Labels.Role; role != "learner" {
		t.Errorf("the new pod has the role %q", role)
	}
}

func TestARefusedEvictionHoldsUpNoGrowth(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, leads(0), ask("a", v1alpha1.RequestReplace, 1), refusing[plan.DeletePod]("two budgets"))(m)
	m.expectStall(10*time.Second, "")
	m.apply("replicas: 5")
	m.expectStall(6*time.Minute, "StepFails: this step keeps failing: deleting pod demo-1")
	if status := m.cluster.Status; status.Voters != 5 {
		t.Errorf("it has %d voters and %d learners", status.Voters, status.Learners)
	}
}

func TestAClaimThatCannotBeDeletedHoldsUpNoOtherStep(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, refusing[plan.DeleteClaim]("denied by a policy"))(m)
	m.apply("replicas: 1")
	until(plan.Resizing)(m)
	// One learner is removed before the other, whose pod stops later.
	m.config.Members = slices.DeleteFunc(m.config.Members, func(member membership.Member) bool { return member.Name == "demo-2" })
	m.expectStall(6*time.Minute, "StepFails: this step keeps failing: deleting claim")
	if learners := m.cluster.Status.Learners; learners != 0 {
		t.Errorf("it has %d learners", learners)
	}
}

func TestARefusalHoldsUpOnlyItsOwnKind(t *testing.T) {
	evictions, claims := true, true
	m := newModel(t, "replicas: 5")
	m.becomeReady()
	m.refuses = func(action plan.Action) error {
		deletion, _ := action.(plan.DeletePod)
		if _, claim := action.(plan.DeleteClaim); claim && claims || deletion.Evict && evictions {
			return errors.New("denied")
		}
		return nil
	}
	outdated := func() bool { return slices.ContainsFunc(m.places[:3], func(p place) bool { return p.pod.Outdated }) }
	m.apply("replicas: 3")
	m.expectStall(time.Minute, "")
	m.outdate()
	m.apply("replicas: 3, storage: {size: 2Gi}")
	m.expectStall(7*time.Minute, "StepFails")
	if got := m.places[0].claim.Capacity; got != 2<<30 {
		t.Errorf("with both refused, the volume has %d bytes", got)
	}
	evictions = false
	if m.expectStall(time.Minute, ""); outdated() {
		t.Error("the claims hold up the rollout")
	}
	evictions, claims = true, false
	m.outdate()
	if m.expectStall(time.Minute, ""); m.places[3].claim != nil || !outdated() {
		t.Error("the rollout holds up the claims")
	}
}

func TestAShrinkWaitsForARefusedEviction(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, leads(1), ask("a", v1alpha1.RequestReplace, 0), refusing[plan.DeletePod]("two budgets"))(m)
	m.expectStall(10*time.Second, "")
	m.apply("replicas: 1")
	m.expectStall(6*time.Minute, "StepFails: this step keeps failing: deleting pod demo-0")
	m.refuses = nil
	if m.becomeReady(); m.cluster.Status.Voters != 1 {
		t.Errorf("it has %d voters", m.cluster.Status.Voters)
	}
}

func TestStepsThatFailByTurnsStall(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, leads(0), ask("a", v1alpha1.RequestReplace, 1), until(plan.Replacing))(m)
	m.refuses = func(action plan.Action) error {
		switch action.(type) {
		case plan.DeletePod, plan.Resize:
			return errors.New("denied by a webhook")
		}
		return nil
	}
	m.apply("replicas: 5")
	m.expectStall(4*time.Minute, "")
	m.expectStall(90*time.Second, "StepFails")
	before := m.cluster.Status.DeepCopy()
	if m.pass(); !reflect.DeepEqual(before, &m.cluster.Status) {
		t.Errorf("the status changes with each try: %+v", m.cluster.Status.Conditions)
	}
}

func TestALongCatchUpIsNoStall(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	lagging(3)(m)
	m.apply("replicas: 4")
	m.expectStall(time.Hour, "")
}

func TestFailuresFarApartAreNoStreak(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	all((*model).outdate, refusing[plan.DeletePod]("not now"))(m)
	for range 3 {
		m.expectStall(10*time.Second, "")
		m.now = m.now.Add(10 * time.Minute)
	}
}

func TestATransferThatKeepsFailingIsGivenUp(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	all(leads(0), ask("a", transfer, 2), refusing[plan.Transfer]("it lost"))(m)
	m.expectStall(5*time.Second, "")
	if phase := m.cluster.Status.Request.Phase; phase != v1alpha1.RequestRunning {
		t.Fatalf("after 5 s it is %s", phase)
	}
	leads(1)(m)
	m.expectStall(6*time.Second, "")
	if r := m.cluster.Status.Request; r.Phase != v1alpha1.RequestRefused || r.Message != "demo-2 did not take over: it lost" {
		t.Fatalf("got %+v", r)
	}
}
