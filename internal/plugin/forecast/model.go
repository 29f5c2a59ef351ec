package forecast

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// model is Kubernetes and a Raft cluster. What is down at the start stays down, and all else works at once.
type model struct {
	now     time.Time
	cluster *v1alpha1.RaftCluster
	// base is the observation, less its pods and claims.
	base       plan.Observation
	places     [v1alpha1.MaxReplicas]place
	hosts      []map[string]string
	placements []Placement
	serial     int

	// id is that of the cluster at the start, if it has one.
	id membership.ClusterID
	// index is that of config, and zero until there is one.
	index  uint64
	config membership.Configuration
	leader membership.ID
	heard  map[membership.ID]time.Time
	// unreadable: a member has started, and nobody could say what configuration it holds.
	unreadable bool
}

// place is one ordinal.
type place struct {
	pod   *plan.Pod
	claim *plan.Claim
	// disk is nil until the model has seen or made it.
	disk *membership.Status
	// topology is where its volume is.
	topology map[string]string
	down     bool
}

func newModel(in Input) *model {
	m := &model{now: in.Now, cluster: in.Cluster.DeepCopy(), base: *in.Seen, hosts: in.Hosts, heard: map[membership.ID]time.Time{}}
	m.base.Fresh, m.base.Leader, m.base.Pods, m.base.Claims = true, nil, nil, nil
	_ = m.id.UnmarshalText([]byte(m.cluster.Status.ClusterID)) // zero before the founding

	best := in.Seen.Leader
	for _, pod := range in.Seen.Pods {
		if node := pod.Node; in.Seen.Leader == nil && node != nil && node.Cluster == m.id && (best == nil || node.Last.Compare(best.Last) > 0) {
			best = node
		}
	}
	if best != nil {
		m.config, m.index, m.leader = best.Configuration, best.ConfigurationIndex, best.Leader
		if next := m.config.Next; next != nil {
			m.config.Members, m.config.Rules, m.config.Next = next.Members, next.Rules, nil
		}
		for _, progress := range best.Progress {
			m.heard[progress.ID] = m.now.Add(-progress.SilentFor)
		}
	}
	for _, claim := range in.Seen.Claims {
		m.places[claim.Ordinal].claim = &claim
	}
	for _, pod := range in.Seen.Pods {
		p := &m.places[pod.Ordinal]
		p.pod, p.topology = &pod, pod.Topology
		if pod.Node != nil {
			p.disk = new(*pod.Node)
		}
		p.down = pod.HostDown || pod.Node == nil && (pod.Problem != "" || pod.Running && !pod.Terminating)
		if leader := in.Seen.Leader; leader != nil && p.claim != nil && m.config.Has(p.claim.Stamp.Member) {
			// The leader knows better than a port-forward does who is up.
			answering := leader.ProgressOf(p.claim.Stamp.Member).Answering
			p.down = !answering && (p.down || m.joined(p) && !pod.Terminating)
		}
	}
	return m
}

func (m *model) joined(p *place) bool {
	return p.disk != nil && m.index != 0 && p.disk.Cluster == cmp.Or(m.id, m.config.Cluster) &&
		slices.Contains([]membership.State{membership.Follower, membership.Candidate, membership.Leader}, p.disk.State)
}

// running gives the place where a member's disk is in use, or nil.
func (m *model) running(id membership.ID) *place {
	for i := range m.places {
		if p := &m.places[i]; p.pod != nil && !p.down && p.disk != nil && p.disk.ID == id {
			return p
		}
	}
	return nil
}

func (m *model) answers(id membership.ID) bool {
	p := m.running(id)
	return p != nil && m.joined(p)
}

func (m *model) uid() types.UID {
	m.serial++
	return types.UID("model-" + strconv.Itoa(m.serial))
}

// size is that of the volumes that the spec asks for.
func (m *model) size() int64 { return new(m.cluster.Spec.WithDefaults().Storage.Size).Value() }

// settle lets Kubernetes and Raft do all that they would.
func (m *model) settle() {
	for i := range m.places {
		p, wanted := &m.places[i], i < m.base.StatefulSet.Replicas
		if p.pod != nil && (!wanted && m.base.StatefulSet.UID != "" || p.pod.Terminating) {
			// A dead host never confirms that its pod has stopped.
			if p.pod.Terminating = true; !p.pod.HostDown {
				p.pod = nil
			}
		}
		if p.pod == nil && (p.claim == nil || p.claim.Terminating) {
			*p = place{}
		}
		if p.pod == nil && wanted {
			p.pod = &plan.Pod{Ordinal: i, UID: m.uid(), Created: m.now, Topology: p.topology}
			p.claim = cmp.Or(p.claim, &plan.Claim{Ordinal: i, Object: plan.Object{UID: m.uid()}, Requested: m.base.StatefulSet.ClaimSize})
		}
		if claim := p.claim; claim != nil && claim.Bound && claim.CannotExpand == "" {
			claim.Capacity = max(claim.Capacity, claim.Requested)
		}
	}
	for i := range m.places {
		if p := &m.places[i]; p.pod != nil && !p.down {
			m.start(p)
		}
	}
	m.elect()
	for _, member := range m.config.Members {
		p := m.running(member.ID)
		if p != nil && m.leader != 0 && p.disk.State == membership.Blank {
			p.disk.State, p.disk.Cluster = membership.Follower, cmp.Or(m.id, m.config.Cluster)
		}
		if _, known := m.heard[member.ID]; !known || m.answers(member.ID) {
			m.heard[member.ID] = m.now
		}
		if m.leader != 0 && m.answers(member.ID) {
			p.pod.Ready = true
		}
	}
}

func (m *model) start(p *place) {
	stamp, pod := plan.Stamp{}, p.pod
	if p.claim != nil {
		stamp, p.claim.Bound = p.claim.Stamp, true
	}
	switch {
	case p.disk != nil:
	case stamp.Member != 0:
		m.unreadable = m.unreadable || m.index == 0
		p.disk = &membership.Status{ID: stamp.Member, Cluster: stamp.Cluster, State: membership.Follower}
		if member, known := m.config.Member(stamp.Member); known && p.topology == nil {
			p.topology = member.Topology
		}
	default:
		m.serial++
		p.disk = &membership.Status{ID: membership.ID(m.serial), State: membership.Blank}
	}
	if p.topology == nil && !m.unreadable {
		p.topology = m.schedule(pod.Ordinal)
	}
	pod.Topology, pod.Running, pod.Problem, pod.Address = p.topology, true, "", string(pod.UID)
	pod.AnsweringSince = cmp.Or(pod.AnsweringSince, m.now)
}

// schedule spreads as the default pod template asks: over zones first, and then over hosts.
func (m *model) schedule(ordinal int) map[string]string {
	name, hosts := objects.PodName(m.cluster, ordinal), slices.Clone(m.hosts)
	zones, perHost := map[string]int{}, map[string]int{}
	for i := range m.places {
		if p := &m.places[i]; p.pod != nil && p.topology != nil {
			zones[p.topology[plan.ZoneKey]]++
			perHost[p.topology[plan.HostKey]]++
			if len(m.hosts) == 0 && !p.pod.HostDown {
				hosts = append(hosts, maps.Clone(p.topology))
				hosts[len(hosts)-1][plan.HostKey] = "a node for " + name
			}
		}
	}
	if len(hosts) == 0 {
		hosts = append(hosts, map[string]string{plan.HostKey: "a node for " + name})
	}
	host := slices.MinFunc(hosts, func(a, b map[string]string) int {
		return cmp.Or(zones[a[plan.ZoneKey]]-zones[b[plan.ZoneKey]], perHost[a[plan.HostKey]]-perHost[b[plan.HostKey]])
	})
	m.placements = append(m.placements, Placement{Pod: name, Node: host[plan.HostKey], Zone: host[plan.ZoneKey]})
	return host
}

func (m *model) elect() {
	fit := func(member membership.Member) bool {
		return m.config.IsVoter(member.ID) && !member.NeverLead && m.answers(member.ID)
	}
	if leader, _ := m.config.Member(m.leader); m.index == 0 || fit(leader) && m.config.WriteQuorum(m.answers) {
		return
	}
	m.leader = 0
	if at := slices.IndexFunc(m.config.Members, fit); at >= 0 && m.config.Rules.Satisfied(m.answers) {
		m.leader = m.config.Members[at].ID
	}
}

func (m *model) observe() *plan.Observation {
	seen := m.base
	for i := range m.places {
		p := &m.places[i]
		if p.claim != nil {
			seen.Claims = append(seen.Claims, *p.claim)
		}
		if p.pod == nil {
			continue
		}
		pod := *p.pod
		if !p.down {
			if pod.Node = m.status(p); pod.Node.State == membership.Leader {
				seen.Leader = pod.Node
			}
		}
		seen.Pods = append(seen.Pods, pod)
	}
	return &seen
}

func (m *model) status(p *place) *membership.Status {
	status := *p.disk
	if !m.joined(p) {
		return &status
	}
	status.State, status.Settled, status.Progress, status.Outcome = membership.Follower, false, nil, ""
	status.Configuration, status.ConfigurationIndex, status.Commit, status.Leader = m.config, m.index, m.index, m.leader
	if transition := m.config.Transition; transition.Aborted {
		status.Outcome = membership.Aborted
	} else if transition.Index != 0 {
		status.Outcome = membership.Committed
	}
	if status.ID == m.leader {
		status.State, status.Settled = membership.Leader, true
		for _, member := range m.config.Members {
			up := m.answers(member.ID)
			status.Progress = append(status.Progress,
				membership.Progress{ID: member.ID, Match: m.index, Answering: up, CaughtUp: up, SilentFor: m.now.Sub(m.heard[member.ID])})
		}
	}
	return &status
}
