// Package forecast runs the operator's planner ahead of time. It starts from a real observation, and carries each
// action out on a model of Kubernetes and Raft in which everything that can work does so at once. It is pure.
package forecast

import (
	"fmt"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	// Horizon is how long the planner may wait in vain. It is past each of its own default waits.
	Horizon = 15 * time.Minute
	// maxActions is well above what restarting and replacing the largest cluster takes.
	maxActions = 2000
)

// Outcome is how a forecast ends.
type Outcome string

// The outcomes.
const (
	// Ready: the cluster matches the spec.
	Ready Outcome = "Ready"
	// Stalled: it cannot, until something else changes.
	Stalled Outcome = "Stalled"
	// Waiting: the planner still waits after Horizon.
	Waiting Outcome = "Waiting"
	// Unknown: the rest depends on what the model cannot know.
	Unknown Outcome = "Unknown"
)

// Input is where a forecast starts.
type Input struct {
	// Cluster has the spec to forecast, and the present status.
	Cluster *v1alpha1.RaftCluster
	Seen    *plan.Observation
	// NewTemplate: the spec asks for another pod template than the StatefulSet has.
	NewTemplate bool
	// Hosts are the topologies of the Kubernetes nodes that take new pods. With none, each new pod gets a node
	// of its own, beside one that the cluster uses.
	Hosts []map[string]string
	// HostsRead: Kubernetes nodes could be read, open or not, so the labels of those that run members are known.
	HostsRead bool
	Now       time.Time
}

// Forecast is what the operator would do.
type Forecast struct {
	Steps   []Step      `json:"steps"`
	Outcome Outcome     `json:"outcome"`
	Reason  plan.Reason `json:"reason,omitempty"`
	Message string      `json:"message,omitempty"`
	// Placements are where the model put pods on new volumes.
	Placements []Placement `json:"placements,omitempty"`
}

// Step is one action, and the cluster after it.
type Step struct {
	Reason  plan.Reason `json:"reason"`
	Message string      `json:"message"`
	// Transition is Direct or Joint, if the step changes the voters or the rule.
	Transition membership.Kind `json:"transition,omitempty"`
	// Wait is how long the planner waits before it, if it does.
	Wait string `json:"wait,omitempty"`

	Voters   int32 `json:"voters"`
	Learners int32 `json:"learners"`
	// FaultTolerance is nil while the healthy voters form no quorum.
	FaultTolerance *v1alpha1.FaultTolerance `json:"faultTolerance,omitempty"`
}

// Placement is where a new pod is assumed to run.
type Placement struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	Zone string `json:"zone,omitempty"`
}

// Run gives the forecast. It changes nothing in the input.
func Run(in Input) Forecast {
	m := newModel(in)
	f := Forecast{Steps: []Step{}}
	end := func(outcome Outcome, reason plan.Reason, message string) Forecast {
		f.Outcome, f.Reason, f.Message, f.Placements = outcome, reason, message, m.placements
		return f
	}
	var waited time.Duration
	for actions := 0; actions < maxActions; {
		m.settle()
		m.base.StatefulSet.Outdated = in.NewTemplate
		seen := m.observe()
		next := plan.Next(m.cluster, seen, m.now)
		summary := plan.Summarize(m.cluster, seen, next, m.now)
		if in.NewTemplate && !summary.KeepTemplate {
			in.NewTemplate = false
			m.updateTemplate()
			continue
		}
		status := summary.Status
		m.cluster.Status = status
		if len(f.Steps) > 0 && waited == 0 {
			last := &f.Steps[len(f.Steps)-1]
			last.Voters, last.Learners, last.FaultTolerance = status.Voters, status.Learners, status.FaultTolerance
		}
		switch {
		case m.unreadable:
			return end(Unknown, "", "what follows depends on what the members' disks hold, and no member answers")
		case next.Reason == plan.InvalidQuorum && m.lacksLabels(in):
			return end(Unknown, "", "quorum.hierarchical goes by the labels of Kubernetes nodes, and no open one could be listed")
		case next.Action == nil && next.Reason == "":
			return end(Ready, "", "")
		case next.Action == nil && waited < Horizon:
			m.now, waited = m.now.Add(next.After), waited+next.After
			continue
		case next.Stalled:
			return end(Stalled, next.Reason, next.Message)
		case next.Action == nil:
			return end(Waiting, next.Reason, next.Message)
		}

		step := Step{Reason: next.Reason, Message: next.Message}
		if change, is := next.Action.(plan.Change); is && !change.Change.Rules.Equal(m.config.Rules) {
			step.Transition = membership.KindOf(m.config.Rules, change.Change.Rules)
		}
		if !m.carryOut(next.Action) {
			return end(Unknown, next.Reason, "the model ends at this step: "+next.Message)
		}
		actions++
		if _, touch := next.Action.(plan.Touch); touch || next.Reason == plan.StampingClaims {
			continue
		}
		if waited >= time.Second {
			step.Wait = waited.Round(time.Second).String()
		}
		f.Steps, waited = append(f.Steps, step), 0
	}
	return end(Unknown, "", fmt.Sprintf("the planner has not come to rest after %d actions", maxActions))
}

// lacksLabels reports whether the rule needs a label that the model has only failed to see.
func (m *model) lacksLabels(in Input) bool {
	rule := m.cluster.Spec.Quorum.Hierarchical
	if rule == nil || len(m.hosts) > 0 || in.HostsRead && len(in.Seen.Pods) > 0 {
		return false
	}
	for _, p := range m.places {
		for _, key := range rule.TopologyKeys {
			if _, labelled := p.topology[key]; p.topology != nil && !labelled {
				return true
			}
		}
	}
	return false
}

// carryOut reports whether the model knows the action.
func (m *model) carryOut(action plan.Action) bool {
	switch action := action.(type) {
	case plan.Record:
		action.Apply(&m.cluster.Status)
	case plan.StampClaims:
		for _, claim := range action.Claims {
			m.places[claim.Ordinal].claim.Stamp = claim.Stamp
		}
	case plan.Resize:
		if action.UID == "" {
			m.base.StatefulSet = plan.StatefulSet{Object: plan.Object{UID: m.uid()}, MemoryLimit: m.base.MemoryLimit, ClaimSize: m.size()}
		}
		m.base.StatefulSet.Replicas = action.Replicas
	case plan.OrphanPods:
		m.base.StatefulSet = plan.StatefulSet{}
	case plan.ExpandClaim:
		m.places[action.Ordinal].claim.Requested = action.Size
	case plan.Touch:
		m.base.StatefulSet.Touched = action.Token
	case plan.Found:
		for _, target := range action.Targets {
			if m.index == 0 {
				m.index, m.config = 1, membership.Configuration{Cluster: target.Cluster, Members: action.Members, Rules: action.Rules}
			}
			disk := m.places[target.Ordinal].disk
			disk.State, disk.Cluster = membership.Follower, target.Cluster
		}
	case plan.Change:
		m.change(action.Change)
	case plan.Transfer:
		m.leader = action.To
	case plan.DeleteClaim:
		m.places[action.Ordinal].claim.Terminating = true
	case plan.DeletePod:
		p := &m.places[action.Ordinal]
		// A new template is taken to cure a pod that crashes.
		p.down = p.down && (p.pod.HostDown || !p.pod.Outdated)
		p.pod = nil
	default:
		return false
	}
	return true
}

func (m *model) updateTemplate() {
	m.base.StatefulSet.MemoryLimit = m.base.MemoryLimit
	for i := range m.places {
		if pod := m.places[i].pod; pod != nil {
			pod.Outdated = true
		}
	}
}

func (m *model) change(change membership.Change) {
	m.index++
	if !change.Rules.Equal(m.config.Rules) {
		m.config.Transition = membership.Transition{
			Index: m.index, Kind: membership.KindOf(m.config.Rules, change.Rules), From: m.config.Rules.Voters(), To: change.Rules.Voters(),
		}
	}
	m.config.Members, m.config.Rules = change.Members, change.Rules
}
