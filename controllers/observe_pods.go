package controllers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/plan"
)

// observePods adds what Kubernetes says of each pod, and of where it runs.
func (p *pass) observePods(ctx context.Context) error {
	current := p.set != nil && p.template != nil && objects.TemplateHash(&p.set.Spec.Template) == objects.TemplateHash(p.template)
	p.seen.StatefulSet.Outdated = p.set != nil && !current
	stranded := map[types.UID]time.Time{}
	for _, ordinal := range slices.Sorted(maps.Keys(p.pods)) {
		pod := p.pods[ordinal]
		seen := plan.Pod{
			Ordinal: ordinal,
			UID:     pod.UID,
			Created: pod.CreationTimestamp.Time,
			Address: addressOf(pod),
			Labels:  labelsOf(pod),
			Running: slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
				return c.Name == objects.Container && c.State.Running != nil
			}),
			Ready:       conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue,
			Terminating: pod.DeletionTimestamp != nil,
			Outdated:    current && objects.Outdated(p.set, pod),
			Problem:     problemOf(pod),
		}
		outOfReach, err := p.place(ctx, pod, &seen)
		if err != nil {
			return err
		}
		if outOfReach && seen.OutOfReachSince.IsZero() {
			stranded[pod.UID] = cmp.Or(p.stranded[pod.UID], p.now)
			seen.OutOfReachSince = stranded[pod.UID]
		}
		p.seen.Pods = append(p.seen.Pods, seen)
	}
	p.stranded = stranded
	return nil
}

// place fills in where a pod runs, and reports whether its host or its volume is out of reach.
func (p *pass) place(ctx context.Context, pod *corev1.Pod, seen *plan.Pod) (outOfReach bool, err error) {
	if pod.Spec.NodeName == "" {
		if conditionOf(pod, corev1.PodScheduled).Reason != corev1.PodReasonUnschedulable {
			return false, nil
		}
		return p.volumeOutOfReach(ctx, p.claims[seen.Ordinal])
	}
	var host corev1.Node
	if err := p.get(ctx, p.reader(), client.ObjectKey{Name: pod.Spec.NodeName}, &host); apierrors.IsNotFound(err) {
		seen.HostDown = true
		return true, nil
	} else if err != nil {
		return false, err
	}
	seen.Topology = TopologyOf(&host, &p.cluster.Spec)
	if ready := readiness(&host); ready.Status != corev1.ConditionTrue {
		seen.HostDown, seen.OutOfReachSince = true, ready.LastTransitionTime.Time
	}
	return seen.HostDown, nil
}

// TopologyOf gives the place of a Kubernetes node, as the planner takes it.
func TopologyOf(host *corev1.Node, spec *v1alpha1.RaftClusterSpec) map[string]string {
	topology := map[string]string{}
	for _, key := range plan.TopologyKeys(spec) {
		if value, labelled := host.Labels[key]; labelled {
			topology[key] = value
		}
	}
	topology[plan.HostKey] = host.Name
	return topology
}

// volumeOutOfReach reports whether a claim's volume is gone, or tied to hosts that take no pods. The scheduler's
// message cannot tell: it names a volume's affinity also when the volume's own host is merely full.
func (p *pass) volumeOutOfReach(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	if claim == nil || claim.Spec.VolumeName == "" {
		return false, nil
	}
	var volume corev1.PersistentVolume
	if err := p.uncached.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return false, nil
	}
	var hosts corev1.NodeList
	if err := p.api.List(ctx, &hosts); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(hosts.Items, func(host corev1.Node) bool {
		return readiness(&host).Status == corev1.ConditionTrue && !host.Spec.Unschedulable && mayHold(&host, volume.Spec.NodeAffinity.Required)
	}), nil
}

// mayHold reports whether a volume's affinity allows a host. A requirement that is not a plain list counts as met,
// which errs on the side of keeping the volume.
func mayHold(host *corev1.Node, affinity *corev1.NodeSelector) bool {
	return slices.ContainsFunc(affinity.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(needs corev1.NodeSelectorRequirement) bool {
			return needs.Operator == corev1.NodeSelectorOpIn && !slices.Contains(needs.Values, host.Labels[needs.Key])
		})
	})
}

func readiness(host *corev1.Node) corev1.NodeCondition {
	for _, condition := range host.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return corev1.NodeCondition{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}
		}
	}
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func labelsOf(pod *corev1.Pod) plan.Labels {
	return plan.Labels{
		Role:         pod.Labels[v1alpha1.RoleLabel],
		Leader:       pod.Labels[v1alpha1.LeaderLabel] != "",
		OutOfService: pod.Labels[v1alpha1.ServingLabel] != "true",
	}
}

// problemOf gives Kubernetes' word on why a pod does not run. Starting is no problem.
func problemOf(pod *corev1.Pod) string {
	if scheduled := conditionOf(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return cmp.Or(scheduled.Message, scheduled.Reason)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			continue
		}
		problem := waiting.Reason
		if last := container.LastTerminationState.Terminated; last != nil && last.Reason != "" {
			problem += " after " + last.Reason
		}
		if container.Name != objects.Container {
			problem += " in container " + container.Name
		}
		return problem
	}
	return strings.TrimSpace(pod.Status.Reason + " " + pod.Status.Message)
}
