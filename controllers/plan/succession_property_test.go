package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// Recoveries, restores and mishaps land between any two actions. Then the faults end, and the cluster must become
// Ready, by itself or by the advice of its stall.
func TestRandomSuccessions(t *testing.T) {
	for seed := range uint64(2500) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			o := &ordeal{model: newModel(t, ""), random: rand.New(rand.NewPCG(seed, 1))}
			defer func() {
				if t.Failed() {
					t.Log(strings.Join(slices.Compact(o.story), "\n"))
				}
			}()
			o.apply(fmt.Sprint("replicas: ", 1+o.random.IntN(5)))
			o.becomeReady()
			o.refuses, o.latest, o.provisioned = o.check, o.founded.String(), seed%2 == 0
			for range 2 + o.random.IntN(20) {
				o.disturb()
				for range o.random.IntN(10) {
					// Most can go wrong just after these, so mishaps often land there.
					if next := o.step(); (next.Reason == plan.Refounding || next.Reason == plan.RequestSucceeded) && o.random.IntN(3) > 0 {
						break
					}
				}
			}
			for i := range o.places {
				o.crash(i, false)
			}
			o.tell("the faults end", loading(), hostsReturn)
			for range 4 {
				if next := o.rest(); next.Reason != "" {
					o.follow(next)
				}
			}
			if next := o.rest(); next.Reason != "" || o.cluster.Status.ClusterID != o.founded.String() {
				t.Fatalf("the advice does not help: %s: %s", next.Reason, next.Message)
			}
		})
	}
}

// ordeal is a model, a person who works on it, and the story of both.
type ordeal struct {
	*model
	random *rand.Rand
	story  []string
	// latest is the cluster that was last founded, or announced as a successor.
	latest string
	// survivor is the member that the last recovery went on from.
	survivor membership.ID
	// provisioned: volumes are made for their claims.
	provisioned bool
}

func (o *ordeal) tell(what string, changes ...func(*model)) {
	o.story = append(o.story, "* "+what)
	all(changes...)(o.model)
	o.settle()
}

func (o *ordeal) step() plan.Plan {
	o.settle()
	for _, p := range o.places {
		if p.claim != nil {
			p.claim.Provisioned = o.provisioned
		}
	}
	next := o.pass()
	o.story = append(o.story, fmt.Sprint("  ", next.Reason, ": ", next.Message))
	return next
}

// rest reconciles until every timeout has passed.
func (o *ordeal) rest() (next plan.Plan) {
	for passes, waits := 0, 0; waits < 4; passes++ {
		if next = o.step(); passes > 200 {
			o.t.Fatalf("the planner does not come to rest")
		} else if next.Action == nil {
			o.now, waits = o.now.Add(6*time.Minute), waits+1
		}
	}
	return next
}

func (o *ordeal) disturb() {
	i := o.random.IntN(int(*o.cluster.Spec.Replicas))
	switch p := &o.places[i]; o.random.IntN(16) {
	case 0, 1, 2:
		o.recover()
	case 3, 4:
		o.restore(i)
	case 5:
		o.tell("the request is withdrawn", withdraw)
	case 6, 7:
		o.tell(fmt.Sprint("volume ", i, " is lost"), losing(i))
	case 8:
		if p.downSince.IsZero() {
			o.tell(fmt.Sprint("host ", i, " dies"), hostsDown(i))
		} else {
			o.tell("the hosts return", hostsReturn)
		}
	case 9:
		o.crash(i, !p.crashing)
	case 10:
		p.loading = !p.loading
		o.tell(fmt.Sprint("member ", i, " loads: ", p.loading))
	case 11:
		p.pod = nil
		o.tell(fmt.Sprint("pod ", i, " restarts"))
	case 12, 13:
		if o.random.IntN(2) == 0 {
			o.tell("the status is lost", loseStatus)
		} else {
			o.tell("the RaftCluster is deleted and applied again", loseStatus, withdraw, func(m *model) { m.cluster.UID, m.fence, m.set = m.uid(), 0, plan.StatefulSet{} })
		}
	case 14:
		o.apply(fmt.Sprint("replicas: ", 1+o.random.IntN(5)))
		o.tell(fmt.Sprint("replicas: ", *o.cluster.Spec.Replicas))
	default:
		o.tell("time passes")
		o.rest()
	}
}

// crash starts the process anew, if it changes anything.
func (o *ordeal) crash(i int, crashing bool) {
	if p := &o.places[i]; p.crashing != crashing {
		p.crashing, p.disk.Staged, p.only = crashing, 0, o.fence
		o.tell(fmt.Sprint("member ", i, " crashes: ", crashing))
	}
}

func addReplica(m *model) { m.apply(fmt.Sprint("replicas: ", *m.cluster.Spec.Replicas+1)) }

func hostsReturn(m *model) {
	for i := range m.places {
		m.places[i].downSince = time.Time{}
	}
}

// recover names as lost all that do not answer with the data, as kubectl raft does. It reports whether any does.
func (o *ordeal) recover() bool {
	var nodes []membership.Status
	pods := o.observe(true).Pods
	for _, pod := range pods {
		if pod.Node != nil {
			nodes = append(nodes, *pod.Node)
		}
	}
	from := plan.RecoverFrom(o.cluster.Status.ClusterID, o.cluster.Status.Predecessors, nodes)
	var lost []int
	for _, pod := range pods {
		if pod.Node == nil || pod.Node.Cluster.String() != from {
			lost = append(lost, pod.Ordinal)
		}
	}
	switch {
	case len(lost) == len(pods):
		return false
	case lost != nil:
		o.tell(fmt.Sprint("recover without ", lost), ask(string(o.uid()), recovery, lost...))
	case from != o.cluster.Status.ClusterID:
		o.tell("one more replica, to name as lost", addReplica)
	}
	return true
}

func (o *ordeal) restore(i int) {
	if o.places[i].runs() {
		o.tell(fmt.Sprint("restore on ", i), ask(string(o.uid()), restore, i))
	}
}

// follow does what a stall or the runbook says, and takes the backup only if there is nothing to recover.
func (o *ordeal) follow(next plan.Plan) {
	says := func(advice string) bool { return strings.Contains(next.Message, advice) }
	switch {
	case !next.Stalled:
		o.t.Fatalf("it waits for ever: %s", next.Message)
	case says("to start empty") && o.holds(func(p *place) bool { return p.disk.Cluster != 0 }):
		o.t.Fatalf("it advises to give up data: %s", next.Message)
	case (says("recover") || next.Reason == plan.NoQuorum) && o.recover():
	case next.Reason == plan.NoHealthyQuorum:
		o.tell("one more replica", addReplica)
	case says("restore"):
		o.restore(slices.IndexFunc(o.places[:], func(p place) bool { return !p.claim.Terminating }))
	default:
		o.t.Fatalf("no advice to follow: %s: %s", next.Reason, next.Message)
	}
}

func (o *ordeal) holds(what func(*place) bool) bool {
	return slices.ContainsFunc(o.places[:], func(p place) bool { return p.claim != nil && !p.claim.Terminating && what(&p) })
}

// check sees each action before it is carried out.
func (o *ordeal) check(action plan.Action) error {
	status := &o.cluster.Status
	switch action := action.(type) {
	case plan.Record:
		r := action.Request
		switch {
		case action.ClusterID == status.ClusterID:
			if slices.Contains(action.Predecessors, o.latest) {
				o.latest = "" // a takeover gave it up
			}
		case status.ClusterID != "" || r != nil && r.Phase == v1alpha1.RequestSucceeded && r.Successor == action.ClusterID:
			o.latest = action.ClusterID
		case r != nil && r.Phase == v1alpha1.RequestRunning:
		case action.Founders != nil && !o.holds(func(p *place) bool { return p.claim.Stamp.Cluster.String() == action.ClusterID }):
			if o.holds(func(p *place) bool { return p.disk.Cluster != 0 || p.claim.Stamp.Choice != nil }) {
				o.t.Fatalf("a second founding")
			}
			o.suspend()
			o.latest, o.dormant = action.ClusterID, nil
		case action.ClusterID != o.latest && o.holds(func(p *place) bool { return p.disk.Cluster.String() == o.latest }):
			o.t.Fatalf("cluster %s is adopted, though a claim holds the later %s", action.ClusterID, o.latest)
		}
	case plan.Refound:
		named := func(p *place) bool {
			return slices.ContainsFunc(status.Request.Subjects, func(s v1alpha1.Subject) bool { return s.Name == fmt.Sprint("demo-", p.claim.Ordinal) })
		}
		chosen := &o.places[action.Target.Ordinal]
		if from := chosen.disk.Cluster; !action.Restore && from != action.Successor && from.String() != status.ClusterID &&
			(named(chosen) || o.holds(func(p *place) bool { return p.disk.Cluster.String() == status.ClusterID && !named(p) })) {
			o.t.Fatalf("the recovery goes back to cluster %s unasked", from)
		}
		if o.survivor = 0; !action.Restore {
			o.survivor = chosen.disk.ID
		}
	case plan.DeleteClaim:
		// A recovery has to take its survivor even from a claim that is being deleted. The model then keeps an older copy.
		gone, leader := &o.places[action.Ordinal], o.placeOf(o.leader)
		if !o.holds(func(p *place) bool { return p != gone && p.disk.Cluster.String() == status.ClusterID }) &&
			(leader == gone || leader.disk.ID != o.survivor) {
			o.t.Fatalf("claim %d holds the only copy that lasts", action.Ordinal)
		}
	}
	return nil
}
