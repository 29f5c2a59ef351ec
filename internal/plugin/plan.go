package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/internal/plugin/forecast"
)

// proposal is a spec as the API server would store it.
type proposal struct {
	// live is nil if there is no such cluster yet.
	live, wanted *v1alpha1.RaftCluster
	assumptions  []string
}

func (s *session) newPlan() *cobra.Command {
	var (
		output   format
		file     string
		replicas int32
	)
	command := &cobra.Command{
		Use:   "plan [NAME] [--replicas N] [-f FILE]",
		Short: "Show what the operator would do for a new spec, without doing it",
		Long: "Run the operator's own planner ahead, from the cluster as it is now, and show each step with the fault\n" +
			"tolerance after it. Nothing changes. The exit code is 1 if the cluster would not become Ready.",
		Example: "  kubectl raft plan demo --replicas 5\n  kubectl raft plan -f demo.yaml\n  helm template demo ./chart | kubectl raft plan demo -f -",
	}
	command.Flags().VarP(&output, "output", "o", "The form of the output: json")
	command.Flags().StringVarP(&file, "filename", "f", "", "A manifest that holds the RaftCluster, or - for the standard input")
	command.Flags().Int32Var(&replicas, "replicas", 0, "The number of replicas to plan for")
	return s.command(command, 0, 1, func(ctx context.Context, args []string) (err error) {
		var (
			name    string
			scaleTo *int32
			p       *proposal
		)
		if len(args) > 0 {
			name = bareName(args[0])
		}
		if command.Flags().Changed("replicas") {
			scaleTo = &replicas
		}
		switch {
		case file != "":
			p, err = s.proposeFile(ctx, name, file, scaleTo)
		case name != "":
			p, err = s.proposeScale(ctx, name, scaleTo)
		default:
			err = errors.New("name a cluster, or give -f FILE")
		}
		if err != nil {
			return err
		}
		r, err := s.forecast(ctx, p)
		if err != nil {
			return err
		}
		if output != "" {
			return cmp.Or(s.printJSON(r), r.failure())
		}
		return cmp.Or(s.print(r.page()), r.failure())
	})
}

func (s *session) proposeScale(ctx context.Context, name string, replicas *int32) (*proposal, error) {
	live, err := s.get(ctx, name)
	if err != nil {
		return nil, err
	}
	p := &proposal{live: live, wanted: live.DeepCopy()}
	if replicas != nil {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, *replicas))
		err = s.api.Patch(ctx, p.wanted, patch, client.DryRunAll)
	}
	return p, err
}

// proposeFile puts the file's spec in place of the cluster's. What an autoscaler or this plugin writes stays,
// unless the file names it.
func (s *session) proposeFile(ctx context.Context, name, path string, replicas *int32) (p *proposal, err error) {
	manifest, err := s.readManifest(path, name)
	if err != nil {
		return nil, err
	}
	if own := manifest.GetNamespace(); s.namespaceGiven && own != "" && own != s.namespace {
		return nil, fmt.Errorf("the manifest is for namespace %q, and --namespace is %q", own, s.namespace)
	}
	s.namespace = cmp.Or(manifest.GetNamespace(), s.namespace)
	manifest.SetNamespace(s.namespace)
	if manifest.Object["spec"] == nil {
		manifest.Object["spec"] = map[string]any{}
	}
	if _, fits := manifest.Object["spec"].(map[string]any); !fits {
		return nil, errors.New("the manifest's spec must be a map of fields")
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		p, err = s.dryRun(ctx, manifest.DeepCopy(), replicas)
		return err
	})
	return p, err
}

func (s *session) dryRun(ctx context.Context, manifest *unstructured.Unstructured, replicas *int32) (*proposal, error) {
	p, spec := &proposal{wanted: &v1alpha1.RaftCluster{}}, manifest.Object["spec"].(map[string]any)
	if replicas != nil {
		spec["replicas"] = int64(*replicas)
	}
	// A manifest from `kubectl get` names a version of the object, perhaps of an earlier one.
	manifest.SetUID("")
	manifest.SetResourceVersion("")
	strict := client.FieldValidation(metav1.FieldValidationStrict)
	live, err := s.get(ctx, manifest.GetName())
	if apierrors.IsNotFound(err) {
		err = s.api.Create(ctx, manifest, client.DryRunAll, strict)
	} else if err == nil {
		p.live = live
		if spec["replicas"] == nil {
			spec["replicas"] = int64(*live.Spec.WithDefaults().Replicas)
			p.assumptions = append(p.assumptions, fmt.Sprintf("The manifest names no replicas, so they stay at %d.", spec["replicas"]))
		}
		if spec["request"] == nil && live.Spec.Request != nil {
			spec["request"] = live.Spec.Request
		}
		manifest.SetResourceVersion(live.ResourceVersion)
		err = s.api.Update(ctx, manifest, client.DryRunAll, strict)
	}
	if err != nil {
		return nil, err
	}
	return p, runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, p.wanted)
}

func (s *session) forecast(ctx context.Context, p *proposal) (*planReport, error) {
	seen, nodes, err := s.look(ctx, p.wanted)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(seen.Pods, func(pod plan.Pod) bool { return pod.Ready }) {
		if err := noneAnswers(nodes); err != nil {
			return nil, fmt.Errorf("a plan starts from what the members say, and %w", err)
		}
	}
	in := forecast.Input{Cluster: p.wanted, Seen: seen, Now: time.Now()}
	// Only the operator knows its default image. Any stand-in shows whether the template changes.
	const defaultImage = "default"
	template, err := objects.Template(p.wanted, defaultImage)
	if err != nil {
		template = &corev1.PodTemplateSpec{} // the observation says what is wrong
	} else if p.live != nil {
		was, err := objects.Template(p.live, defaultImage)
		in.NewTemplate = err == nil && objects.TemplateHash(was) != objects.TemplateHash(template)
	}
	var all corev1.NodeList
	if err := s.api.List(ctx, &all, client.MatchingLabels(template.Spec.NodeSelector)); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	in.Hosts, in.HostsRead = openHosts(all.Items, &p.wanted.Spec, &template.Spec), len(all.Items) > 0
	return newPlanReport(p, in), nil
}

// openHosts gives the topologies of those Kubernetes nodes that do not repel the pod.
func openHosts(all []corev1.Node, spec *v1alpha1.RaftClusterSpec, pod *corev1.PodSpec) []map[string]string {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(logr.Discard(), &taint, true)
		})
	}
	var hosts []map[string]string
	for i := range all {
		// Kubernetes taints a node that is not ready.
		if host := &all[i]; !host.Spec.Unschedulable && !slices.ContainsFunc(host.Spec.Taints, repels) {
			hosts = append(hosts, controllers.TopologyOf(host, spec))
		}
	}
	return hosts
}
