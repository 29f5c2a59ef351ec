package controllers

import (
	"context"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
)

// label brings the pods' labels and the budget into line with the members. The budget rises before the labels
// change and falls after, so that it never allows more than either state does.
func (p *pass) label(ctx context.Context, summary plan.Summary) error {
	var before, after []string
	for _, pod := range p.seen.Pods {
		name, labels := objects.PodName(p.cluster, pod.Ordinal), pod.Labels
		if labels.InBudget() {
			before = append(before, name)
		}
		if i := slices.IndexFunc(summary.Labels, func(change plan.PodLabels) bool { return change.UID == pod.UID }); i >= 0 {
			labels = summary.Labels[i].Labels
		}
		if labels.InBudget() {
			after = append(after, name)
		}
	}
	minAvailable := summary.MinAvailable
	if p.budget != nil && p.budget.Spec.MinAvailable != nil {
		minAvailable = max(minAvailable, p.budget.Spec.MinAvailable.IntValue())
	}
	if len(summary.Labels) > 0 {
		if err := p.keepBudget(ctx, minAvailable, slices.Concat(before, after)); err != nil {
			return err
		}
	}

	var writes errgroup.Group
	for _, change := range summary.Labels {
		// A null removes a label.
		labels := fields{v1alpha1.RoleLabel: nil, v1alpha1.LeaderLabel: nil, v1alpha1.ServingLabel: strconv.FormatBool(!change.OutOfService)}
		if change.Role != "" {
			labels[v1alpha1.RoleLabel] = change.Role
		}
		if change.Leader {
			labels[v1alpha1.LeaderLabel] = "true"
		}
		writes.Go(func() error {
			return client.IgnoreNotFound(p.patch(ctx, p.pods[change.Ordinal], plan.Object{UID: change.UID}, fields{"metadata": fields{"labels": labels}}))
		})
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	return p.keepBudget(ctx, summary.MinAvailable, after)
}

func (p *pass) keepBudget(ctx context.Context, minAvailable int, voterPods []string) (err error) {
	p.budget, err = keep(ctx, p, p.budget, "", func(budget *policyv1.PodDisruptionBudget) {
		objects.SetBudget(p.cluster, budget, minAvailable, voterPods)
	})
	return unlessWithheld(err)
}
