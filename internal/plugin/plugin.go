// Package plugin is `kubectl raft`. It reads a cluster through the API server, and reaches its nodes by
// port-forward. It changes no member, pod or volume itself: it asks the planner, through spec.request.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"quorate.dev/quorate/internal/version"
)

// Options connect the plugin to its surroundings.
type Options struct {
	In       io.Reader
	Out, Err io.Writer
	// Dial opens a connection to a pod's peer port. The default is a port-forward.
	Dial func(context.Context, *corev1.Pod) (net.Conn, error)
}

// Run runs one command line, and gives the exit code: as with kubectl, 1 for any failure.
func Run(ctx context.Context, args []string, options Options) int {
	s := &session{Options: options, loading: clientcmd.NewDefaultClientConfigLoadingRules(), links: map[string]*link{}}
	defer s.hangUp()
	root := s.newRoot()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	prefix := "error"
	if refusal, direct := err.(*apierrors.StatusError); direct && refusal.ErrStatus.Reason != "" { //nolint:errorlint // a wrapped one has our own words first
		prefix = fmt.Sprintf("Error from server (%s)", refusal.ErrStatus.Reason)
	}
	for line := range strings.Lines(prefix + ": " + err.Error()) {
		s.note("%s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
	}
	return 1
}

func (s *session) newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-raft",
		Short:         "Watch and look after Quorate clusters",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl raft"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(s.In)
	root.SetOut(s.Out)
	root.SetErr(s.Err)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help' for usage", err, command.CommandPath())
	})
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&s.overrides, root.PersistentFlags(), names)
	root.PersistentFlags().StringVar(&s.loading.ExplicitPath, "kubeconfig", "", "Path to the kubeconfig file to use")

	root.AddCommand(s.newStatus(), s.newPlan(), s.newBackup(), s.newRestore(), s.newRecover(),
		s.newReplace(), s.newRestart(), s.newTransfer(),
		&cobra.Command{
			Use: "version", Short: "Print the plugin's version", Args: cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error {
				_, err := fmt.Fprintln(s.Out, "kubectl raft", version.Version)
				return err
			},
		})
	return root
}

// command completes one that talks to Kubernetes, and takes from least to most arguments.
func (s *session) command(command *cobra.Command, least, most int, run func(context.Context, []string) error) *cobra.Command {
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return errors.New("wrong number of arguments; usage: kubectl raft " + command.Use)
		}
		return nil
	}
	command.ValidArgsFunction = s.complete
	command.RunE = func(_ *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		return run(command.Context(), args)
	}
	return command
}
