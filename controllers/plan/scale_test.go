package plan_test

import (
	"testing"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

func reapplied(m *model) {
	m.cluster.Status, m.set = v1alpha1.RaftClusterStatus{}, plan.StatefulSet{}
}

func TestFounding(t *testing.T) {
	play(t, []scenario{
		{name: "an empty spec", stages: []stage{{want: `
			creating StatefulSet demo with 3 pods
			chose demo-0, demo-1, demo-2 to found cluster ID
			founding cluster ID
			Ready`}}},
		{name: "waits for every voter", stages: []stage{{do: pending(1), wait: time.Minute, want: `
			creating StatefulSet demo with 3 pods
			WaitingForPods: waiting for demo-1: no node fits`}}},
		{name: "goes on after the status is lost", stages: []stage{{do: all(until(plan.StampingClaims), reapplied), want: `
			adopting cluster ID from the claims that were kept
			creating StatefulSet demo with 3 pods
			founding cluster ID
			Ready`}}},
		{name: "F7 adoption with fewer replicas", spec: "replicas: 5", stages: []stage{{spec: "replicas: 1", do: reapplied, want: `
			adopting cluster ID from the claims that were kept
			creating StatefulSet demo with 5 pods
			Joint transition from 5 to 1 voters; demoting demo-1, demo-2, demo-3, demo-4
			resizing StatefulSet demo from 5 to 1 pods
			removing learners: demo-1, demo-2, demo-3, demo-4
			deleting claim data-demo-1, because it holds no member
			deleting claim data-demo-2, because it holds no member
			deleting claim data-demo-3, because it holds no member
			deleting claim data-demo-4, because it holds no member
			Ready`}}},
		{name: "claims of two clusters", spec: "replicas: 3", stages: []stage{{
			do:   all(reapplied, func(m *model) { m.places[2].claim.Stamp.Cluster++ }),
			want: "Stalled, ForeignData: claims data-demo-0 and data-demo-2 hold different clusters: delete those that are not wanted"}}},
		{name: "F8 every volume lost", spec: "replicas: 3", stages: []stage{{do: func(m *model) { m.lose(0, 1, 2) }, wait: time.Hour,
			want: "Stalled, VolumesLost: too few volumes of cluster ID are left to form a quorum: run kubectl raft restore with a backup, or delete the RaftCluster and its claims to start empty"}}},
		{name: "status and stamps lost", spec: "replicas: 3", stages: []stage{{spec: "replicas: 1", do: func(m *model) {
			m.cluster.Status = v1alpha1.RaftClusterStatus{}
			for i := range 3 {
				m.places[i].claim.Stamp = plan.Stamp{}
			}
		}, want: "Stalled, ForeignData: demo-0: its disk holds cluster ID; claim data-demo-0 is left as it is. If that is this cluster's data, adopt it: kubectl annotate pvc data-demo-0 quorate.dev/cluster-id=ID"}}},
		{name: "F15 a foreign StatefulSet", stages: []stage{{do: func(m *model) { m.foreign = []string{"StatefulSet demo"} },
			want: "Stalled, ForeignObject: this cluster needs the name of StatefulSet demo, which it does not own: remove that, or give the RaftCluster another name"}}},
		{name: "F15 a foreign claim", stages: []stage{{do: func(m *model) { m.places[1].claim = &plan.Claim{Ordinal: 1, Foreign: true} },
			want: "Stalled, ForeignObject: this cluster needs the name of claim data-demo-1, which it does not own: remove that, or give the RaftCluster another name"}}},
		{name: "unknown files outlive a shrink", spec: "replicas: 4", stages: []stage{
			{do: func(m *model) {
				m.places[3].disk = membership.Status{State: membership.Unusable, Problem: "unknown files"}
			}, wait: time.Hour,
				want: "Stalled, ForeignData: demo-3: its disk is Unusable: unknown files; claim data-demo-3 is left as it is"},
			{spec: "replicas: 3", want: `
				resizing StatefulSet demo from 4 to 3 pods
				removing learners: demo-3
				Ready`}}},
	})
}

func TestScaling(t *testing.T) {
	play(t, []scenario{
		{name: "3 to 5 and back, with the leader leaving", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 5", want: `
				resizing StatefulSet demo from 3 to 5 pods
				adding learners: demo-3, demo-4
				Joint transition from 3 to 5 voters; promoting demo-3, demo-4
				Ready`},
			{spec: "replicas: 3", do: leads(4), want: `
				moving leadership from demo-4 to demo-0, because it is to stop voting
				Joint transition from 5 to 3 voters; demoting demo-3, demo-4
				resizing StatefulSet demo from 5 to 3 pods
				removing learners: demo-3, demo-4
				deleting claim data-demo-3, because it holds no member
				deleting claim data-demo-4, because it holds no member
				Ready`}}},
		{name: "3 to 4 to 6 voters, one pod a little later", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 4", want: `
				resizing StatefulSet demo from 3 to 4 pods
				adding learners: demo-3
				Ready`},
			{spec: "replicas: 4, voters: 4", want: `
				Direct transition from 3 to 4 voters; promoting demo-3
				Ready`},
			{spec: "replicas: 6, voters: 6", do: pending(5), wait: 9 * time.Second, want: `
				resizing StatefulSet demo from 4 to 6 pods
				adding learners: demo-4
				WaitingForPods: waiting for demo-5: no node fits`},
			{do: pending(), want: `
				adding learners: demo-5
				Direct transition from 4 to 6 voters; promoting demo-4, demo-5
				Ready`}}},
		{name: "3 to 9 waits for the zone that it lacks", spec: "replicas: 3", before: zones("abcaaabbc"), stages: []stage{
			{spec: "replicas: 9", do: lagging(7, 8), wait: 30 * time.Second, want: `
				resizing StatefulSet demo from 3 to 9 pods
				adding learners: demo-3, demo-4, demo-5, demo-6, demo-7, demo-8
				WaitingForPods: waiting for demo-7: it is catching up`},
			{do: lagging(), want: `
				Joint transition from 3 to 7 voters; promoting demo-3, demo-4, demo-6, demo-8
				Ready`}}},
		{name: "a Pending pod holds up no one for long", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 7", do: pending(4), wait: 10 * time.Second, want: `
				resizing StatefulSet demo from 3 to 7 pods
				adding learners: demo-3, demo-5, demo-6
				Joint transition from 3 to 5 voters; promoting demo-3, demo-5
				WaitingForPods: waiting for demo-4: no node fits`}}},
		{name: "a shrink promotes the learners that stay", spec: "replicas: 4", before: zones("aabc"), stages: []stage{
			{spec: "replicas: 3", want: `
				Joint transition from 3 to 3 voters; promoting demo-1; demoting demo-3
				resizing StatefulSet demo from 4 to 3 pods
				removing learners: demo-3
				deleting claim data-demo-3, because it holds no member
				Ready`}}},
		{name: "S1 growing over old claims", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 1", do: all(until(plan.DeletingClaim), func(m *model) { m.apply("replicas: 3") }), want: `
				deleting claim data-demo-2, because it holds no member
				resizing StatefulSet demo from 1 to 3 pods
				adding learners: demo-1, demo-2
				Joint transition from 1 to 3 voters; promoting demo-1, demo-2
				Ready`}}},
		{name: "S1 a removed member starts again", spec: "replicas: 4", stages: []stage{
			{spec: "replicas: 3", do: all(until(plan.RemovingLearners), func(m *model) { m.apply("replicas: 4"); m.set.Replicas = 4 }), want: `
				deleting claim data-demo-3, because its member was removed, and a removed id never returns
				deleting pod demo-3, to let go of its deleted claim
				adding learners: demo-3
				Ready`}}},
		{name: "S2 one pod stays Pending", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 5", do: pending(4), wait: time.Hour, want: `
				resizing StatefulSet demo from 3 to 5 pods
				adding learners: demo-3
				Stalled, PodStuck: demo-4: no node fits`},
			{spec: "replicas: 3", want: `
				resizing StatefulSet demo from 5 to 3 pods
				deleting claim data-demo-4, because it holds no member
				removing learners: demo-3
				deleting claim data-demo-3, because it holds no member
				Ready`}}},
		{name: "S3 one learner never comes back, and one is slow", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 6", do: all(lagging(4), until(plan.AddingLearners), crashing(3)), wait: 4 * time.Minute,
				want: "WaitingForPods: waiting for demo-3: CrashLoopBackOff"},
			{do: lagging(), want: `
				Joint transition from 3 to 5 voters; promoting demo-4, demo-5
				WaitingForPods: waiting for demo-3: CrashLoopBackOff`}}},
		{name: "S5 the members that stay are down", spec: "replicas: 5", stages: []stage{
			{spec: "replicas: 3", do: crashing(0, 1), wait: time.Minute,
				want: "Stalled, NoHealthyQuorum: cannot change the voters to demo-0, demo-1, demo-2: too few healthy voters would be left, with demo-0, demo-1 unhealthy"},
			{do: all(crashing(), until(plan.RemovingLearners)), want: `
				deleting claim data-demo-3, because it holds no member
				deleting claim data-demo-4, because it holds no member
				Ready`}}},
		{name: "S6 no replicas", spec: "replicas: 3", stages: []stage{
			{spec: "replicas: 0", wait: time.Hour, want: "resizing StatefulSet demo from 3 to 0 pods\nReady"},
			{spec: "replicas: 3", want: "resizing StatefulSet demo from 0 to 3 pods\nReady"}}},
		{name: "S7 someone changes the StatefulSet", spec: "replicas: 3", stages: []stage{
			{do: func(m *model) { m.set.Replicas = 1 }, want: "resizing StatefulSet demo from 1 to 3 pods\nReady"},
			{do: func(m *model) { m.set = plan.StatefulSet{} }, want: "creating StatefulSet demo with 3 pods\nReady"},
			{do: func(m *model) { m.set.Replicas = 4 }, want: `
				resizing StatefulSet demo from 4 to 3 pods
				deleting claim data-demo-3, because it holds no member
				Ready`}}},
		{name: "paused", spec: "replicas: 3", stages: []stage{
			{spec: "paused: true", want: "Ready"},
			{spec: "paused: true, replicas: 5", want: "Stalled, Paused: spec.paused is set, and holds back this step: resizing StatefulSet demo from 3 to 5 pods"}}},
	})
}

func TestS4AStaleSpecRemovesNobody(t *testing.T) {
	m := newModel(t, "replicas: 5")
	m.becomeReady()
	m.apply("replicas: 3")
	if next := plan.Next(m.cluster, m.observe(false), m.now); next.Action != (plan.Refresh{}) {
		t.Errorf("got %+v, want Refresh", next)
	}
}

func TestJoiningNeedsNoFreshObservation(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.apply("replicas: 5")
	until(plan.Resizing)(m)
	for _, want := range []plan.Reason{plan.StampingClaims, plan.AddingLearners, plan.ChangingVoters} {
		m.settle()
		next := plan.Next(m.cluster, m.observe(false), m.now)
		if _, refreshes := next.Action.(plan.Refresh); refreshes || next.Reason != want {
			t.Fatalf("got %+v, want %s", next, want)
		}
		m.execute(next, false)
	}
}

func TestEachMissingPodGetsOneTouch(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.lose(2)
	next := plan.Next(m.cluster, m.observe(false), m.now)
	if _, touches := next.Action.(plan.Touch); !touches {
		t.Fatalf("got %+v, want Touch", next)
	}
	m.execute(next, false)
	if next := plan.Next(m.cluster, m.observe(false), m.now); next.Action != nil {
		t.Errorf("got %+v, want a wait", next)
	}
}
