package plan_test

import (
	"testing"
	"time"

	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

func corrupt(ordinals ...int) func(*model) {
	return func(m *model) {
		for _, i := range ordinals {
			m.places[i].disk = membership.Status{State: membership.Corrupt, Problem: "bad checksum"}
		}
	}
}

func TestRepair(t *testing.T) {
	play(t, []scenario{
		{name: "F1 a claim and its pod are deleted", spec: "replicas: 3", stages: []stage{{do: func(m *model) { m.lose(0) }, want: `
			adding learners: demo-0
			Joint transition from 3 to 3 voters; replacing demo-0
			Ready`}}},
		{name: "F2 a host dies for good", spec: "replicas: 3", stages: []stage{
			{do: hostsDown(1), wait: 5*time.Minute - time.Second, want: "WaitingForPods: waiting for demo-1: its Kubernetes node is not ready"},
			{wait: time.Second, want: `
				deleting claim data-demo-1, because its Kubernetes node or volume has been out of reach for 5m0s
				deleting pod demo-1, to let go of its deleted claim
				WaitingForPods: waiting for demo-1: no node fits`},
			{do: func(m *model) { m.places[1].downSince = time.Time{} }, want: `
				adding learners: demo-1
				Joint transition from 3 to 3 voters; replacing demo-1
				Ready`}}},
		{name: "F3 a corrupt disk", spec: "replicas: 3", stages: []stage{{do: corrupt(2), want: `
			deleting claim data-demo-2, because its disk is corrupt: bad checksum
			deleting pod demo-2, to let go of its deleted claim
			adding learners: demo-2
			Joint transition from 3 to 3 voters; replacing demo-2
			Ready`}}},
		{name: "two corrupt disks of three are kept", spec: "replicas: 3", stages: []stage{{do: corrupt(1, 2), wait: time.Hour,
			want: "Stalled, VolumesLost: too few volumes of cluster ID are left to form a quorum, without those of demo-1, demo-2: bring them back, or run kubectl raft recover"}}},
		{name: "F16 a zone is out", spec: "replicas: 5", stages: []stage{{do: hostsDown(1, 4), wait: time.Hour, want: `
			deleting claim data-demo-1, because its Kubernetes node or volume has been out of reach for 5m0s
			deleting pod demo-1, to let go of its deleted claim
			Stalled, PodStuck: demo-1: no node fits`}}},
		{name: "F16 with a standby", spec: "replicas: 6", stages: []stage{{do: hostsDown(1, 4), wait: time.Hour, want: `
			Joint transition from 5 to 5 voters; promoting demo-5; demoting demo-4
			deleting claim data-demo-1, because its Kubernetes node or volume has been out of reach for 5m0s
			deleting pod demo-1, to let go of its deleted claim
			Stalled, PodStuck: demo-1: no node fits`}}},
		{name: "a crashing pod keeps its volume", spec: "replicas: 3", stages: []stage{
			{do: crashing(1), wait: time.Hour, want: "Stalled, PodStuck: demo-1: CrashLoopBackOff"},
			{do: crashing(1, 2), wait: time.Hour, want: "Stalled, NoQuorum: waiting for a leader; demo-1: CrashLoopBackOff; demo-2: CrashLoopBackOff"}}},
		{name: "someone deletes every claim", spec: "replicas: 3", stages: []stage{{do: deletingClaims(0, 1, 2), want: `
			deleting pod demo-0, to let go of its deleted claim
			adding learners: demo-0
			Joint transition from 3 to 3 voters; replacing demo-0
			moving leadership from demo-1 to demo-0, because its claim is being deleted
			deleting pod demo-1, to let go of its deleted claim
			adding learners: demo-1
			Joint transition from 3 to 3 voters; replacing demo-1
			deleting pod demo-2, to let go of its deleted claim
			adding learners: demo-2
			Joint transition from 3 to 3 voters; replacing demo-2
			Ready`}}},
		{name: "someone deletes the only claim", spec: "replicas: 1", stages: []stage{{do: deletingClaims(0),
			want: "Stalled, NoHealthyQuorum: cannot give up the volume of demo-0: too few healthy voters would be left"}}},
		{name: "a repair does not wait for a bad rule", spec: "replicas: 3", stages: []stage{
			{spec: "quorum: {threshold: {write: 4}}", do: func(m *model) { m.wipe(1) }, want: `
				adding learners: demo-1
				Joint transition from 3 to 3 voters; replacing demo-1
				Stalled, InvalidQuorum: spec.quorum does not fit 3 voters: invalid read rule: it needs 0 of a total weight of 3`},
			{spec: "replicas: 3", want: "Ready"}}},
		{name: "a standby takes a silent voter's place", spec: "replicas: 4", stages: []stage{
			{do: crashing(1), wait: 9 * time.Second, want: "WaitingForPods: waiting for demo-1: CrashLoopBackOff"},
			{wait: time.Second, want: `
				Joint transition from 3 to 3 voters; promoting demo-3; demoting demo-1
				WaitingForPods: waiting for demo-1: CrashLoopBackOff`},
			{do: crashing(), want: "Ready"},
			{wait: time.Minute, want: `
				Joint transition from 3 to 3 voters; promoting demo-1; demoting demo-3
				Ready`}}},
		{name: "an operator that is cut off", spec: "replicas: 4", stages: []stage{
			{spec: "replicas: 3", do: all(hostsDown(1), (*model).outdate, func(m *model) { m.cutOff = true }), wait: time.Hour,
				want: "Unreachable: the operator cannot reach a leader, though there may be one"}}},
	})
}

func TestAFlappingMemberCausesNoStorm(t *testing.T) {
	m := newModel(t, "replicas: 4")
	m.becomeReady()
	start := m.index
	for range 120 {
		crashing(1)(m)
		m.run(15 * time.Second)
		crashing()(m)
		m.run(15 * time.Second)
	}
	if changes := m.index - start; changes == 0 || changes > 12 {
		t.Errorf("120 outages in an hour caused %d changes, want 1 to 12", changes)
	}
}

func TestRestart(t *testing.T) {
	outdate := (*model).outdate
	play(t, []scenario{
		{name: "learners, followers, the leader", spec: "replicas: 4", stages: []stage{{do: outdate, want: `
			restarting demo-3, which is outdated
			restarting demo-1, which is outdated
			restarting demo-2, which is outdated
			moving leadership from demo-0 to demo-1, because it is to restart
			restarting demo-0, which is outdated
			Ready`}}},
		{name: "F5 the unhealthy pod first", spec: "replicas: 3", stages: []stage{{do: all(crashing(0), outdate), want: `
			restarting demo-0, which is outdated and unhealthy
			WaitingForPods: waiting for demo-0: CrashLoopBackOff`}}},
		{name: "F5 a pod that only Kubernetes finds unready", spec: "replicas: 3", stages: []stage{{do: all(unready(2), outdate), want: `
			restarting demo-2, which is outdated
			restarting demo-1, which is outdated
			moving leadership from demo-0 to demo-1, because it is to restart
			restarting demo-0, which is outdated
			Ready`}}},
		{name: "the new template mends a sidecar that keeps every pod unready", spec: "replicas: 3", stages: []stage{{do: all(unready(0, 1, 2), outdate), want: `
			restarting demo-1, which is outdated
			restarting demo-2, which is outdated
			moving leadership from demo-0 to demo-1, because it is to restart
			restarting demo-0, which is outdated
			Ready`}}},
		{name: "an eviction that must wait holds up no other step", spec: "replicas: 3", stages: []stage{
			{do: all(unready(2), deletingClaims(1)), want: "WaitingForPods: waiting for demo-2: its pod is not ready"},
			{do: outdate, want: `
				restarting demo-2, which is outdated
				deleting pod demo-1, to let go of its deleted claim
				adding learners: demo-1
				Joint transition from 3 to 3 voters; replacing demo-1
				moving leadership from demo-0 to demo-1, because it is to restart
				restarting demo-0, which is outdated
				Ready`}}},
		{name: "F6 the new image crashes", spec: "replicas: 3", stages: []stage{
			{do: all(outdate, until(plan.Restarting), crashing(1)), wait: time.Hour, want: "Stalled, PodStuck: demo-1: CrashLoopBackOff"},
			{do: func(m *model) {
				m.places[0].pod.Outdated, m.places[1].pod.Outdated, m.places[2].pod.Outdated = false, true, false
				all(until(plan.Restarting), crashing())(m)
			}, want: "Ready"}}},
		{name: "a slow restart is not a failure", spec: "replicas: 4", stages: []stage{
			{do: all(outdate, until(plan.Restarting), until(plan.Restarting), pending(1)), wait: time.Minute,
				want: "WaitingForPods: waiting for demo-1: no node fits"}}},
		{name: "not while a host is down", spec: "replicas: 3", stages: []stage{{do: all(hostsDown(2), outdate), wait: time.Minute,
			want: "Stalled, NoHealthyQuorum: cannot restart demo-1: too few healthy voters would be left, with demo-2 unhealthy"}}},
		{name: "the only member", spec: "replicas: 1", stages: []stage{{do: outdate, want: "restarting demo-0, which is outdated\nReady"}}},
	})
}

func TestVotersGoByEvictionUnlessNoneCanBeSpared(t *testing.T) {
	for spec, want := range map[string]bool{"replicas: 3": true, "replicas: 2": false} {
		m := newModel(t, spec)
		m.becomeReady()
		m.outdate()
		if action, deletes := m.pass().Action.(plan.DeletePod); !deletes || action.Evict != want {
			t.Errorf("%s: got %+v, want Evict %v", spec, action, want)
		}
	}
}
