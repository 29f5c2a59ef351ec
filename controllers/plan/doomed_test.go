package plan_test

import (
	"testing"
	"time"

	"quorate.dev/quorate/controllers/plan"
)

func deletingClaims(ordinals ...int) func(*model) {
	return func(m *model) {
		for _, i := range ordinals {
			m.places[i].claim.Terminating = true
		}
	}
}

func TestTheDataIsNeverLeftToClaimsThatAreBeingDeleted(t *testing.T) {
	const needed = "Stalled, NoHealthyQuorum: cannot give up the volume of demo-0: too few healthy voters would be left"
	const moved = `
		Joint transition from 1 to 3 voters; promoting demo-1, demo-2
		moving leadership from demo-0 to demo-1, because its claim is being deleted
		deleting pod demo-0, to let go of its deleted claim
		adding learners: demo-0
		Joint transition from 3 to 3 voters; replacing demo-0
		Ready`
	play(t, []scenario{
		{name: "before a shrink", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 1", do: all(crashing(2), deletingClaims(0)), wait: time.Minute, want: needed + ", with demo-2 unhealthy"}}},
		{name: "just after the voters changed", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 1", do: all(until(plan.ChangingVoters), deletingClaims(0)), wait: time.Hour, want: needed},
			{spec: "replicas: 3", want: moved}}},
		{name: "after the pods stopped", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 1", do: all(until(plan.Resizing), deletingClaims(0)), wait: time.Hour, want: "removing learners: demo-1, demo-2\n" + needed},
			{spec: "replicas: 3", want: `
				resizing StatefulSet demo from 1 to 3 pods
				deleting claim data-demo-1, because its member was removed, and a removed id never returns
				deleting pod demo-1, to let go of its deleted claim
				adding learners: demo-1
				deleting claim data-demo-2, because its member was removed, and a removed id never returns
				deleting pod demo-2, to let go of its deleted claim
				adding learners: demo-2` + moved}}},
		{name: "scaling to zero, even with the status lost", spec: "replicas: 1", stages: []stage{
			{spec: "replicas: 0", do: all(deletingClaims(0), loseStatus), wait: time.Hour,
				want: "Stalled, NoHealthyQuorum: cannot stop: claim data-demo-0 is being deleted, and its data would go with its pod"}}},
		{name: "scaling to zero with a quorum that lasts", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 0", do: deletingClaims(0), want: "resizing StatefulSet demo from 3 to 0 pods\nReady"}}},
		{name: "a recovery from such a claim", spec: "replicas: 2", stages: []stage{
			{do: all(crashing(1), deletingClaims(0), ask("a", recovery, 1)), wait: time.Hour, want: `
				request a (Recover): taken up
				letting pods that start serve only cluster ID
				letting demo-0 serve only cluster ID
				request a (Recover): going on from the log of demo-0
				making demo-0 the only voter of cluster ID
				request a (Recover): recovered from demo-0; acknowledged writes that only the lost members held are gone
				` + needed}}},
	})
}

func TestARecoveryFromSuchAClaimGivesUpOneOfTwoSilentOnes(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, hostsDown(1, 2), deletingClaims(0), ask("a", recovery, 1, 2))(m)
	kept := m.places[2].claim.UID
	m.run(time.Hour)
	if m.places[1].claim.Bound || m.places[2].claim.UID != kept {
		t.Fatalf("got %+v and %+v", m.places[1].claim, m.places[2].claim)
	}
	hostsReturn(m)
	m.becomeReady()
}

func TestARecoveryFromSuchAClaimKeepsASurvivorThatRestarts(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, hostsDown(2), crashing(1), deletingClaims(0), ask("a", recovery, 1, 2))(m)
	kept := m.places[1].claim.UID
	if m.run(time.Hour); m.places[1].claim.UID != kept || m.places[2].claim.Bound {
		t.Fatalf("got %+v and %+v", m.places[1].claim, m.places[2].claim)
	}
}
