package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func newStatusCommand() *cobra.Command {
	var asJSON, local bool
	command := clusterCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the members, as the leader sees them if there is one",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, s *session, _ []string) error {
		node, err := s.reach(ctx, s.endpoints...)
		if err != nil {
			return err
		}
		if !local {
			if leader, err := s.leaderOf(ctx, node); err == nil {
				node = leader
			}
		}
		if asJSON {
			encoder := json.NewEncoder(s.out)
			encoder.SetIndent("", "  ")
			return encoder.Encode(node.status)
		}
		return printStatus(s.out, &node.status)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print everything, as JSON")
	command.Flags().BoolVar(&local, "local", false, "show the endpoint's own view")
	return command
}

func printStatus(out io.Writer, status *membership.Status) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	// The table keeps the first error, and Flush gives it.
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	configuration := &status.Configuration
	members := configuration.AllMembers()
	name := namer(members)

	line("Node:\t%s (%s), %s", printable(status.Name), status.ID, status.State)
	if status.Problem != "" {
		line("Problem:\t%s", printable(status.Problem))
	}
	if len(members) == 0 {
		return table.Flush()
	}
	line("Cluster:\t%s, committed through entry %d", status.Cluster, status.Commit)
	for side := configuration; side != nil; side = side.Next {
		line("Elects:\t%s", side.Rules.Read.Format(name))
		line("Commits:\t%s", side.Rules.Write.Format(name))
	}
	if transition := configuration.Transition; transition.Index > 0 {
		line("Transition:\t%s, %d to %d voters, %s", transition.Kind, len(transition.From), len(transition.To), status.Outcome)
	}
	if status.State == membership.Leader {
		healthy := func(id membership.ID) bool { return status.ProgressOf(id).CaughtUp }
		line("Tolerates:\tthe loss of any %d", max(quorum.Tolerance(configuration.Rules, healthy, name), 0))
	}
	line("\nID\tNAME\tADDRESS\tROLE\tHEALTH")
	for _, member := range members {
		line("%s\t%s\t%s\t%s\t%s", member.ID, printable(member.Name), printable(member.Address),
			roleOf(status, member), healthOf(status, member.ID))
	}
	return table.Flush()
}

func roleOf(status *membership.Status, member membership.Member) string {
	switch {
	case member.ID == status.Leader:
		return "leader"
	case !status.Configuration.IsVoter(member.ID):
		return "learner"
	case member.NeverLead:
		return "voter, never leads"
	}
	return "voter"
}

func healthOf(status *membership.Status, id membership.ID) string {
	switch progress := status.ProgressOf(id); {
	case status.State != membership.Leader:
		return "unknown"
	case !progress.Answering:
		return fmt.Sprintf("silent for %.1f s", progress.SilentFor.Seconds())
	case progress.ReceivingSnapshot:
		return "receiving a snapshot"
	case !progress.CaughtUp:
		return fmt.Sprintf("%d entries behind", progress.Lag)
	case progress.Draining:
		return "shutting down"
	}
	return "healthy"
}
