package plan_test

import (
	"testing"
	"time"

	"quorate.dev/quorate/controllers/plan"
)

func TestDeletedClaimsCostOneVoterAtATime(t *testing.T) {
	m := newModel(t, "replicas: 5")
	m.becomeReady()
	deletingClaims(0, 1, 2, 3, 4)(m)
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

func TestNotReadyWhileATemplateIsHeldBack(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.apply("paused: true, image: newer")
	m.set.Outdated = true
	if next := m.pass(); !next.Stalled || next.Reason != plan.Paused {
		t.Errorf("got %+v, want Stalled, Paused", next)
	}
}

func TestAStoppedClusterReportsAnInvalidSpec(t *testing.T) {
	m := newModel(t, "replicas: 0")
	seen := m.observe(true)
	seen.Invalid = "spec.podTemplate is wrong"
	if next := plan.Next(m.cluster, seen, m.now); !next.Stalled || next.Reason != plan.InvalidSpec {
		t.Errorf("got %+v, want Stalled, InvalidSpec", next)
	}
}

func TestAPodThatNeverGetsToStartStalls(t *testing.T) {
	for want, spoil := range map[string]func(*plan.Observation, time.Time){
		"demo-3: its pod cannot be created: exceeded quota": func(seen *plan.Observation, since time.Time) {
			seen.Pods, seen.Missing = seen.Pods[:3], map[int]plan.Absence{3: {Since: since, Problem: "exceeded quota"}}
		},
		// Its volume does not attach, which the pod's status does not say.
		"demo-3: its pod is starting": func(seen *plan.Observation, since time.Time) {
			seen.Pods[3] = plan.Pod{Ordinal: 3, UID: "new", Created: since}
		},
	} {
		m := newModel(t, "replicas: 3")
		m.becomeReady()
		m.apply("replicas: 4")
		until(plan.Resizing)(m)
		m.settle()
		seen := m.observe(true)
		spoil(seen, m.now)
		if next := plan.Next(m.cluster, seen, m.now.Add(time.Minute)); next.Stalled || next.Message != "waiting for "+want {
			t.Errorf("after a minute: got %+v", next)
		}
		if next := plan.Next(m.cluster, seen, m.now.Add(5*time.Minute)); next.Reason != plan.PodStuck || next.Message != want {
			t.Errorf("after five: got %+v", next)
		}
	}
}

// Under load a follower is often an entry behind, and no report tells when it no longer is.
func TestAVolumeWaitsOnlyAMomentForTheOthersToHoldEverything(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.places[1].claim.Terminating = true
	seen := m.observe(true)
	for i := range seen.Leader.Progress {
		if progress := &seen.Leader.Progress[i]; progress.ID == m.places[2].disk.ID {
			progress.Match--
		}
	}
	if next := plan.Next(m.cluster, seen, m.now); next.Action != nil || next.Reason != plan.WaitingForPods || next.After >= time.Second {
		t.Errorf("got %+v, want a short wait", next)
	}
}

// The leader and the member that is to go commit between them, so the third never holds the very last entry.
func TestASlowFollowerHoldsUpNoReplacement(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.load, m.places[2].behind = 10, 200
	ask("a", replace, 1)(m)
	until(plan.RequestRunning)(m)
	committed := m.writes
	until(plan.Replacing)(m)
	if held := m.writes - min(m.places[2].behind, m.writes); held <= committed {
		t.Errorf("the claim went while demo-2 held %d of the %d writes from before", held, committed)
	}
	if transcript := m.run(time.Minute); transcript[len(transcript)-1] != "Ready" {
		t.Errorf("%q", transcript)
	}
}
