package plugin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/kv"
	"quorate.dev/quorate/raftnode/membership"
)

func (s *session) newRestore() *cobra.Command {
	var (
		p   patience
		yes bool
	)
	command := s.command(&cobra.Command{
		Use:   "restore NAME FILE",
		Short: "Replace a cluster's data with a backup, or with a snapshot of etcd",
		Long: "Replace a cluster's data with a backup, or with a snapshot of etcd. The file is verified here and again in a\n" +
			"pod before anything changes. A cluster that has been founded needs a confirmation.",
		Example: "  kubectl raft restore demo demo.backup",
	}, 2, 2, func(ctx context.Context, args []string) error { return s.restore(ctx, args[0], args[1], yes, p) })
	p.addFlags(command)
	command.Flags().BoolVarP(&yes, "yes", "y", false, "Restore over the cluster's data without asking")
	return command
}

func (s *session) restore(ctx context.Context, name, path string, yes bool, p patience) error {
	backup, err := kv.OpenBackup(path)
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	defer func() { _ = backup.Close() }()
	s.say("Verified %s", path)

	cluster, first, err := s.awaitStage(ctx, name, p)
	if err != nil {
		return err
	}
	if id := cluster.Status.ClusterID; id != "" {
		s.say("This replaces ALL DATA of %s/%s (cluster %s) with the backup. Whatever is not in the backup is lost.", cluster.Namespace, cluster.Name, id)
		s.say("Service stops until %s has loaded it. The other members lose their volumes, and join again.", first.name)
		if !yes {
			if err := s.confirm(ctx, cluster); err != nil {
				return err
			}
		}
	}

	successor := membership.ClusterID(1 + rand.Uint64N(math.MaxUint64-1))
	s.say("Sending it to %s", first.name)
	sending, cancel := within(ctx, p.timeout)
	defer cancel()
	if err := first.client.Stage(sending, first.target(), successor, plan.NewMember(cluster, first.status.ID, first.name), backup); err != nil {
		return fmt.Errorf("%s did not take the backup, so nothing was changed: %w", first.name, cmp.Or(context.Cause(sending), err))
	}
	return s.request(ctx, cluster, v1alpha1.Request{Kind: v1alpha1.RequestRestore, Members: []string{first.name}, Successor: successor.String()}, p)
}

// awaitStage finds the node that is to take the backup. It waits, as a restore often follows at once on the
// creation of its cluster.
func (s *session) awaitStage(ctx context.Context, name string, p patience) (*v1alpha1.RaftCluster, *node, error) {
	ctx, cancel := within(ctx, p.timeout)
	defer cancel()
	for said := ""; ; {
		cluster, err := s.get(ctx, name)
		if err == nil {
			err = mayRequest(cluster, v1alpha1.RequestRestore)
		}
		if err != nil {
			return nil, nil, cmp.Or(context.Cause(ctx), err)
		}
		nodes, err := s.nodes(ctx, cluster)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, cmp.Or(context.Cause(ctx), err)
		}
		why := "it has no pod yet"
		for _, n := range nodes {
			if apierrors.IsForbidden(n.err) {
				return nil, nil, n.err
			}
			unfit := unfitToStage(cluster, n)
			if unfit == "" {
				return cluster, n, nil
			} else if n == nodes[0] {
				why = n.name + ": " + unfit
			}
		}
		if why != said {
			said = why
			s.say("Waiting for a pod of %s that can take it; %s", cluster.Name, why)
		}
		if pause(ctx, watchEvery) != nil {
			return nil, nil, fmt.Errorf("%w, and nothing was changed; %s", context.Cause(ctx), why)
		}
	}
}

// unfitToStage says why a node cannot become the first voter of a restored cluster, if so.
func unfitToStage(cluster *v1alpha1.RaftCluster, n *node) string {
	switch status := n.status; {
	case status == nil:
		return n.err.Error()
	case n.ordinal >= int(*cluster.Spec.WithDefaults().Replicas) || status.Draining:
		return "it is leaving"
	case slices.Contains(cluster.Spec.NeverLead, int32(n.ordinal)):
		return "spec.neverLead names it"
	case status.State == membership.Corrupt || status.State == membership.Unusable || status.State == membership.Removed:
		return "it is " + string(status.State)
	case stuck(cluster) && status.Cluster.String() == cluster.Status.Request.Successor:
		// It stopped in the middle of the last restore.
	case status.Cluster != 0 && status.Cluster.String() != cluster.Status.ClusterID && !slices.Contains(cluster.Status.Predecessors, status.Cluster.String()):
		return "it holds cluster " + status.Cluster.String()
	}
	return ""
}
