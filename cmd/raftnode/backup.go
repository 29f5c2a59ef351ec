package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/kv"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	// copyTimeout is the default --timeout of the commands that move all the data.
	copyTimeout = time.Hour
	// electionGrace is how long a backup waits for a leader.
	electionGrace = 10 * time.Second
)

func newBackupCommand() *cobra.Command {
	return (&session{timeout: copyTimeout}).clusterCommand(&cobra.Command{
		Use:   "backup FILE",
		Short: "Write a consistent, verified copy of the data to a file",
		Long:  "Write a consistent copy of the data to a file, while writes go on. An earlier backup of that name is\nreplaced only once the new one is verified.",
		Args:  cobra.ExactArgs(1),
	}, func(ctx context.Context, s *session, args []string) error {
		info, err := raftnode.SaveBackup(args[0], func(w io.Writer) error {
			electing, cancel := context.WithTimeout(ctx, electionGrace)
			defer cancel()
			leader, err := s.confirmedLeader(electing)
			if err != nil {
				return err
			}
			return leader.Backup(ctx, leader.target(), w)
		})
		if err == nil {
			s.printf("Saved and verified %s, through index %d.\n", printable(args[0]), info.Index)
		}
		return err
	})
}

// confirmedLeader gives a leader that a write quorum has just answered.
func (s *session) confirmedLeader(ctx context.Context) (found remote, err error) {
	err = s.withLeader(ctx, func(leader remote) error {
		found = leader
		_, err := leader.Observe(ctx, leader.target())
		return err
	})
	return found, err
}

func newRestoreCommand() *cobra.Command {
	var (
		rule    ruleFlags
		replace bool
	)
	command := adminCommand(&cobra.Command{
		Use:   "restore FILE PEER_ADDR...",
		Short: "Found a cluster with the data of a backup",
		Long: "Found a new cluster with the data of a backup, and with these blank nodes as its voters.\n" +
			"FILE may also come from `etcdctl snapshot save`, of Quorate or of etcd.\n" +
			"With --replace-data they may be in a cluster: the first takes the backup in place of its data, and the\n" +
			"other members stop serving until they are emptied and added again.",
		Args: cobra.MinimumNArgs(2),
	}, &session{timeout: copyTimeout}, func(ctx context.Context, s *session, args []string) error {
		return restore(ctx, s, args[0], args[1:], &rule, replace)
	})
	rule.define(command)
	command.Flags().BoolVar(&replace, "replace-data", false, "confirm that the data which these nodes hold is to be replaced")
	return command
}

func restore(ctx context.Context, s *session, path string, addresses []string, rule *ruleFlags, replace bool) error {
	file, err := kv.OpenBackup(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	nodes, err := s.reachEach(ctx, addresses)
	if err != nil {
		return err
	}
	if err := s.checkReplaceable(ctx, nodes, replace); err != nil {
		return err
	}
	first, voters := nodes[0], []membership.Member{nodes[0].member()}
	var joiners []string
	var stopped []remote
	for _, node := range nodes[1:] {
		if node.status.Cluster != 0 {
			stopped = append(stopped, node)
		} else {
			voters, joiners = append(voters, node.member()), append(joiners, node.address)
		}
	}
	if _, err := rule.configure(voters, voters); err != nil {
		return err
	}

	successor := newClusterID()
	if err := first.Stage(ctx, first.target(), successor, first.member(), file); err != nil {
		return fmt.Errorf("%s did not take the backup, and nothing has changed: %w", first.address, err)
	}
	if err := fence(ctx, successor, append(slices.Clone(stopped), first)); err != nil {
		return err
	}
	if err := first.Restore(ctx, first.target(), successor); err != nil {
		return fmt.Errorf("%s: %w; run the command again, with --replace-data", first.address, err)
	}
	s.endpoints = []string{first.address}
	if _, err := s.confirmedLeader(ctx); err != nil {
		return err
	}
	s.printf("Cluster %s holds the backup; %s leads.\n", successor, first.address)
	if len(joiners) > 0 {
		if err = add(ctx, s, joiners); err == nil {
			err = setVoters(ctx, s, append(s.endpoints[:1:1], joiners...), rule)
		}
	}
	s.explainFenced(stopped)
	if err != nil {
		return fmt.Errorf("the data is restored, so finish with `raftnode add` and `raftnode voters`: %w", err)
	}
	return nil
}

// checkReplaceable also refuses to leave part of the old cluster serving.
func (s *session) checkReplaceable(ctx context.Context, nodes []remote, replace bool) error {
	for _, node := range nodes {
		if node.status.Cluster != 0 && !replace {
			return fmt.Errorf("%s holds the data of cluster %s: to replace it, add --replace-data", node.address, node.status.Cluster)
		}
	}
	if all := s.discover(ctx, nodes); len(all) > len(nodes) {
		return fmt.Errorf("%s is a member too, and would go on serving the old data: name it, or stop it", all[len(nodes)].address)
	}
	return nil
}
