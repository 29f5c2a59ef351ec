package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode"
)

// backupAttempts lets a backup outlast a pod that restarts under it.
const backupAttempts = 3

func (s *session) newBackup() *cobra.Command {
	var timeout time.Duration
	command := s.command(&cobra.Command{
		Use:   "backup NAME FILE",
		Short: "Save a consistent, checksummed copy of the data to a file",
		Long: "Save a consistent, checksummed copy of the data, with every write made before the command began.\n" +
			"FILE appears only once it is whole and verified. It replaces an earlier backup, and no other file.",
		Example: "  kubectl raft backup demo demo.backup",
	}, 2, 2, func(ctx context.Context, args []string) error {
		if args[1] == "-" {
			return errors.New("a backup goes to a file, so that it can be verified: give a path")
		}
		ctx, cancel := within(ctx, timeout)
		defer cancel()
		err := s.backup(ctx, args[0], args[1])
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w; %s is as it was", context.Cause(ctx), args[1])
		}
		return err
	})
	command.Flags().DurationVar(&timeout, "timeout", 30*time.Minute, "How long it may take; 0 is for ever")
	return command
}

func (s *session) backup(ctx context.Context, name, path string) error {
	cluster, err := s.get(ctx, name)
	if err != nil {
		return err
	}
	nodes, err := s.nodes(ctx, cluster)
	if err := cmp.Or(err, noneAnswers(nodes)); err != nil {
		return err
	}
	sources := backupSources(cluster, nodes)
	if len(sources) == 0 {
		return fmt.Errorf("no member of %s is ready and has a leader, so none can give a consistent backup: see kubectl raft status %s", cluster.Name, cluster.Name)
	}
	for _, source := range sources[:min(len(sources), backupAttempts)] {
		if err != nil {
			s.note("warning: %v; trying %s", err, source.name)
		}
		var (
			info   raftnode.BackupInfo
			file   tally
			broken error
		)
		info, err = raftnode.SaveBackup(path, func(w io.Writer) error {
			file.Writer = w
			broken = source.client.Backup(ctx, source.target(), &file)
			return broken
		})
		if err == nil {
			s.say("Saved %s from %s: %s through entry %d, verified", path, source.name, describeSize(file.bytes), info.Index)
			return nil
		}
		if broken == nil || file.failed || ctx.Err() != nil {
			return err
		}
		err = fmt.Errorf("%s: %w", source.name, broken)
	}
	return err
}

// backupSources gives the nodes that can give a backup, the best first. The leader has the most to do already.
func backupSources(cluster *v1alpha1.RaftCluster, nodes []*node) []*node {
	sources := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
		return n.status == nil || !n.status.Ready || n.status.Leader == 0 || n.status.Cluster.String() != cluster.Status.ClusterID
	})
	pods := make([]plan.Pod, len(sources))
	for i, n := range sources {
		pods[i].Node = n.status
	}
	leader := plan.LeaderOf(cluster, pods)
	rank := func(n *node) int {
		switch {
		case n.status.Draining || leader != nil && !leader.Node.ProgressOf(n.status.ID).CaughtUp:
			return 2
		case n.status.ID == n.status.Leader:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(sources, func(a, b *node) int { return rank(a) - rank(b) })
	return sources
}

// tally counts what is written, and tells the file's failure from the sender's.
type tally struct {
	io.Writer
	bytes  int64
	failed bool
}

func (t *tally) Write(p []byte) (int, error) {
	n, err := t.Writer.Write(p)
	t.bytes, t.failed = t.bytes+int64(n), err != nil
	return n, err
}

func describeSize(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
