package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

const memberHelp = "A MEMBER is an id, a peer address or a name."

func newAddCommand() *cobra.Command {
	return clusterCommand(&cobra.Command{
		Use:   "add PEER_ADDR...",
		Short: "Add blank nodes as learners, and wait until they have caught up",
		Args:  cobra.MinimumNArgs(1),
	}, add)
}

func add(ctx context.Context, s *session, addresses []string) error {
	newcomers, err := s.reachEach(ctx, addresses)
	if err != nil {
		return err
	}
	err = s.change(ctx, func(next *membership.Configuration) error {
		for _, newcomer := range newcomers {
			switch {
			case next.Has(newcomer.status.ID):
			case newcomer.status.State != membership.Blank:
				return fmt.Errorf("%s has been in cluster %s: start it on an empty directory", newcomer.address, newcomer.status.Cluster)
			default:
				next.Members = append(next.Members, newcomer.member())
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.withLeader(ctx, func(leader remote) error {
		for _, newcomer := range newcomers {
			if !leader.status.ProgressOf(newcomer.status.ID).CaughtUp {
				return membership.Refuse(membership.LearnerBehind, "%s was added, and is still catching up", newcomer.address)
			}
		}
		s.printf("Every new learner has caught up.\n")
		return nil
	})
}

func newVotersCommand() *cobra.Command {
	var rule ruleFlags
	command := clusterCommand(&cobra.Command{
		Use:   "voters MEMBER...",
		Short: "Make exactly these members vote, in one transition",
		Long:  "Make exactly these members vote, in one transition; the others become learners. The rule is a majority\nunless flags choose another. " + memberHelp,
		Args:  cobra.MinimumNArgs(1),
	}, func(ctx context.Context, s *session, names []string) error {
		return setVoters(ctx, s, names, &rule)
	})
	rule.define(command)
	return command
}

func setVoters(ctx context.Context, s *session, names []string, rule *ruleFlags) error {
	return s.change(ctx, func(next *membership.Configuration) error {
		voters, err := findEach(next.Members, names)
		if err != nil {
			return err
		}
		configured, err := rule.configure(next.Members, voters)
		if err == nil {
			*next = *configured
		}
		return err
	})
}

func newRemoveCommand() *cobra.Command {
	return clusterCommand(&cobra.Command{
		Use:   "remove MEMBER...",
		Short: "Remove members, in one transition",
		Long:  "Remove members, in one transition. Their data directories are of no more use. " + memberHelp,
		Args:  cobra.MinimumNArgs(1),
	}, func(ctx context.Context, s *session, names []string) error {
		return s.change(ctx, func(next *membership.Configuration) error { return remove(next, names) })
	})
}

func remove(next *membership.Configuration, names []string) error {
	leavers, err := findEach(next.Members, names)
	if err != nil {
		return err
	}
	leaves := func(id membership.ID) bool { return slices.Contains(idsOf(leavers), id) }
	next.Members = slices.DeleteFunc(next.Members, func(m membership.Member) bool { return leaves(m.ID) })
	switch voters := next.Rules.Voters(); {
	case !slices.ContainsFunc(voters, leaves):
	case !next.Rules.Equal(quorum.Majority(voters...)):
		return errors.New("the rule is not a majority, so first give one without those voters: use `raftnode voters`")
	case !slices.ContainsFunc(next.Members, func(m membership.Member) bool { return next.IsVoter(m.ID) }):
		return errors.New("that would leave no voter")
	default:
		next.Rules = quorum.Majority(slices.DeleteFunc(voters, leaves)...)
	}
	return nil
}

// change applies an edit to the leader's configuration, and plans it anew after each refusal that may pass.
func (s *session) change(ctx context.Context, edit func(next *membership.Configuration) error) error {
	return s.withLeader(ctx, func(leader remote) error {
		present := leader.status.Configuration
		if !leader.status.Settled {
			return membership.Refuse(membership.ChangeInFlight, "the leader is busy with an election or another change")
		}
		next := membership.Configuration{Members: slices.Clone(present.Members), Rules: present.Rules}
		if err := edit(&next); err != nil {
			return err
		}
		outcome, err := leader.Change(ctx, leader.target(),
			membership.Change{Base: leader.status.ConfigurationIndex, Members: next.Members, Rules: next.Rules})
		switch {
		case err != nil:
			return err
		case outcome == membership.Aborted:
			return errors.New("the transition was aborted, because its voters stopped answering; the earlier ones are back")
		case next.Rules.Equal(present.Rules):
			s.printf("Committed: %d members, the same voters.\n", len(next.Members))
		default:
			s.printf("Committed: %d members; %s transition from %d to %d voters.\n", len(next.Members),
				membership.KindOf(present.Rules, next.Rules), len(present.Rules.Voters()), len(next.Rules.Voters()))
		}
		return nil
	})
}

func newTransferCommand() *cobra.Command {
	return clusterCommand(&cobra.Command{
		Use:   "transfer-leader [MEMBER]",
		Short: "Move leadership to a voter, or to the best one",
		Long:  "Move leadership to a voter, or to the best one. Writes are held meanwhile. " + memberHelp,
		Args:  cobra.MaximumNArgs(1),
	}, func(ctx context.Context, s *session, names []string) error {
		return s.withLeader(ctx, func(leader remote) error {
			var to membership.Member
			if len(names) > 0 {
				var err error
				if to, err = find(leader.status.Configuration.AllMembers(), names[0]); err != nil {
					return err
				}
			}
			if err := leader.Transfer(ctx, leader.target(), to.ID); err != nil {
				return err
			}
			s.printf("Leadership has moved.\n")
			return nil
		})
	})
}
