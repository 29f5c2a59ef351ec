package plan_test

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// model is Kubernetes and a Raft cluster in which everything happens at once. It fails the test on any action
// that breaks a promise. The simulator covers what takes time.
type model struct {
	t       tester
	now     time.Time
	serial  int
	cluster *v1alpha1.RaftCluster
	set     plan.StatefulSet
	foreign []string
	places  [16]place
	// cutOff: the operator hears no node.
	cutOff bool
	resources
	// fence is what pods are told when they start. successors lists who began each later cluster.
	fence      membership.ClusterID
	successors map[membership.ClusterID]membership.ID
	// dormant are the clusters other than founded, oldest first. Only one runs at a time.
	dormant []dormant

	founded membership.ClusterID
	config  membership.Configuration
	index   uint64
	// writes are the entries that clients have added, load of them before each look.
	writes, load uint64
	leader       membership.ID
	heard        map[membership.ID]time.Time

	// refuses, if set, gives the error with which an action fails.
	refuses func(plan.Action) error

	mark    plan.Mark
	streak  plan.Streak
	summary plan.Summary
	events  []plan.Event
}

// place is one ordinal, and the faults that are to befall it.
type place struct {
	pod   *plan.Pod
	claim *plan.Claim
	disk  membership.Status
	zone  string
	// only is the fence of its process, and ahead how much longer its log is than the others'.
	only  membership.ClusterID
	ahead uint64

	pending, crashing, lagging bool
	// unheard: the other members do not reach it, though the operator does.
	unheard bool
	// loading: its state machines have yet to take in what the log holds.
	loading bool
	// behind is how many entries it always lacks, while it still counts as caught up.
	behind uint64
	// unready is a pod that Kubernetes finds unready though its member is well, as for a sidecar.
	unready types.UID
	// downSince is when its host died. A new pod there stays Pending.
	downSince time.Time
}

// newModel gives a cluster that does not exist yet, in three zones.
func newModel(t tester, spec string) *model {
	m := &model{t: t, now: time.Unix(1e9, 0), cluster: &v1alpha1.RaftCluster{}, heard: map[membership.ID]time.Time{}}
	m.cluster.Name, m.cluster.Namespace = "demo", "ns"
	for i := range m.places {
		m.places[i].zone = string(rune('a' + i%3))
	}
	m.apply(spec)
	return m
}

func (m *model) apply(spec string) {
	m.cluster.Spec = v1alpha1.RaftClusterSpec{}
	m.cluster.Generation++
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &m.cluster.Spec); err != nil {
		m.t.Fatalf("%v", err)
	}
}

func (m *model) uid() types.UID {
	m.serial++
	return types.UID(strconv.Itoa(m.serial))
}

func (m *model) wipe(ordinal int) {
	m.serial++
	// Ids come in no order.
	m.places[ordinal].disk = membership.Status{ID: membership.ID(m.serial * 7919 % 10007), State: membership.Blank}
}

func (m *model) lose(ordinals ...int) {
	for _, i := range ordinals {
		m.places[i].pod, m.places[i].claim = nil, nil
	}
}

func (m *model) outdate() {
	for i := range m.places {
		if pod := m.places[i].pod; pod != nil {
			pod.Outdated = true
		}
	}
}

func (p *place) runs() bool { return p.pod != nil && p.pod.Running && p.downSince.IsZero() }

func (m *model) placeOf(id membership.ID) *place {
	for i := range m.places {
		if p := &m.places[i]; p.claim != nil && p.disk.ID == id {
			return p
		}
	}
	return &place{}
}

func (m *model) answers(id membership.ID) bool {
	p := m.placeOf(id)
	return p.runs() && !p.unheard && p.disk.State == membership.Follower && p.disk.Cluster == m.founded && p.admits(m.founded)
}

func (m *model) caughtUp(id membership.ID) bool { return m.answers(id) && !m.placeOf(id).lagging }

// settle lets Kubernetes and Raft do all that they would.
func (m *model) settle() {
	for i := range m.places {
		p := &m.places[i]
		if i >= m.set.Replicas && !m.orphaned {
			p.pod = nil
		}
		if p.pod == nil && p.claim != nil && p.claim.Terminating {
			p.claim = nil
		}
		if p.pod == nil && i < m.set.Replicas {
			if p.claim == nil {
				p.claim = &plan.Claim{Ordinal: i, Object: plan.Object{UID: m.uid()}, Requested: m.set.ClaimSize, Capacity: m.set.ClaimSize}
				m.wipe(i)
			}
			p.pod = &plan.Pod{Ordinal: i, UID: m.uid(), Created: m.now}
			p.only, p.disk.Staged = m.fence, 0
		}
		if p.pod != nil {
			m.runPod(p)
		}
	}
	m.revive()
	if !m.answers(m.leader) || !m.config.WriteQuorum(m.answers) || !m.config.IsVoter(m.leader) {
		m.leader = 0
		for _, member := range slices.Backward(m.config.Members) {
			if m.config.IsVoter(member.ID) && m.answers(member.ID) && m.config.Rules.Satisfied(m.answers) {
				m.leader = member.ID
			}
		}
	}
	for _, member := range m.config.Members {
		p := m.placeOf(member.ID)
		if m.leader != 0 && p.runs() && p.disk.State == membership.Blank && p.admits(m.founded) {
			p.disk.State, p.disk.Cluster = membership.Follower, m.founded
		}
		if _, known := m.heard[member.ID]; !known || m.answers(member.ID) {
			m.heard[member.ID] = m.now
		}
		if m.caughtUp(member.ID) {
			p.pod.Ready = p.pod.UID != p.unready
		}
	}
}

func (m *model) runPod(p *place) {
	pod := p.pod
	if pod.Topology == nil && (p.pending || !p.downSince.IsZero()) {
		if pod.Problem = "no node fits"; p.claim.Bound {
			pod.OutOfReachSince = p.downSince
		}
		return
	}
	if pod.Topology == nil {
		pod.Topology = map[string]string{plan.ZoneKey: p.zone, plan.HostKey: fmt.Sprint("host-", pod.Ordinal)}
		pod.Address, pod.AnsweringSince, p.claim.Bound = fmt.Sprintf("10.0.0.%s:2380", pod.UID), m.now, true
	}
	pod.Running, pod.Problem = !p.crashing, ""
	if p.crashing {
		pod.Problem = "CrashLoopBackOff"
	}
	pod.HostDown, pod.OutOfReachSince = !p.downSince.IsZero(), p.downSince
	pod.Ready = pod.Ready && p.runs()
}

func (m *model) observe(fresh bool) *plan.Observation {
	m.writes += m.load
	seen := &plan.Observation{Fresh: fresh, Mark: m.mark, Streak: m.streak, StatefulSet: m.set, Foreign: m.foreign, Fence: m.fence, MemoryLimit: m.memoryLimit, BadSecret: m.badSecret}
	for i := range m.places {
		p := &m.places[i]
		if p.claim != nil {
			seen.Claims = append(seen.Claims, *p.claim)
		}
		if p.pod == nil {
			continue
		}
		pod := *p.pod
		if p.runs() && !m.cutOff {
			pod.Node = m.status(p)
			if fresh && pod.Node.State == membership.Leader {
				seen.Leader = pod.Node
			}
		}
		seen.Pods = append(seen.Pods, pod)
	}
	return seen
}

func (m *model) status(p *place) *membership.Status {
	status := p.disk
	status.Fence = p.only
	if status.Cluster != 0 {
		status.Last.Index, status.LiveHeap, status.Ready = m.index+p.ahead, m.heap, p.pod.Ready && !p.loading
		if status.Cluster == m.founded {
			status.Configuration = m.config
		}
		if !p.admits(status.Cluster) {
			status.State = membership.Fenced
		}
	}
	if !m.answers(status.ID) {
		return &status
	}
	status.Configuration, status.ConfigurationIndex, status.Commit, status.Leader = m.config, m.index, m.index+m.writes, m.leader
	if m.config.Transition.Index != 0 {
		status.Outcome = membership.Committed
	}
	if status.ID == m.leader {
		status.State, status.Settled = membership.Leader, true
		for _, member := range m.config.Members {
			status.Progress = append(status.Progress, membership.Progress{
				ID: member.ID, Match: status.Commit - min(m.placeOf(member.ID).behind, m.writes), Answering: m.answers(member.ID), CaughtUp: m.caughtUp(member.ID),
				SilentFor: m.now.Sub(m.heard[member.ID]),
			})
		}
	}
	return &status
}
