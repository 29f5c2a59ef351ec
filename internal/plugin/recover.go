package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// recovery is what a forced recovery would do, by pod.
type recovery struct {
	membership.Recovery
	cluster *v1alpha1.RaftCluster
	nodes   []*node
	lost    []string
	// from is the cluster that the survivors hold.
	from string
}

func (s *session) newRecover() *cobra.Command {
	var (
		p           patience
		lost        []string
		dryRun, yes bool
	)
	command := s.command(&cobra.Command{
		Use:   "recover NAME",
		Short: "Bring back a cluster whose quorum is lost for good, from the best survivor",
		Long: "Bring back a cluster whose quorum is lost for good, from the survivor with the most complete log.\n" +
			"It first shows who is lost, who goes on and what can be lost with that, and then asks.",
		Example: "  kubectl raft recover demo --dry-run\n  kubectl raft recover demo --lost demo-1,demo-2 --yes",
	}, 1, 1, func(ctx context.Context, args []string) error {
		r, err := s.planRecovery(ctx, args[0], lost)
		if err != nil {
			return err
		}
		if err := s.print(r.page()); err != nil || dryRun {
			return err
		}
		if err := mayRequest(r.cluster, v1alpha1.RequestRecover); err != nil {
			return err
		}
		if !yes {
			if err := s.confirm(ctx, r.cluster); err != nil {
				return err
			}
			// A prompt can wait for long, and members come and go.
			if _, err := s.planRecovery(ctx, args[0], r.lost); err != nil {
				return fmt.Errorf("that no longer holds, so nothing was changed: %w", err)
			}
		}
		return s.request(ctx, r.cluster, v1alpha1.Request{Kind: v1alpha1.RequestRecover, Members: r.lost}, p)
	})
	p.addFlags(command)
	command.Flags().StringSliceVar(&lost, "lost", nil, "The pods whose members are lost. The default is all that do not answer with their data")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "Only show what would be done")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "Go ahead without asking")
	return command
}

func (s *session) planRecovery(ctx context.Context, name string, lost []string) (*recovery, error) {
	cluster, err := s.get(ctx, name)
	if err != nil {
		return nil, err
	}
	if lost, err = podNames(cluster, lost); err != nil {
		return nil, err
	}
	nodes, err := s.nodes(ctx, cluster)
	if err := cmp.Or(err, noneAnswers(nodes)); err != nil {
		return nil, err
	}
	return newRecovery(cluster, nodes, lost)
}

// newRecovery plans from those that answer. If any are named as lost, they must be just those that are.
func newRecovery(cluster *v1alpha1.RaftCluster, nodes []*node, named []string) (r *recovery, err error) {
	r = &recovery{cluster: cluster, nodes: nodes}
	var survivors []membership.Status
	for _, n := range nodes {
		if n.status != nil {
			survivors = append(survivors, *n.status)
		}
	}
	r.from = plan.RecoverFrom(cluster.Status.ClusterID, cluster.Status.Predecessors, survivors)
	survivors = slices.DeleteFunc(survivors, func(s membership.Status) bool { return s.Cluster.String() != r.from })
	switch r.Recovery, err = membership.PlanRecovery(survivors); {
	case errors.Is(err, membership.ErrNoSurvivor):
		return nil, fmt.Errorf("%w: bring a volume back, or use kubectl raft restore", err)
	case errors.Is(err, membership.ErrQuorumAnswers):
		return nil, fmt.Errorf("%w: to give one member a new volume, use kubectl raft replace", err)
	case err != nil:
		return nil, err
	}
	for _, member := range r.Lost {
		// A member and its replacement share a name.
		if !r.survives(member.Name) && !slices.Contains(r.lost, member.Name) {
			r.lost = append(r.lost, member.Name)
		}
	}
	for _, n := range nodes {
		// It may have joined after the survivor's last configuration, and hold more. One that holds an earlier id is
		// named so that the operator does not go back to it, should the survivor be lost meanwhile.
		if (n.status == nil || (r.goesBack() || n.status.HasLog()) && !r.survives(n.name)) && !slices.Contains(r.lost, n.name) {
			r.lost = append(r.lost, n.name)
		}
	}
	slices.SortFunc(r.lost, byName)
	for _, name := range named {
		if r.survives(name) {
			return nil, fmt.Errorf("%s answers with its data, so it is not lost", name)
		} else if !slices.Contains(r.lost, name) {
			r.lost = append(r.lost, name)
		}
	}
	for _, name := range r.lost {
		if len(named) > 0 && !slices.Contains(named, name) {
			return nil, fmt.Errorf("%s is no survivor either (%s): bring it back, or add it to --lost", name, r.finding(name))
		}
	}
	if len(r.lost) == 0 && r.goesBack() {
		return nil, errors.New("every pod holds the earlier id, and a recovery must name one as lost: raise spec.replicas by one, and run this again")
	} else if len(r.lost) == 0 {
		return nil, fmt.Errorf("every member answers, so none can be given up: see kubectl raft status %s", cluster.Name)
	}
	return r, nil
}

func (r *recovery) node(name string) *node {
	if at := slices.IndexFunc(r.nodes, func(n *node) bool { return n.name == name }); at >= 0 {
		return r.nodes[at]
	}
	return &node{err: errors.New("there is no such pod")}
}

func (r *recovery) survives(name string) bool {
	status := r.node(name).status
	return status != nil && status.HasLog() && status.Cluster.String() == r.from
}

// goesBack reports whether the survivors hold one of the cluster's earlier ids.
func (r *recovery) goesBack() bool { return r.from != r.cluster.Status.ClusterID }

// finding says what was found in a pod.
func (r *recovery) finding(name string) string {
	switch n := r.node(name); {
	case n.status == nil:
		return "it does not answer: " + n.err.Error()
	case r.survives(name):
		return fmt.Sprintf("its log ends at entry %d, of round %d", n.status.Last.Index, n.status.Last.Ballot.Round)
	case n.status.State == membership.Corrupt || n.status.State == membership.Unusable:
		return fmt.Sprintf("its disk is %s: %s", n.status.State, n.status.Problem)
	case n.status.HasLog():
		return "its disk holds cluster " + n.status.Cluster.String()
	}
	return "its disk is empty"
}

func (r *recovery) page() *page {
	p := &page{}
	p.line("%s/%s (cluster %s) has no quorum.", r.cluster.Namespace, r.cluster.Name, r.cluster.Status.ClusterID)
	names := slices.Clone(r.lost)
	for _, n := range r.nodes {
		names = append(names, n.name)
	}
	slices.SortFunc(names, byName)
	rows := [][]string{{"POD", "FATE", "FOUND"}}
	var silent []string
	for _, name := range slices.Compact(names) {
		fate := "joins empty"
		if name == r.Survivor.Name {
			fate = "goes on"
		} else if slices.Contains(r.lost, name) {
			if fate = "LOST"; r.node(name).status == nil {
				silent = append(silent, name)
			}
		}
		rows = append(rows, []string{name, fate, r.finding(name)})
	}
	p.table(rows)
	p.line("")
	p.line("A forced recovery will:")
	p.line("  1. Stop service on every member that answers, and give up %s.", list(r.lost))
	p.line("  2. Make %s, which has the most complete log, the only voter of a new cluster id. It keeps a copy of its data.", r.Survivor.Name)
	p.line("  3. Delete the volumes of all other members, which then join empty, up to %s.", count(*r.cluster.Spec.WithDefaults().Replicas, "replica"))
	p.line("")
	p.line("What can be lost:")
	switch {
	case r.goesBack():
		p.line("  ALL WRITES TO CLUSTER %s that %s lacks: no survivor holds that cluster, and %s holds the earlier id %s.",
			r.cluster.Status.ClusterID, r.Survivor.Name, r.Survivor.Name, r.from)
	case stuck(r.cluster) && r.cluster.Status.Request.Chosen != nil && !r.MayLoseWrites:
		p.line("  ACKNOWLEDGED WRITES that %s took after it was chosen to go on, if there were any.", r.cluster.Status.Request.Chosen.Name)
	case r.MayLoseWrites:
		p.line("  ACKNOWLEDGED WRITES after entry %d, if there were any: only the lost members would hold them.", r.Survivor.Last.Index)
	default:
		p.line("  No acknowledged write: the survivors form a read quorum, so %s holds them all.", r.Survivor.Name)
	}
	if silent != nil {
		p.line("  All on the volumes of %s, which may be only cut off. Clients cut off with them may go on writing there.", list(silent))
	}
	p.line("  The history of revisions, so watchers must read again.")
	return p
}

// byName orders the names of pods by their ordinals.
func byName(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
