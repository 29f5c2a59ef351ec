package plan_test

import (
	"testing"

	"quorate.dev/quorate/controllers/plan"
)

func TestDeletedClaimsCostOneVoterAtATime(t *testing.T) {
	m := newModel(t, "replicas: 5")
	m.becomeReady()
	for i := range 5 {
		m.places[i].claim.Terminating = true
	}
	for m.pass().Action != nil {
		if tolerance := m.cluster.Status.FaultTolerance; tolerance.Members < 1 {
			t.Fatalf("it survives no further loss: %+v", m.cluster.Status.Members)
		}
	}
	m.becomeReady()
}

func TestAHealthyVoterLetsGoOfItsClaimByEviction(t *testing.T) {
	for _, healthy := range []bool{true, false} {
		m := newModel(t, "replicas: 3")
		m.becomeReady()
		m.places[1].claim.Terminating, m.places[1].crashing = true, !healthy
		if action, deletes := m.pass().Action.(plan.DeletePod); !deletes || action.Evict != healthy {
			t.Errorf("healthy: %t: got %+v", healthy, action)
		}
	}
}
