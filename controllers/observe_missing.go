package controllers

import (
	"context"
	"slices"
	"strings"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
)

// overdueAfter is how long a pod is missing before the operator asks why. Most are there within a second.
const overdueAfter = 3 * time.Second

// observeMissing adds the pods that the StatefulSet has not made.
func (p *pass) observeMissing(ctx context.Context) error {
	p.seen.Missing = map[int]plan.Absence{}
	var failures []eventsv1.Event
	asked := false
	for ordinal := range min(p.seen.StatefulSet.Replicas, v1alpha1.MaxReplicas) {
		if p.pods[ordinal] != nil {
			continue
		}
		absence := plan.Absence{Since: p.now}
		if before, known := p.missing[ordinal]; known {
			absence.Since = before.Since
		}
		if !asked && p.now.Sub(absence.Since) >= overdueAfter {
			failures, asked = p.failuresToCreate(ctx), true
		}
		for _, failure := range failures {
			if what, why, _ := strings.Cut(failure.Note, " error: "); strings.Contains(what, "Pod "+objects.PodName(p.cluster, ordinal)+" ") {
				absence.Problem = why
			}
		}
		p.seen.Missing[ordinal] = absence
	}
	p.missing = p.seen.Missing
	return nil
}

// failuresToCreate gives the StatefulSet's Events of that kind, the newest last. Nothing else tells that admission
// or a quota refuses a pod or its claim. They only explain a wait, so the pass goes on without them.
func (p *pass) failuresToCreate(ctx context.Context) []eventsv1.Event {
	var list eventsv1.EventList
	if err := p.uncached.List(ctx, &list, client.InNamespace(p.cluster.Namespace),
		client.MatchingFields{"regarding.uid": string(p.set.UID), "reason": "FailedCreate"}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not read why a pod is missing")
	}
	slices.SortStableFunc(list.Items, func(a, b eventsv1.Event) int {
		return a.DeprecatedLastTimestamp.Compare(b.DeprecatedLastTimestamp.Time)
	})
	return list.Items
}
