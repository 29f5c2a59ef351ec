package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/internal/plugin/forecast"
)

// planReport is what `plan` shows, and its form under --output.
type planReport struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Replicas  int32  `json:"replicas"`
	// Now is absent if there is no such cluster yet.
	Now *standing `json:"now,omitempty"`
	forecast.Forecast
	Assumptions []string `json:"assumptions,omitempty"`
}

type standing struct {
	Voters         int32                    `json:"voters"`
	Learners       int32                    `json:"learners"`
	FaultTolerance *v1alpha1.FaultTolerance `json:"faultTolerance,omitempty"`
}

func newPlanReport(p *proposal, in forecast.Input) *planReport {
	r := &planReport{
		Name: p.wanted.Name, Namespace: p.wanted.Namespace, Replicas: *p.wanted.Spec.WithDefaults().Replicas,
		Forecast: forecast.Run(in), Assumptions: p.assumptions,
	}
	assume := func(format string, args ...any) { r.Assumptions = append(r.Assumptions, fmt.Sprintf(format, args...)) }
	if p.live != nil {
		now := plan.Summarize(p.live, in.Seen, plan.Plan{}, in.Now).Status
		r.Now = &standing{now.Voters, now.Learners, now.FaultTolerance}
	}
	var places, down []string
	for _, place := range r.Placements {
		where := place.Pod + " on " + place.Node
		if len(in.Hosts) == 0 {
			where = place.Pod
		}
		if place.Zone != "" {
			where += " in " + place.Zone
		}
		places = append(places, where)
	}
	if places != nil && len(in.Hosts) == 0 {
		assume("No open Kubernetes node could be listed, so each new pod gets one of its own, in the emptiest zone in use: %s.", list(places))
	} else if places != nil {
		assume("New pods spread over zones and nodes, whatever room or affinity those have: %s.", list(places))
	}
	for _, pod := range in.Seen.Pods {
		if pod.HostDown || pod.Problem != "" {
			down = append(down, fmt.Sprintf("%s (%s)", objects.PodName(p.wanted, pod.Ordinal), cmp.Or(pod.Problem, "its node is down")))
		}
	}
	if down != nil {
		assume("What is down stays down, until a step replaces it or gives it a new template: %s.", list(down))
	}
	if slices.ContainsFunc(r.Steps, func(step forecast.Step) bool { return step.Reason == plan.Founding }) {
		assume("The cluster id is a stand-in: the real one is random.")
	}
	if slices.ContainsFunc(r.Steps, func(step forecast.Step) bool { return step.Reason == plan.Expanding }) {
		assume("The StorageClass can expand volumes.")
	}
	if p.live != nil && p.live.Spec.Paused && !p.wanted.Spec.Paused {
		assume("The pod template was not edited during the pause. If it was, the pods restart too.")
	}
	if len(r.Steps) > 0 {
		assume("Each pod that starts catches up, and nothing else fails.")
	}
	return r
}

func (r *planReport) page() *page {
	p := &page{}
	row := func(step string, s standing, action string) []string {
		survives := "-"
		if t := s.FaultTolerance; t != nil {
			survives = fmt.Sprintf("%s, %s, %s", count(t.Members, "member"), count(t.Nodes, "node"), count(t.Zones, "zone"))
		}
		return []string{step, fmt.Sprint(s.Voters), fmt.Sprint(s.Learners), survives, action}
	}
	rows := [][]string{{"STEP", "VOTERS", "LEARNERS", "SURVIVES THE LOSS OF", "ACTION"}}
	if r.Now == nil {
		p.line("Plan for %s/%s, a new cluster of %s. Nothing has been changed.", r.Namespace, r.Name, count(r.Replicas, "replica"))
	} else {
		p.line("Plan for %s/%s with %s. Nothing has been changed.", r.Namespace, r.Name, count(r.Replicas, "replica"))
		rows = append(rows, row("now", *r.Now, ""))
	}
	for i, step := range r.Steps {
		action := step.Message
		if step.Wait != "" {
			action = "after " + step.Wait + ": " + action
		}
		rows = append(rows, row(strconv.Itoa(i+1), standing{step.Voters, step.Learners, step.FaultTolerance}, action))
	}
	if len(rows) > 1 {
		p.table(rows)
	}
	if len(r.Assumptions) > 0 {
		p.line("")
		p.line("Assumed:")
		for _, assumption := range r.Assumptions {
			p.line("  %s", assumption)
		}
	}
	p.line("")
	switch {
	case r.Outcome != forecast.Ready:
		p.line("Result: %s: %s", strings.Join(slices.DeleteFunc([]string{string(r.Outcome), string(r.Reason)}, func(s string) bool { return s == "" }), ", "), r.Message)
	case len(r.Steps) == 0:
		p.line("Result: Ready, with no change to members, pods or volumes.")
	default:
		p.line("Result: Ready after %s.", count(len(r.Steps), "step"))
	}
	return p
}

func (r *planReport) failure() error {
	if r.Outcome == forecast.Stalled || r.Outcome == forecast.Waiting {
		return fmt.Errorf("%s would not become Ready (%s)", r.Name, r.Reason)
	}
	return nil
}
