package plan_test

import (
	"testing"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

const (
	restart  = v1alpha1.RequestRestart
	replace  = v1alpha1.RequestReplace
	transfer = v1alpha1.RequestTransferLeader
	recovery = v1alpha1.RequestRecover
	restore  = v1alpha1.RequestRestore
)

func TestRequests(t *testing.T) {
	play(t, []scenario{
		{name: "a restart of five changes the leader once, and happens once", spec: "replicas: 5", stages: []stage{
			{do: ask("a", restart), want: `
				request a (Restart): taken up
				restarting demo-1, as requested
				restarting demo-2, as requested
				restarting demo-3, as requested
				restarting demo-4, as requested
				moving leadership from demo-0 to demo-1, because it is to restart
				restarting demo-0, as requested
				request a (Restart): the pods were restarted
				Ready`},
			{do: ask("b", restart, 3), want: `
				request b (Restart): taken up
				restarting demo-3, as requested
				request b (Restart): the pods were restarted
				Ready`},
			{do: ask("a", restart), wait: time.Hour, want: "Ready"},
			{do: loseStatus, want: "adopting cluster ID from the claims that were kept\nReady"}}},
		{name: "withdrawn", spec: "replicas: 3", stages: []stage{{do: all(ask("a", restart), until(plan.Restarting), withdraw), want: `
			request a (Restart): it was withdrawn
			Ready`}}},
		{name: "for another cluster", spec: "replicas: 3", stages: []stage{
			{spec: "request: {id: a, kind: Replace, clusterID: 00000000000000aa, members: [demo-1]}", want: `
				request a (Replace): it is meant for cluster ID, and status.clusterID is ID
				Ready`}}},
		{name: "names that are not members", spec: "replicas: 3", stages: []stage{
			{do: ask("a", replace, 3), want: "request a (Replace): demo-3 is past spec.replicas\nReady"},
			{do: ask("b", restart, 64), want: "request b (Restart): demo-64 is not a pod of this cluster\nReady"}}},
		{name: "at zero replicas it does not lie in wait", spec: "replicas: 3", stages: []stage{{spec: "replicas: 0", do: ask("a", restart), want: `
			request a (Restart): replicas is 0
			resizing StatefulSet demo from 3 to 0 pods
			Ready`}}},
		{name: "paused", spec: "replicas: 3", stages: []stage{{spec: "paused: true", do: ask("a", restart),
			want: "Stalled, Paused: spec.paused is set, and holds back this step: request a (Restart): taken up"}}},
		{name: "replace, one at a time", spec: "replicas: 5", stages: []stage{{do: ask("a", replace, 0, 2), want: `
			request a (Replace): taken up
			deleting claim data-demo-0, because that was requested
			moving leadership from demo-0 to demo-1, because its claim is being deleted
			deleting pod demo-0, to let go of its deleted claim
			adding learners: demo-0
			deleting claim data-demo-2, because that was requested
			Joint transition from 5 to 5 voters; replacing demo-0
			deleting pod demo-2, to let go of its deleted claim
			adding learners: demo-2
			Joint transition from 5 to 5 voters; replacing demo-2
			request a (Replace): the members were replaced
			Ready`}}},
		{name: "replace gives up no quorum", spec: "replicas: 3", stages: []stage{{do: all(crashing(1), ask("a", replace, 2)), wait: time.Minute, want: `
			request a (Replace): taken up
			Stalled, NoHealthyQuorum: cannot give up the volume of demo-2: too few healthy voters would be left, with demo-1 unhealthy`}}},
		{name: "transfer", spec: "replicas: 4", stages: []stage{
			{do: ask("a", transfer, 2), want: `
				request a (TransferLeader): taken up
				moving leadership from demo-0 to demo-2, because that was requested
				request a (TransferLeader): demo-2 leads
				Ready`},
			{do: ask("b", transfer), want: `
				request b (TransferLeader): taken up
				moving leadership from demo-2 to demo-0, because that was requested
				request b (TransferLeader): demo-0 leads
				Ready`},
			{do: ask("c", transfer, 3), want: `
				request c (TransferLeader): taken up
				request c (TransferLeader): demo-3 is not a healthy voter that may lead
				Ready`}}},
	})
}

func TestResources(t *testing.T) {
	limit := func(bytes int64) func(*model) {
		return func(m *model) { m.set.MemoryLimit, m.memoryLimit, m.heap = 2<<30, bytes, 300<<20 }
	}
	keeps := func(want bool) func(*model) {
		return func(m *model) {
			if m.pass(); m.summary.KeepTemplate != want {
				m.t.Fatalf("KeepTemplate is %t", m.summary.KeepTemplate)
			}
		}
	}
	play(t, []scenario{
		{name: "F13 claims expand", spec: "replicas: 2", stages: []stage{
			{spec: "replicas: 2, storage: {size: 2Gi}", want: `
				making StatefulSet demo again, without touching its pods, so that new claims get 2Gi
				creating StatefulSet demo with 2 pods
				expanding claim data-demo-0 to 2Gi
				expanding claim data-demo-1 to 2Gi
				Ready`},
			{spec: "replicas: 3, storage: {size: 2Gi}", want: `
				resizing StatefulSet demo from 2 to 3 pods
				adding learners: demo-2
				Direct transition from 2 to 3 voters; promoting demo-2
				Ready`}}},
		{name: "F13 the class cannot", spec: "replicas: 1", stages: []stage{
			{spec: "replicas: 1, storage: {size: 2Gi}", do: func(m *model) { m.fixedVolumes = true }, want: `
				making StatefulSet demo again, without touching its pods, so that new claims get 2Gi
				creating StatefulSet demo with 1 pods
				expanding claim data-demo-0 to 2Gi
				Stalled, CannotExpand: cannot expand claim data-demo-0 to 2Gi: the class does not allow it; kubectl raft replace gives a member a new volume of that size`}}},
		{name: "a lower memory limit", spec: "replicas: 3", stages: []stage{
			{do: all(limit(1<<30), keeps(true)),
				want: "Stalled, MemoryTooLow: a memory limit of 1Gi cannot hold the data, so no pod gets the new template: raise the limit, say to 2Gi, or delete data"},
			{do: all(func(m *model) { m.cutOff = true }, keeps(true)), want: "Unreachable: the operator cannot reach a leader, though there may be one"},
			{spec: "kv: {quota: 400Mi}", do: all(func(m *model) { m.cutOff = false }, limit(400<<20), keeps(true)),
				want: "Stalled, MemoryTooLow: a memory limit of 400Mi cannot hold the data, so no pod gets the new template: raise the limit, say to 512Mi, or delete data"},
			{do: all(limit(512<<20), keeps(false)), want: "Ready"},
			{do: all(limit(2<<30), func(m *model) { m.heap = 1900 << 20 }, keeps(false)), want: "Ready"}}},
		{name: "a bad Secret holds up no repair", spec: "replicas: 3", stages: []stage{{do: all(losing(1), func(m *model) { m.badSecret = "no such Secret" }), want: `
			adding learners: demo-1
			Joint transition from 3 to 3 voters; replacing demo-1
			Stalled, BadSecret: no such Secret`}}},
	})
}

// F4: readiness outlasts a partition, so the budget must not count such a voter.
func TestTheBudgetLeavesOutAVoterThatTheLeaderCannotHear(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.places[1].disk.Cluster++
	m.run(5 * time.Second)
	counted := 0
	for i := range 3 {
		if pod := m.places[i].pod; pod.Ready && pod.Labels.InBudget() {
			counted++
		}
	}
	if counted != 2 || m.summary.MinAvailable != 2 {
		t.Errorf("the budget counts %d pods and needs %d, want 2 and 2", counted, m.summary.MinAvailable)
	}
}
