package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
)

// fieldManager owns spec.request and nothing else, so that Helm and GitOps tools leave that alone.
const fieldManager = "kubectl-raft"

// session is one run of a command.
type session struct {
	Options
	loading   *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides

	api       client.Client
	namespace string
	// namespaceGiven: it comes from a flag, and not from the kubeconfig.
	namespaceGiven bool

	mu sync.Mutex
	// links are the open connections, by pod name.
	links map[string]*link
}

func (s *session) connect() error {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(s.loading, &s.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no kubeconfig was found: set KUBECONFIG, or give --kubeconfig")
	} else if err != nil {
		return err
	}
	if s.namespace, s.namespaceGiven, err = loader.Namespace(); err != nil {
		return err
	}
	config.QPS = -1 // the API server's own fairness applies
	config.WarningHandler = rest.NewWarningWriter(s.Err, rest.WarningWriterOptions{Deduplicate: true})
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return err
	}
	api, err := client.New(config, client.Options{Scheme: kinds})
	if err != nil {
		return err
	}
	s.api = client.WithFieldOwner(api, fieldManager)
	if s.Dial == nil {
		s.Dial, err = portForward(config)
	}
	return err
}

// get reads a RaftCluster. As in kubectl, the name may follow its kind, as in raft/demo.
func (s *session) get(ctx context.Context, name string) (*v1alpha1.RaftCluster, error) {
	cluster := &v1alpha1.RaftCluster{}
	err := s.api.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: bareName(name)}, cluster)
	if meta.IsNoMatchError(err) {
		return nil, errors.New("this Kubernetes cluster has no RaftCluster resource: install Quorate, or choose another --context")
	}
	return cluster, err
}

func bareName(name string) string {
	kind, rest, _ := strings.Cut(name, "/")
	kind = strings.TrimSuffix(strings.ToLower(kind), "."+v1alpha1.GroupVersion.Group)
	if rest != "" && slices.Contains([]string{"raft", "raftcluster", "raftclusters"}, kind) {
		return rest
	}
	return name
}

// podNames checks that each word is the name or the ordinal of one of the cluster's pods, and gives their names.
func podNames(cluster *v1alpha1.RaftCluster, words []string) ([]string, error) {
	var names []string
	for _, word := range words {
		name := strings.TrimPrefix(strings.TrimSpace(word), "pod/")
		if !strings.Contains(name, "-") {
			name = cluster.Name + "-" + name
		}
		ordinal, named := objects.Ordinal(cluster, name, objects.PodName)
		replicas := int(*cluster.Spec.WithDefaults().Replicas)
		member := slices.ContainsFunc(cluster.Status.Members, func(m v1alpha1.Member) bool { return m.Name == name })
		if !named || ordinal >= replicas && !member {
			return nil, fmt.Errorf("%q is not one of the %d pods of %s, which are named as in %s", word, replicas, cluster.Name, objects.PodName(cluster, 0))
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// complete offers clusters for the first argument, and then what the command's usage names.
func (s *session) complete(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 && !strings.Contains(command.Use, "POD") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	var clusters v1alpha1.RaftClusterList
	if s.connect() != nil || s.api.List(command.Context(), &clusters, client.InNamespace(s.namespace)) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var words []string
	for _, cluster := range clusters.Items {
		if len(args) == 0 {
			words = append(words, cluster.Name)
		} else if cluster.Name == bareName(args[0]) {
			for ordinal := range int(cluster.Status.Replicas) {
				words = append(words, objects.PodName(&cluster, ordinal))
			}
		}
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}
