package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

func newBootstrapCommand() *cobra.Command {
	var rule ruleFlags
	command := adminCommand(&cobra.Command{
		Use:   "bootstrap (--tls-dir DIR | --insecure) PEER_ADDR...",
		Short: "Found a cluster of blank nodes",
		Long: "Found a cluster with these blank nodes as its voters, and wait until it has a leader. The members reach\n" +
			"each other at these addresses. Repeating the command is harmless, and finishes one that was cut short.",
		Args: cobra.MinimumNArgs(1),
	}, &session{}, func(ctx context.Context, s *session, addresses []string) error {
		return bootstrap(ctx, s, addresses, &rule)
	})
	rule.define(command)
	return command
}

func bootstrap(ctx context.Context, s *session, addresses []string, rule *ruleFlags) error {
	founders, err := s.reachEach(ctx, addresses)
	if err != nil {
		return err
	}
	cluster, first, err := founding(founders, rule)
	if err != nil {
		return err
	}
	for _, founder := range founders {
		if first != nil {
			err := founder.Found(ctx, admin.Target{Cluster: cluster, Member: founder.status.ID}, first.Members, first.Rules)
			if err != nil {
				return fmt.Errorf("%s: %w", founder.address, err)
			}
		}
	}
	s.endpoints = addresses
	leader, err := s.confirmedLeader(ctx)
	if err == nil {
		s.printf("Cluster %s is founded; %s leads.\n", cluster, leader.address)
	}
	return err
}

func newClusterID() membership.ClusterID { return membership.ClusterID(rand.Uint64() | 1) }

// founding gives a new cluster only if every node is blank. Otherwise it gives the one that they began, with its
// first configuration unless a leader has taken over from there.
func founding(founders []remote, rule *ruleFlags) (membership.ClusterID, *membership.Configuration, error) {
	begun := slices.IndexFunc(founders, func(r remote) bool { return r.status.ConfigurationIndex > 0 })
	if begun >= 0 {
		status := founders[begun].status
		for _, founder := range founders {
			if !status.Configuration.Has(founder.status.ID) {
				return 0, nil, fmt.Errorf("%s already belongs to cluster %s, and %s does not: use `raftnode add`",
					founders[begun].address, status.Cluster, founder.address)
			}
		}
		if status.ConfigurationIndex > 1 {
			return status.Cluster, nil, nil
		}
		return status.Cluster, &status.Configuration, nil
	}
	cluster := newClusterID()
	var members []membership.Member
	for _, founder := range founders {
		members = append(members, founder.member())
		if founder.status.Cluster != 0 {
			return 0, nil, fmt.Errorf("%s is not blank: it has begun to join cluster %s", founder.address, founder.status.Cluster)
		}
	}
	first, err := rule.configure(members, members)
	return cluster, first, err
}
