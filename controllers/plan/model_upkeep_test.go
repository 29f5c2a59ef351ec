package plan_test

import (
	"fmt"
	"slices"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// resources are the model's memory, volumes and Secrets.
type resources struct {
	heap        uint64
	memoryLimit int64
	badSecret   string
	// fixedVolumes: the StorageClass refuses to expand.
	fixedVolumes bool
	// orphaned: the pods run on without their StatefulSet.
	orphaned bool
}

func (p *place) admits(cluster membership.ClusterID) bool { return p.only == 0 || p.only == cluster }

func (m *model) executeUpkeep(action plan.Action, fresh bool, require func(bool, string)) {
	require(action == nil || fresh, "not fresh")
	switch action := action.(type) {
	case plan.FenceAtStart:
		m.fence = action.Only
	case plan.Fence:
		for _, target := range action.Targets {
			p := &m.places[target.Ordinal]
			require(target.Cluster == p.disk.Cluster && target.Member == p.disk.ID, "the wrong node")
			p.only = action.Only
		}
	case plan.Refound:
		m.refound(action, require)
	case plan.ExpandClaim:
		if claim := m.places[action.Ordinal].claim; m.fixedVolumes {
			claim.CannotExpand = "the class does not allow it"
		} else {
			claim.Requested, claim.Capacity = action.Size, action.Size
		}
	case plan.OrphanPods:
		m.set, m.orphaned = plan.StatefulSet{}, true
	}
}

func (m *model) refound(action plan.Refound, require func(bool, string)) {
	p := &m.places[action.Target.Ordinal]
	earlier, again := m.successors[action.Successor]
	require(!again || earlier == p.disk.ID, "a second member becomes the successor")
	require(m.fence == action.Successor && p.claim.Stamp.Choice != nil && m.cluster.Status.Request.Chosen != nil, "not recorded")
	require(action.Self.ID == p.disk.ID, "the wrong node")
	if p.only = action.Successor; p.disk.Cluster == action.Successor && again {
		return
	}
	require(!action.Restore || p.disk.Staged == action.Successor, "nothing is staged")
	for i := range m.places {
		require(!m.answers(m.places[i].disk.ID) || m.cutOff, "the old cluster is not fenced")
	}
	m.suspend()
	if m.successors == nil {
		m.successors = map[membership.ClusterID]membership.ID{}
	}
	m.successors[action.Successor], m.founded, m.index = p.disk.ID, action.Successor, m.index+100
	m.config = membership.Configuration{Cluster: m.founded, Members: []membership.Member{action.Self}, Rules: quorum.Majority(p.disk.ID)}
	p.disk.State, p.disk.Cluster, p.disk.Staged = membership.Follower, m.founded, 0
}

type dormant struct {
	id     membership.ClusterID
	config membership.Configuration
	index  uint64
}

// suspend leaves the running cluster to its disks.
func (m *model) suspend() {
	if m.founded == 0 {
		return
	}
	for i := range m.places {
		if disk := &m.places[i].disk; disk.Cluster == m.founded {
			disk.Configuration = m.config
		}
	}
	m.dormant = append(m.dormant, dormant{m.founded, m.config, m.index})
	m.founded, m.config = 0, membership.Configuration{}
}

// revive lets the cluster that the status names run again, as when a succession is given up.
func (m *model) revive() {
	if r := m.cluster.Status.Request; r != nil && r.Phase == v1alpha1.RequestRunning && r.Successor == m.founded.String() {
		return
	}
	for _, wanted := range []string{m.fence.String(), m.cluster.Status.ClusterID} {
		if wanted == m.founded.String() {
			return
		}
		if i := slices.IndexFunc(m.dormant, func(d dormant) bool { return d.id.String() == wanted }); i >= 0 {
			d := m.dormant[i]
			m.dormant = slices.Delete(m.dormant, i, i+1)
			m.suspend()
			m.founded, m.config, m.index = d.id, d.config, d.index
			return
		}
	}
}

// ask writes a request, as kubectl raft does.
func ask(id string, kind v1alpha1.RequestKind, ordinals ...int) func(*model) {
	return func(m *model) {
		request := &v1alpha1.Request{ID: id, Kind: kind, ClusterID: m.cluster.Status.ClusterID}
		for _, i := range ordinals {
			request.Members = append(request.Members, fmt.Sprint("demo-", i))
		}
		if kind == v1alpha1.RequestRestore {
			m.serial++
			successor := membership.ClusterID(m.serial)
			request.Successor, m.places[ordinals[0]].disk.Staged = successor.String(), successor
		}
		m.cluster.Spec.Request = request
	}
}

func withdraw(m *model) { m.cluster.Spec.Request = nil }

func losing(ordinals ...int) func(*model) {
	return func(m *model) {
		m.lose(ordinals...)
		m.settle()
	}
}

func loseStatus(m *model) { m.cluster.Status = v1alpha1.RaftClusterStatus{} }

// passes makes that many passes.
func passes(count int) func(*model) {
	return func(m *model) {
		for range count {
			m.pass()
		}
	}
}
