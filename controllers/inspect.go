package controllers

import (
	"cmp"
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

// Inspect gives what the operator would see of a cluster in Kubernetes, without the word of its nodes. It only
// reads, and reads no Secret. The StatefulSet's template counts as the one that the spec asks for, because only
// the operator knows its own default image.
func Inspect(ctx context.Context, api client.Client, cluster *v1alpha1.RaftCluster) (*plan.Observation, error) {
	r := &reconciler{Settings: Settings{MemberImage: "default"}, api: api, uncached: api}
	p := &pass{reconciler: r, memory: &memory{}, now: time.Now(), cluster: cluster}
	if err := p.observeOwned(ctx); err != nil {
		return nil, err
	}
	if err := cmp.Or(p.listPods(ctx), p.observeClaims(ctx), p.observeTemplate(ctx)); err != nil {
		return nil, err
	}
	if p.set != nil {
		p.template = &p.set.Spec.Template
	}
	if len(cluster.Status.Predecessors) > 0 {
		// That is in a Secret, which the operator keeps so.
		if err := p.seen.Fence.UnmarshalText([]byte(cluster.Status.ClusterID)); err != nil {
			return nil, err
		}
	}
	if err := p.observePods(ctx); err != nil {
		return nil, err
	}
	return &p.seen, nil
}
