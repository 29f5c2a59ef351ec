package controllers

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// observeFence reads the Secret that tells starting pods which cluster they may serve.
func (p *pass) observeFence(ctx context.Context) (err error) {
	status := &p.cluster.Status
	if r := status.Request; len(status.Predecessors) == 0 && (r == nil || r.Successor == "" || r.Phase != v1alpha1.RequestRunning) {
		// Most clusters never have one, and should not ask the API server for it in every pass.
		if err := p.api.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: p.cluster.Name + objects.FenceSecret}, &corev1.Secret{}); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if p.fenceSecret, err = getOwned[corev1.Secret](ctx, p, p.reader(), objects.FenceSecret); p.fenceSecret == nil {
		return err
	}
	if text := p.fenceSecret.Data[objects.FenceKey]; len(text) > 0 && p.seen.Fence.UnmarshalText(text) != nil {
		// No cluster has this id, so the planner writes the right one.
		p.seen.Fence = ^membership.ClusterID(0)
	}
	return nil
}

func (p *pass) fenceAtStart(ctx context.Context, only membership.ClusterID) error {
	var data map[string][]byte
	if only != 0 {
		data = map[string][]byte{objects.FenceKey: []byte(only.String())}
	}
	_, err := keep(ctx, p, p.fenceSecret, objects.FenceSecret, func(secret *corev1.Secret) { objects.SetSecret(p.cluster, secret, data) })
	return err
}

func (p *pass) fence(ctx context.Context, targets []plan.Target, only membership.ClusterID) error {
	var sideBySide errgroup.Group
	for _, target := range targets {
		sideBySide.Go(func() error {
			return p.call(ctx, target, nil, func(ctx context.Context, node admin.Backend, to admin.Target) error {
				return node.Fence(ctx, to, only)
			})
		})
	}
	return sideBySide.Wait()
}

// refound has all the time that is left of the pass, since the node first keeps a copy of its data.
func (p *pass) refound(ctx context.Context, action plan.Refound) error {
	if err := p.fence(ctx, []plan.Target{action.Target}, action.Successor); err != nil {
		return err
	}
	node, err := p.fleet.Node(action.Self.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", err.Error(), errOutdated)
	}
	to := admin.Target{Cluster: action.Target.Cluster, Member: action.Target.Member}
	if action.Restore {
		return node.Restore(ctx, to, action.Successor)
	}
	return node.Recover(ctx, to, action.Successor, action.Self)
}
