package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

// recovery is one run of the recover command.
type recovery struct {
	*session
	command    *cobra.Command
	lost, dirs []string
	address    string
}

func newRecoverCommand() *cobra.Command {
	r := &recovery{session: &session{}}
	r.command = r.clusterCommand(&cobra.Command{
		Use:   "recover [--lost MEMBER,...]",
		Short: "Go on from one survivor, after a quorum is lost for good",
		Long: "Make the survivor with the most complete log the only voter of a new cluster. This is the last resort.\n" +
			"Without --lost, it only shows what it would do and what can be lost. " + memberHelp,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, _ *session, _ []string) error { return r.online(ctx) })
	flags := r.command.Flags()
	flags.StringSliceVar(&r.lost, "lost", nil, "confirm, by naming every `MEMBER,...` that is lost for good")
	flags.StringArrayVar(&r.dirs, "data-dir", nil, "work offline, on the `directory` of a stopped survivor; repeat for each")
	flags.StringVar(&r.address, "address", "", "with --data-dir: the survivor's peer address from now on")
	r.command.MarkFlagsMutuallyExclusive("data-dir", "endpoints")
	online := r.command.RunE
	r.command.RunE = func(command *cobra.Command, args []string) error {
		switch r.out = command.OutOrStdout(); {
		case len(r.dirs) > 0:
			return r.offline()
		case r.address != "":
			return errors.New("--address needs --data-dir")
		}
		return online(command, args)
	}
	return r.command
}

func (r *recovery) online(ctx context.Context) error {
	// A survivor that was named and is left out could hold the best log, so each must answer.
	var nodes []remote
	for _, address := range r.endpoints {
		node, err := r.reach(ctx, address)
		if err != nil {
			return fmt.Errorf("%w; give only survivors as --endpoints", err)
		}
		nodes = append(nodes, node)
	}
	nodes = slices.DeleteFunc(r.discover(ctx, nodes), func(node remote) bool {
		state := node.status.State
		return state == membership.Blank || state == membership.Corrupt || state == membership.Unusable
	})
	if _, err := r.confirm(statusesOf(nodes)); err != nil {
		return err
	}

	successor := newClusterID()
	if err := fence(ctx, successor, nodes); err != nil {
		return err
	}
	// Only now have their logs stopped growing.
	for i, node := range nodes {
		var err error
		if nodes[i].status, err = node.Status(ctx); err != nil {
			return errors.Join(fmt.Errorf("%s: %w", node.address, err), unfence(ctx, nodes))
		}
	}
	plan, err := membership.PlanRecovery(statusesOf(nodes))
	if err != nil {
		return errors.Join(err, unfence(ctx, nodes))
	}
	isSurvivor := func(node remote) bool { return node.status.ID == plan.Survivor.ID }
	survivor := nodes[slices.IndexFunc(nodes, isSurvivor)]
	self, known := survivor.status.Configuration.Member(survivor.status.ID)
	if !known {
		self = survivor.member()
	}
	if err := survivor.Recover(ctx, survivor.target(), successor, self); err != nil {
		return fmt.Errorf("%s: %w; the survivors are fenced, so run the command again", survivor.address, err)
	}
	r.endpoints = []string{survivor.address}
	if _, err := r.confirmedLeader(ctx); err != nil {
		return err
	}
	r.printf("Recovered: %s is the only voter of cluster %s. %s\n", survivor.address, successor, verdict(plan))
	r.explainFenced(slices.DeleteFunc(nodes, isSurvivor))
	return nil
}

func (r *recovery) offline() error {
	if _, _, err := net.SplitHostPort(r.address); err != nil && r.address != "" {
		return err
	}
	var statuses []membership.Status
	dirOf := map[membership.ID]string{}
	for _, dir := range r.dirs {
		status, err := raftnode.InspectDirectory(dir)
		if err != nil {
			return err
		}
		if earlier, twice := dirOf[status.ID]; twice {
			return fmt.Errorf("%s and %s are the same member", earlier, dir)
		}
		status.Name = dir
		statuses, dirOf[status.ID] = append(statuses, status), dir
	}
	plan, err := r.confirm(statuses)
	if errors.Is(err, membership.ErrQuorumAnswers) {
		return errors.New("these directories form a read and a write quorum, so they need no recovery: start them")
	} else if err != nil {
		return err
	}
	successor, dir := newClusterID(), dirOf[plan.Survivor.ID]
	self, err := raftnode.RecoverDirectory(dir, successor, r.address)
	if err == nil {
		r.printf("Recovered: %s is the only voter of cluster %s. %s\nStart it at %s. Empty the other directories before you start and add their nodes.\n",
			printable(dir), successor, verdict(plan), printable(self.Address))
	}
	return err
}

// confirm shows the plan, and fails unless --lost names exactly the members that it gives up.
func (r *recovery) confirm(survivors []membership.Status) (membership.Recovery, error) {
	plan, err := membership.PlanRecovery(survivors)
	if err != nil {
		return plan, err
	}
	members := plan.Survivor.Configuration.AllMembers()
	name, lost := namer(members), slices.Sorted(slices.Values(idsOf(plan.Lost)))
	for _, s := range survivors {
		r.printf("Survivor %s has entry %d of round %d.\n", name(s.ID), s.Last.Index, s.Last.Ballot.Round)
	}
	r.printf("%s goes on as the only voter of a new cluster, and keeps a copy of its data. Any other survivor must rejoin empty.\n"+
		"Lost: %s. %s\nIf the lost members are only cut off, they and their clients go on as a second cluster.\n",
		name(plan.Survivor.ID), joinNames(lost, name), verdict(plan))

	named, err := findEach(members, r.lost)
	if err != nil {
		return plan, err
	}
	if !r.command.Flags().Changed("lost") || !slices.Equal(slices.Sorted(slices.Values(idsOf(named))), lost) {
		var ids []string
		for _, id := range lost {
			ids = append(ids, id.String())
		}
		return plan, fmt.Errorf("nothing has changed; to go ahead, name exactly the lost members: --lost=%s", strings.Join(ids, ","))
	}
	return plan, nil
}

func verdict(plan membership.Recovery) string {
	if plan.MayLoseWrites {
		return "Acknowledged writes can be lost: the survivors are not a read quorum."
	}
	return "No acknowledged write is lost: the survivors are a read quorum."
}

func statusesOf(nodes []remote) []membership.Status {
	statuses := make([]membership.Status, len(nodes))
	for i, node := range nodes {
		statuses[i] = node.status
	}
	return statuses
}
