package raftnode

import (
	"context"
	"io"
	"iter"

	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// backend serves the admin API. It adds one thing to the node's own methods: it checks whom a call was meant for.
type backend struct {
	node *Node
}

// check lets a blank node pass with any cluster: it belongs to none, so it can harm none.
func (b backend) check(target admin.Target) error {
	status := b.node.Status()
	if target.Member != status.ID || status.Cluster != 0 && target.Cluster != status.Cluster {
		return membership.Refuse(membership.WrongNode, "this is member %s of cluster %s, not member %s of cluster %s",
			status.ID, status.Cluster, target.Member, target.Cluster)
	}
	return nil
}

func (b backend) Status(context.Context) (membership.Status, error) { return b.node.Status(), nil }

func (b backend) Watch(ctx context.Context) iter.Seq2[membership.Status, error] {
	return func(yield func(membership.Status, error) bool) {
		b.node.Watch(ctx)(func(status membership.Status) bool { return yield(status, nil) })
	}
}

func (b backend) Observe(ctx context.Context, target admin.Target) (membership.Status, error) {
	if err := b.check(target); err != nil {
		return membership.Status{}, err
	}
	return b.node.Observe(ctx)
}

func (b backend) Found(ctx context.Context, target admin.Target, members []membership.Member, rules quorum.Rules) error {
	// The core checks the cluster, and has the better refusal for it.
	if err := b.check(admin.Target{Cluster: b.node.Status().Cluster, Member: target.Member}); err != nil {
		return err
	}
	return b.node.Found(ctx, target.Cluster, members, rules)
}

func (b backend) Change(ctx context.Context, target admin.Target, change membership.Change) (membership.Outcome, error) {
	if err := b.check(target); err != nil {
		return "", err
	}
	return b.node.Change(ctx, change)
}

func (b backend) Transfer(ctx context.Context, target admin.Target, to membership.ID) error {
	if err := b.check(target); err != nil {
		return err
	}
	return b.node.Transfer(ctx, to)
}

func (b backend) Introduce(_ context.Context, target admin.Target, addresses map[membership.ID]string) error {
	if err := b.check(target); err != nil {
		return err
	}
	b.node.transport.Introduce(addresses)
	return nil
}

func (b backend) Backup(ctx context.Context, target admin.Target, w io.Writer) error {
	if err := b.check(target); err != nil {
		return err
	}
	return b.node.Backup(ctx, w)
}

func (b backend) Stage(ctx context.Context, target admin.Target, successor membership.ClusterID, self membership.Member, backup io.Reader) error {
	if err := b.check(target); err != nil {
		return err
	}
	return b.node.Stage(ctx, successor, self, backup)
}

func (b backend) Fence(_ context.Context, target admin.Target, only membership.ClusterID) error {
	if err := b.check(target); err != nil {
		return err
	}
	return b.node.Fence(only)
}

func (b backend) Recover(ctx context.Context, target admin.Target, successor membership.ClusterID, self membership.Member) error {
	if err := b.checkBeforeOrAfter(target, successor); err != nil {
		return err
	}
	return b.node.Recover(ctx, successor, self)
}

func (b backend) Restore(ctx context.Context, target admin.Target, successor membership.ClusterID) error {
	if err := b.checkBeforeOrAfter(target, successor); err != nil {
		return err
	}
	return b.node.Restore(ctx, successor)
}

// checkBeforeOrAfter lets a call be repeated once it has moved the node to its new cluster.
func (b backend) checkBeforeOrAfter(target admin.Target, successor membership.ClusterID) error {
	if b.check(admin.Target{Cluster: successor, Member: target.Member}) == nil {
		return nil
	}
	return b.check(target)
}
