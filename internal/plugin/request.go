package plugin

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
)

// patience holds the flags that say how long a command follows its request.
type patience struct {
	wait    bool
	timeout time.Duration
}

func (p *patience) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&p.wait, "wait", true, "Wait until the work is done and the cluster is Ready")
	command.Flags().DurationVar(&p.timeout, "timeout", 30*time.Minute, "How long to wait; 0 is for ever. The work goes on regardless")
}

// within bounds a wait, and gives its end a cause that says so.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
}

func (s *session) newReplace() *cobra.Command {
	return s.memberCommand(&cobra.Command{
		Use:     "replace NAME POD",
		Short:   "Delete a member's volume, and let a new member take its place",
		Long:    "Delete a member's volume, and let a new member take its place. It waits while the others form no quorum.",
		Example: "  kubectl raft replace demo demo-1",
	}, v1alpha1.RequestReplace, 2, 2)
}

func (s *session) newRestart() *cobra.Command {
	return s.memberCommand(&cobra.Command{
		Use:     "restart NAME [POD...]",
		Short:   "Restart all pods or some, one at a time and the leader last",
		Example: "  kubectl raft restart demo\n  kubectl raft restart demo demo-0 demo-2",
	}, v1alpha1.RequestRestart, 1, 1+v1alpha1.MaxReplicas)
}

func (s *session) newTransfer() *cobra.Command {
	return s.memberCommand(&cobra.Command{
		Use:     "transfer-leader NAME [POD]",
		Short:   "Move leadership to a voter, by default the best one",
		Example: "  kubectl raft transfer-leader demo demo-4",
	}, v1alpha1.RequestTransferLeader, 1, 2)
}

// memberCommand completes a command whose arguments after the cluster are the members of a request.
func (s *session) memberCommand(command *cobra.Command, kind v1alpha1.RequestKind, least, most int) *cobra.Command {
	var p patience
	p.addFlags(command)
	return s.command(command, least, most, func(ctx context.Context, args []string) error {
		cluster, err := s.get(ctx, args[0])
		if err != nil {
			return err
		}
		members, err := podNames(cluster, args[1:])
		if err != nil {
			return err
		}
		return s.request(ctx, cluster, v1alpha1.Request{Kind: kind, Members: members}, p)
	})
}

// mayRequest says why the operator would not take up a request now. One that it cannot must not lie in wait.
func mayRequest(cluster *v1alpha1.RaftCluster, kind v1alpha1.RequestKind) error {
	asked, last := cluster.Spec.Request, cluster.Status.Request
	switch {
	case (kind == v1alpha1.RequestRecover || kind == v1alpha1.RequestRestore) && stuck(cluster):
		// The only way on is another, which the operator takes in its place.
	case kind == v1alpha1.RequestRestore && last != nil && last.Phase == v1alpha1.RequestRunning && last.Chosen != nil:
		// The chosen member may refuse to go on for ever, which looks like progress.
	case last != nil && last.Phase == v1alpha1.RequestRunning:
		return fmt.Errorf("the %s request %s is still running. Wait for it, or withdraw it:\n  %s", last.Kind, last.ID, withdrawal(cluster))
	case asked != nil && (last == nil || last.ID != asked.ID) && !slices.Contains(cluster.Status.PastRequests, asked.ID):
		return fmt.Errorf("the operator has yet to take up the %s request %s. Check that it runs, or withdraw that:\n  %s", asked.Kind, asked.ID, withdrawal(cluster))
	}
	switch {
	case cluster.Spec.Paused:
		return fmt.Errorf("spec.paused is set, so the operator does nothing to %s: unset it first", cluster.Name)
	case *cluster.Spec.WithDefaults().Replicas == 0:
		return fmt.Errorf("%s is stopped: raise spec.replicas from 0 first", cluster.Name)
	case cluster.Status.ClusterID == "" && kind != v1alpha1.RequestRestore:
		return fmt.Errorf("%s has not been founded yet: see kubectl raft status %s", cluster.Name, cluster.Name)
	}
	return nil
}

// stuck reports whether a recovery or a restore has stalled in mid-course.
func stuck(cluster *v1alpha1.RaftCluster) bool {
	last := cluster.Status.Request
	return last != nil && last.Phase == v1alpha1.RequestRunning && last.Successor != "" &&
		meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.Stalled)
}

func withdrawal(cluster *v1alpha1.RaftCluster) string {
	return fmt.Sprintf(`kubectl patch raft %s -n %s --type merge -p '{"spec":{"request":null}}'`, cluster.Name, cluster.Namespace)
}

// request writes a request for the very cluster that was shown, and follows it.
func (s *session) request(ctx context.Context, shown *v1alpha1.RaftCluster, request v1alpha1.Request, p patience) error {
	request.ID, request.ClusterID = strings.ToLower(rand.Text()[:12]), shown.Status.ClusterID
	f := &follower{session: s, id: request.ID, said: map[string]bool{}, shown: map[string]bool{}}
	if p.wait {
		f.newEvents(ctx, shown)
	}
	// Each write of the status is a conflict too, and a busy cluster has many.
	err := retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 20 * time.Millisecond, Jitter: 1}, func() error {
		cluster, err := s.get(ctx, shown.Name)
		if err != nil {
			return err
		}
		if cluster.UID != shown.UID || cluster.Status.ClusterID != request.ClusterID {
			return fmt.Errorf("%s has become another cluster since this command began; nothing was requested", shown.Name)
		}
		if err := mayRequest(cluster, request.Kind); err != nil {
			return err
		}
		f.cluster = cluster.DeepCopy()
		f.cluster.Spec.Request = &request
		return s.api.Patch(ctx, f.cluster, client.MergeFromWithOptions(cluster, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil {
		return err
	}
	if f.cluster.Spec.Request == nil {
		return errors.New("the installed RaftCluster resource has no spec.request: upgrade Quorate")
	}
	s.say("raftcluster.%s/%s: %s requested (%s)", v1alpha1.GroupVersion.Group, shown.Name, request.Kind, request.ID)
	if !p.wait {
		return nil
	}
	ctx, cancel := within(ctx, p.timeout)
	defer cancel()
	return f.follow(ctx)
}

func describeRequest(request *v1alpha1.RequestStatus) string {
	text := fmt.Sprintf("%s (%s) %s", request.Kind, request.ID, request.Phase)
	if request.Message != "" {
		text += ": " + request.Message
	}
	return text
}

// confirm has the user type the cluster's name, since a mere "y" is as easily given for the wrong cluster.
func (s *session) confirm(ctx context.Context, cluster *v1alpha1.RaftCluster) error {
	_, _ = fmt.Fprintf(s.Err, "\nTo go ahead, type the cluster's name (%s): ", inert(cluster.Name))
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(s.In, 1024)).ReadString('\n') // what cannot be read is no consent
		typed <- line
	}()
	select {
	case <-ctx.Done():
	case line := <-typed:
		if strings.TrimSpace(line) == cluster.Name {
			return nil
		} else if strings.HasSuffix(line, "\n") {
			return errors.New("that is not the cluster's name; nothing was changed")
		}
	}
	s.note("")
	return errors.New("not confirmed, so nothing was changed: type the cluster's name, or give --yes")
}
