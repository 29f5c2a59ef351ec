package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// untilChosen reconciles until the choice is in the status, and nothing has been done about it.
func untilChosen(m *model) {
	for range 20 {
		if m.pass(); m.cluster.Status.Request != nil && m.cluster.Status.Request.Chosen != nil {
			return
		}
	}
	m.t.Fatalf("nobody was chosen")
}

func TestForcedRecovery(t *testing.T) {
	play(t, []scenario{
		{name: "F9 two of three volumes are lost", spec: "replicas: 3", stages: []stage{
			{do: losing(0, 1), wait: time.Hour,
				want: "Stalled, VolumesLost: too few volumes of cluster ID are left to form a quorum, without those of demo-0, demo-1: bring them back, or run kubectl raft recover"},
			{do: ask("a", recovery, 0, 1), want: `
				request a (Recover): taken up
				letting pods that start serve only cluster ID
				letting demo-2 serve only cluster ID
				request a (Recover): going on from the log of demo-2
				making demo-2 the only voter of cluster ID
				request a (Recover): recovered from demo-2; acknowledged writes that only the lost members held are gone
				adding learners: demo-0, demo-1
				Joint transition from 1 to 3 voters; promoting demo-0, demo-1
				Ready`}}},
		{name: "F9 two hosts are cut off", spec: "replicas: 3", stages: []stage{
			{do: all(hostsDown(0, 2), ask("a", recovery, 0, 2)), want: `
				request a (Recover): taken up
				letting pods that start serve only cluster ID
				letting demo-1 serve only cluster ID
				deleting pod demo-0, which is lost
				deleting pod demo-2, which is lost
				request a (Recover): going on from the log of demo-1
				making demo-1 the only voter of cluster ID
				request a (Recover): recovered from demo-1; acknowledged writes that only the lost members held are gone
				deleting claim data-demo-0, because it holds the cluster as it was before the recovery or restore
				deleting pod demo-0, to let go of its deleted claim
				deleting claim data-demo-2, because it holds the cluster as it was before the recovery or restore
				deleting pod demo-2, to let go of its deleted claim
				WaitingForPods: waiting for demo-0: no node fits`}}},
		{name: "refused while there is a quorum", spec: "replicas: 3", stages: []stage{{do: all(crashing(1), ask("a", recovery, 1, 2)), want: `
			request a (Recover): both a read and a write quorum answer, so the cluster needs no recovery
			WaitingForPods: waiting for demo-1: CrashLoopBackOff`}}},
		{name: "every silent member must be named", spec: "replicas: 3", stages: []stage{{do: all(crashing(1, 2), ask("a", recovery, 1)), want: `
			request a (Recover): demo-2 may hold data but does not answer: bring it back, or name it as lost
			WaitingForLeader: waiting for a leader; demo-1: CrashLoopBackOff; demo-2: CrashLoopBackOff`}}},
		{name: "F8 no survivor", spec: "replicas: 3", stages: []stage{{do: all(losing(0, 1, 2), ask("a", recovery, 0, 1, 2)), want: `
			request a (Recover): no survivor holds any data: restore a backup instead
			Stalled, VolumesLost: too few volumes of cluster ID are left to form a quorum: run kubectl raft restore with a backup, or delete the RaftCluster and its claims to start empty`}}},
		{name: "a survivor falls silent, and the request is withdrawn", spec: "replicas: 5", stages: []stage{
			{do: all(crashing(0, 1, 2), ask("a", recovery, 0, 1, 2), passes(3), crashing(0, 1, 2, 4)),
				want: "Stalled, SurvivorSilent: the recovery waits for demo-4, which may hold the newest data: bring it back, or recover again and name it as lost"},
			{do: all(withdraw, crashing()), want: `
				request a (Recover): it was withdrawn; no data was changed
				letting pods that start serve only cluster ID
				letting demo-3, demo-4 serve only cluster ID
				Ready`}}},
		{name: "the chosen member is lost, and only a new id lets another go on", spec: "replicas: 5", stages: []stage{
			{do: all(losing(0, 1, 2), func(m *model) { m.places[4].ahead = 1 }, ask("a", recovery, 0, 1, 2), untilChosen, hostsDown(4)), wait: time.Hour,
				want: "Stalled, SuccessorLost: demo-4 was chosen to go on, and its disk is gone or out of reach: bring it back, or recover or restore again"},
			{do: all(ask("b", recovery, 4), until(plan.RequestSucceeded), func(m *model) {
				if r := m.cluster.Status.Request; r.Chosen.Name != "demo-3" || len(m.cluster.Status.Predecessors) != 2 {
					m.t.Fatalf("got %+v", m.cluster.Status)
				}
				m.places[4].downSince = time.Time{}
				m.becomeReady()
			}), want: "Ready"}}},
	})
}

func TestRestore(t *testing.T) {
	restartPod := func(m *model) { m.places[1].pod = nil }
	play(t, []scenario{
		{name: "AwaitRestore", stages: []stage{
			{spec: "replicas: 3, bootstrap: AwaitRestore", wait: time.Hour, want: `
				creating StatefulSet demo with 3 pods
				Stalled, AwaitingRestore: spec.bootstrap is AwaitRestore: run kubectl raft restore, or remove that to start empty`},
			{do: ask("a", restore, 1), want: `
				request a (Restore): taken up
				letting pods that start serve only cluster ID
				request a (Restore): going on from the backup on demo-1
				making demo-1 the only voter of cluster ID
				request a (Restore): the backup was restored on demo-1
				adding learners: demo-0, demo-2
				Joint transition from 1 to 3 voters; promoting demo-0, demo-2
				Ready`},
			{do: loseStatus, want: "adopting cluster ID from the claims that were kept\nReady"}}},
		{name: "a pod that started during a restore joins after that is given up", stages: []stage{
			{spec: "replicas: 2, voters: 1, bootstrap: AwaitRestore", do: all(passes(3), ask("a", restore, 0), passes(2), restartPod, (*model).settle, withdraw), want: `
				request a (Restore): it was withdrawn; no data was changed
				letting pods that start join any cluster
				Stalled, AwaitingRestore: spec.bootstrap is AwaitRestore: run kubectl raft restore, or remove that to start empty`},
			{spec: "replicas: 2, voters: 1", do: (*model).becomeReady, want: "Ready"}}},
		{name: "over data", spec: "replicas: 2", stages: []stage{{do: ask("a", restore, 1), want: `
			request a (Restore): taken up
			letting pods that start serve only cluster ID
			letting demo-0, demo-1 serve only cluster ID
			request a (Restore): going on from the backup on demo-1
			making demo-1 the only voter of cluster ID
			request a (Restore): the backup was restored on demo-1
			deleting claim data-demo-0, because it holds the cluster as it was before the recovery or restore
			deleting pod demo-0, to let go of its deleted claim
			adding learners: demo-0
			Direct transition from 1 to 2 voters; promoting demo-0
			Ready`}}},
		{name: "nothing is staged", spec: "replicas: 3", stages: []stage{{do: all(ask("a", restore, 1), restartPod), want: `
			request a (Restore): no backup is staged on demo-1, which may have restarted
			Ready`}}},
		{name: "the backup is lost after the choice", spec: "replicas: 3", stages: []stage{{do: all(ask("a", restore, 1), untilChosen, passes(1), restartPod), want: `
			request a (Restore): the backup staged on demo-1 was lost, as by a restart; no data was changed
			letting pods that start serve only cluster ID
			letting demo-0, demo-1, demo-2 serve only cluster ID
			Ready`},
			{do: all(loseStatus, withdraw), want: "adopting cluster ID from the claims that were kept\nReady"}}},
		{name: "a backup that does not load leaves the old cluster to recover", spec: "replicas: 3", stages: []stage{
			{do: all(ask("a", restore, 1), loading(1), until(plan.Refounding)), wait: time.Minute,
				want: "WaitingForLeader: waiting for demo-1 to load its data and lead cluster ID"},
			{do: all(loading(), crashing(1)),
				want: "Stalled, SuccessorLost: demo-1 was chosen to go on, and does not run (CrashLoopBackOff): mend that, or recover or restore again"},
			{do: all(ask("b", recovery, 1), until(plan.RequestSucceeded), until(plan.Replacing), until(plan.Replacing), crashing(), (*model).becomeReady, func(m *model) {
				if r := m.cluster.Status.Request; r.ID != "b" || r.Chosen.Name == "demo-1" {
					m.t.Fatalf("got %+v", r)
				}
			}), want: "Ready"}}},
		{name: "a crash in the middle", spec: "replicas: 3", stages: []stage{
			{do: all(ask("a", restore, 1), untilChosen, passes(1), restartPod, func(m *model) {
				m.places[1].disk.Cluster, m.places[1].disk.State = m.fence, membership.Fenced
			}), want: "Stalled, SuccessorLost: demo-1 stopped in the middle of the restore: run kubectl raft restore again"},
			{do: all(ask("b", restore, 1), (*model).becomeReady), want: "Ready"}}},
	})
}

// Whatever is lost after any step, one member at most begins a successor, and the cluster ends whole.
func TestASuccessionSurvivesAMishapAtEveryStep(t *testing.T) {
	restartPods := func(m *model) {
		for i := range m.places {
			m.places[i].pod = nil
		}
	}
	mishaps := map[string]func(*model){
		"nothing": func(*model) {}, "status": loseStatus, "pods": restartPods, "request": withdraw,
		"RaftCluster": func(m *model) {
			all(loseStatus, restartPods)(m)
			m.fence, m.set = 0, plan.StatefulSet{}
		},
	}
	for _, start := range []struct {
		name, spec string
		before     func(*model)
		request    func(id string) func(*model)
		chosen     int
	}{
		{"recover a learner past replicas", "replicas: 6", func(m *model) {
			m.becomeReady()
			losing(0, 1, 2)(m)
			m.places[5].ahead = 1
			m.apply("replicas: 3")
		}, func(id string) func(*model) { return ask(id, recovery, 0, 1, 2) }, 5},
		{"restore over data", "replicas: 3", (*model).becomeReady, func(id string) func(*model) { return ask(id, restore, 2) }, 2},
		{"restore onto new volumes", "replicas: 3", func(m *model) {
			all((*model).becomeReady, losing(0, 1, 2))(m)
			// With the status gone too, only this tells it from a new cluster.
			m.apply("bootstrap: AwaitRestore")
		}, func(id string) func(*model) { return ask(id, restore, 2) }, 2},
		{"restore a new cluster", "bootstrap: AwaitRestore", passes(3), func(id string) func(*model) { return ask(id, restore, 2) }, 2},
	} {
		for name, mishap := range mishaps {
			for step := range 20 {
				t.Run(fmt.Sprintf("%s/%s/%d", start.name, name, step), func(t *testing.T) {
					m := newModel(t, start.spec)
					start.before(m)
					chosen := m.places[start.chosen].disk.ID
					all(start.request("a"), passes(step), mishap)(m)
					if m.run(time.Minute); len(m.successors) == 0 {
						if r := m.cluster.Status.Request; r != nil && r.Phase == v1alpha1.RequestRunning {
							t.Fatalf("the request hangs: %+v", m.cluster.Status)
						}
						start.request("b")(m)
					}
					transcript := m.run(time.Minute)
					if status := m.cluster.Status; !slices.Contains(transcript, "Ready") || status.Voters != 3 || status.ClusterID != m.founded.String() ||
						len(m.successors) != 1 || m.successors[m.founded] != chosen {
						t.Errorf("ended with the successors %v, and %q", m.successors, transcript)
					}
				})
			}
		}
	}
}

// kubectl raft lets a new succession take over only from one that is Stalled.
func TestASuccessionStallsOnAPodThatNeverGetsToStart(t *testing.T) {
	for name, spoil := range map[string]func(*plan.Observation, time.Time){
		"it is refused": func(seen *plan.Observation, since time.Time) {
			seen.Pods, seen.Missing = seen.Pods[:2], map[int]plan.Absence{2: {Since: since, Problem: "exceeded quota"}}
		},
		"its volume does not mount": func(seen *plan.Observation, since time.Time) {
			seen.Pods[2] = plan.Pod{Ordinal: 2, UID: "new", Created: since}
		},
	} {
		m := newModel(t, "replicas: 3")
		all((*model).becomeReady, losing(0, 1), ask("a", recovery, 0, 1), untilChosen)(m)
		seen := m.observe(true)
		spoil(seen, m.now)
		if next := plan.Next(m.cluster, seen, m.now.Add(5*time.Minute)); !next.Stalled || next.Reason != plan.SuccessorLost {
			t.Errorf("%s: got %+v", name, next)
		}
	}
}

func TestAReappliedClusterWaitsForItsRestoredVolume(t *testing.T) {
	m := newModel(t, "replicas: 4")
	all((*model).becomeReady, losing(0, 1, 2, 3), func(m *model) { m.places[0].claim.Provisioned = true })(m)
	all(ask("a", restore, 0), until(plan.RequestSucceeded), loseStatus, withdraw, hostsDown(0))(m)
	restored, claim := m.founded, m.places[0].claim.UID
	if got := m.run(time.Hour); !strings.HasPrefix(got[len(got)-1], "Stalled, SuccessorLost") || m.places[0].claim.UID != claim {
		t.Fatalf("got %q", got)
	}
	m.places[0].downSince = time.Time{}
	if m.becomeReady(); m.cluster.Status.ClusterID != restored.String() {
		t.Errorf("it is cluster %s, not %s", m.cluster.Status.ClusterID, restored)
	}
}

func TestTheOnlyCopyIsRecoveredAfterATakeoverIsCancelled(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, losing(0, 1), ask("a", recovery, 0, 1), until(plan.Refounding), crashing(2))(m)
	survivor := m.places[2].disk.ID
	m.run(time.Minute)
	all(ask("b", restore, 0), passes(1), func(m *model) { m.places[0].pod = nil }, until(plan.RequestRefused), crashing())(m)
	if got := m.run(time.Hour); !strings.Contains(got[len(got)-1], "demo-2 still holds the data of an earlier id, so run kubectl raft recover") {
		t.Fatalf("got %q", got)
	}
	all(ask("c", recovery, 0, 1), (*model).becomeReady)(m)
	if r := m.cluster.Status.Request; m.successors[m.founded] != survivor || r.Phase != v1alpha1.RequestSucceeded || !*r.WritesMayBeLost {
		t.Errorf("got %+v", r)
	}
}

func TestASuccessorThatNeverGetsReadyGivesWay(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, losing(0, 1), ask("a", recovery, 0, 1), loading(2), until(plan.Refounding))(m)
	m.expectStall(time.Hour, "")
	m.places[2].disk.Problem = "the disk is full"
	m.expectStall(0, "SuccessorLost: demo-2 was chosen to go on, and cannot (the disk is full)")
	m.places[2].disk.Problem = ""
	all(ask("b", restore, 0), until(plan.RequestSucceeded), loading(), (*model).becomeReady)(m)
	if r := m.cluster.Status.Request; r.ID != "b" || r.Chosen.Name != "demo-0" {
		t.Errorf("got %+v", r)
	}
}

func TestNothingIsRestoredOntoAClaimThatIsBeingDeleted(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.places[1].claim.Terminating = true
	all(ask("a", restore, 1), passes(1))(m)
	if r := m.cluster.Status.Request; r.Phase != v1alpha1.RequestRefused {
		t.Errorf("got %+v", r)
	}
}

// In each case demo-2 has just become the only member of a successor, and the others still hold its predecessor.
func TestANewSuccessorIsNotForgotten(t *testing.T) {
	for name, mishap := range map[string]func(*model){
		"its choice is taken off, and the status lost": all(ask("b", restore, 0), untilChosen, passes(1), loseStatus, withdraw),
		"it falls silent in a recovery":                all(crashing(2), ask("b", recovery, 1), passes(10), crashing()),
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, "replicas: 3")
			all((*model).becomeReady, ask("a", restore, 2), until(plan.RequestSucceeded))(m)
			successor := m.cluster.Status.ClusterID
			if all(mishap, (*model).becomeReady)(m); m.cluster.Status.ClusterID != successor {
				t.Errorf("it is cluster %s, not %s", m.cluster.Status.ClusterID, successor)
			}
		})
	}
}

func TestARecoveryDoesNotGoBackToWhatOnlyTheLostHold(t *testing.T) {
	m := newModel(t, "replicas: 3")
	all((*model).becomeReady, ask("a", restore, 2), until(plan.RequestSucceeded), ask("b", recovery, 0, 1), losing(2), passes(1))(m)
	if r := m.cluster.Status.Request; r.ID != "b" || r.Phase != v1alpha1.RequestRefused {
		t.Errorf("got %+v", r)
	}
}
