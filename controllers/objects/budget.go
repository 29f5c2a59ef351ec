package objects

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"quorate.dev/quorate/api/v1alpha1"
)

// VoterRole is the value of v1alpha1.RoleLabel on a voter's pod.
const VoterRole = "voter"

// SetBudget makes the disruption budget over the voters' pods.
//
// Kubernetes does not recount a budget when a pod is labelled out of it. So the selector also names the pods: a
// demotion then changes the budget's generation, and evictions are refused until it has been counted again.
func SetBudget(cluster *v1alpha1.RaftCluster, budget *policyv1.PodDisruptionBudget, minAvailable int, voterPods []string) {
	Own(cluster, budget)
	selector := &metav1.LabelSelector{MatchLabels: with(Selector(cluster), v1alpha1.RoleLabel, VoterRole)}
	if len(voterPods) > 0 {
		selector.MatchExpressions = []metav1.LabelSelectorRequirement{{
			Key: appsv1.StatefulSetPodNameLabel, Operator: metav1.LabelSelectorOpIn,
			Values: slices.Compact(slices.Sorted(slices.Values(voterPods))),
		}}
	}
	budget.Spec.Selector = selector
	budget.Spec.MinAvailable, budget.Spec.MaxUnavailable = new(intstr.FromInt(minAvailable)), nil
	// An unready voter may go whenever the ready ones are enough, and not otherwise: it may be part of the quorum.
	budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.IfHealthyBudget)
}
