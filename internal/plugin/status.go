package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// report is what `status` shows, and its form under --output.
type report struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	ClusterID string `json:"clusterID,omitempty"`
	// Live: the members were asked. Otherwise all comes from the resource's status, and a note says why.
	Live  bool     `json:"live"`
	Notes []string `json:"notes,omitempty"`

	Replicas       int32                    `json:"replicas"`
	Leader         string                   `json:"leader,omitempty"`
	Commit         uint64                   `json:"commit,omitempty"`
	Rule           ruleReport               `json:"rule"`
	FaultTolerance *v1alpha1.FaultTolerance `json:"faultTolerance,omitempty"`
	Members        []memberReport           `json:"members"`
	Conditions     []metav1.Condition       `json:"conditions"`
	Transitions    []v1alpha1.Transition    `json:"transitions"`
	Request        *v1alpha1.RequestStatus  `json:"request,omitempty"`
}

type ruleReport struct {
	// Kind is that of the spec.
	Kind string `json:"kind"`
	// Read and Write are those in force. There are two of each in a joint configuration, and both are needed.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
}

// memberReport is a member, or a pod that holds none, and so has no role.
type memberReport struct {
	v1alpha1.Member
	Leader bool   `json:"leader,omitempty"`
	Node   string `json:"node,omitempty"`
	// State is the member's own word.
	State membership.State `json:"state,omitempty"`
	// Lag is how many entries it is behind, if a leader was asked.
	Lag        *uint64 `json:"lag,omitempty"`
	CatchingUp bool    `json:"catchingUp,omitempty"`
	// SnapshotPercent is how much of a snapshot it has been sent, while one is on its way.
	SnapshotPercent uint32 `json:"snapshotPercent,omitempty"`
}

func (s *session) newStatus() *cobra.Command {
	var (
		output format
		watch  bool
	)
	command := s.command(&cobra.Command{
		Use:     "status NAME",
		Short:   "Show a cluster's members, rule, fault tolerance and recent transitions",
		Example: "  kubectl raft status demo\n  kubectl raft status demo --watch",
	}, 1, 1, func(ctx context.Context, args []string) error {
		r, err := s.report(ctx, args[0])
		switch {
		case err != nil:
			return err
		case watch:
			return s.watch(ctx, r, output)
		case output != "":
			return s.printJSON(r)
		}
		return s.print(r.page(time.Now(), nil))
	})
	command.Flags().VarP(&output, "output", "o", "The form of the output: json")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Keep showing changes, and how far members have caught up")
	return command
}

func (s *session) report(ctx context.Context, name string) (*report, error) {
	cluster, err := s.get(ctx, name)
	if err != nil {
		return nil, err
	}
	seen, nodes, err := s.look(ctx, cluster)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err = cmp.Or(err, noneAnswers(nodes)); err != nil {
		r := newReport(cluster, nil, time.Now())
		r.Notes = append(r.Notes, fmt.Sprintf("This is the operator's last report, without lag. The members could not be asked: %v", err))
		return r, nil
	}
	return newReport(cluster, seen, time.Now()), nil
}

// newReport describes a cluster. Without an observation it has only the resource's status to go by.
func newReport(cluster *v1alpha1.RaftCluster, seen *plan.Observation, now time.Time) *report {
	status := cluster.Status
	r := &report{
		Name: cluster.Name, Namespace: cluster.Namespace, ClusterID: status.ClusterID, Live: seen != nil,
		Replicas: *cluster.Spec.WithDefaults().Replicas, Rule: ruleReport{Kind: ruleKind(cluster.Spec.Quorum)},
		Members: []memberReport{}, Conditions: append([]metav1.Condition{}, status.Conditions...), Request: status.Request,
	}
	if status.ObservedGeneration != cluster.Generation {
		r.Notes = append(r.Notes, "The operator has not yet seen the latest spec. If that lasts, check that it runs.")
	}
	if cluster.Spec.Paused {
		r.Notes = append(r.Notes, "spec.paused is set, so the operator changes nothing.")
	}
	if seen != nil {
		// Members and tolerance are then true even while the operator is down.
		status = plan.Summarize(cluster, seen, plan.Plan{}, now).Status
	}
	r.Leader, r.FaultTolerance, r.Transitions = status.Leader, status.FaultTolerance, append([]v1alpha1.Transition{}, status.Transitions...)
	for _, member := range status.Members {
		r.Members = append(r.Members, memberReport{Member: member, Leader: member.Name == status.Leader && member.Healthy})
	}
	if seen != nil {
		r.addPods(cluster, seen.Pods)
		if seen.Leader != nil {
			r.addLeader(seen.Leader)
		}
	}
	return r
}

func (r *report) addPods(cluster *v1alpha1.RaftCluster, pods []plan.Pod) {
	for _, pod := range pods {
		name := objects.PodName(cluster, pod.Ordinal)
		at := slices.IndexFunc(r.Members, func(m memberReport) bool {
			return m.Name == name && (pod.Node == nil || pod.Node.ID == 0 || pod.Node.ID.String() == m.ID)
		})
		if at < 0 {
			other := v1alpha1.Member{Name: name, Zone: pod.Topology[plan.ZoneKey], Reason: cmp.Or(pod.Problem, "it does not answer")}
			if node := pod.Node; node != nil {
				other.ID, other.Version, other.Reason = node.ID.String(), node.Build, cmp.Or(node.Problem, "it is not a member")
			}
			at, r.Members = len(r.Members), append(r.Members, memberReport{Member: other})
		}
		m := &r.Members[at]
		if m.Node = pod.Topology[plan.HostKey]; pod.Node != nil {
			m.State = pod.Node.State
		} else if r.Leader == "" {
			// That there is no leader is said above. This shows why.
			m.Reason = cmp.Or(pod.Problem, "it does not answer")
		}
	}
	slices.SortStableFunc(r.Members, func(a, b memberReport) int { return byName(a.Name, b.Name) })
}

func (r *report) addLeader(leader *membership.Status) {
	r.Commit = leader.Commit
	name := func(id membership.ID) string {
		member, _ := leader.Configuration.Member(id)
		return member.Name
	}
	for side := &leader.Configuration; side != nil; side = side.Next {
		r.Rule.Read = append(r.Rule.Read, inOrder(side.Rules.Read, name).Format(name))
		r.Rule.Write = append(r.Rule.Write, inOrder(side.Rules.Write, name).Format(name))
	}
	for _, progress := range leader.Progress {
		if at := slices.IndexFunc(r.Members, func(m memberReport) bool { return m.ID == progress.ID.String() }); at >= 0 {
			m := &r.Members[at]
			m.Leader, m.Lag, m.CatchingUp = progress.ID == leader.ID, &progress.Lag, progress.Answering && !progress.CaughtUp
			m.SnapshotPercent = progress.SnapshotPercent
		}
	}
}

func ruleKind(rule v1alpha1.Quorum) string {
	switch {
	case rule.Threshold != nil:
		return "threshold"
	case rule.Weighted != nil:
		return "weighted"
	case rule.Hierarchical != nil:
		return "hierarchical"
	case rule.Grid != nil:
		return "grid"
	case rule.Explicit != nil:
		return "explicit"
	}
	return "majority"
}
