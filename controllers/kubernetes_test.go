package controllers_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// playKubernetes stands in for what envtest lacks: the controllers of StatefulSets, claims and budgets, and the
// kubelets. Like them, it works from a cache.
func (w *world) playKubernetes(ctx context.Context, cached cache.Cache) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * time.Millisecond):
		}
		if !w.playOnce(ctx, cached) {
			return
		}
	}
}

// playOnce takes one step for each object that the options select, and reports whether all went well.
func (w *world) playOnce(ctx context.Context, cached client.Reader, only ...client.ListOption) bool {
	var (
		sets    appsv1.StatefulSetList
		pods    corev1.PodList
		claims  corev1.PersistentVolumeClaimList
		budgets policyv1.PodDisruptionBudgetList
		errs    []error
	)
	for _, list := range []client.ObjectList{&sets, &pods, &claims, &budgets} {
		errs = append(errs, cached.List(ctx, list, only...))
	}
	for i := range sets.Items {
		errs = append(errs, playStatefulSet(ctx, &sets.Items[i], pods.Items))
	}
	for i := range pods.Items {
		errs = append(errs, w.playKubelet(ctx, &pods.Items[i]))
	}
	for i := range claims.Items {
		errs = append(errs, playClaim(ctx, &claims.Items[i]))
	}
	for i := range budgets.Items {
		errs = append(errs, playBudget(ctx, &budgets.Items[i], pods.Items))
	}
	for _, err := range errs {
		if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			w.t.Errorf("playing Kubernetes: %v", err)
			return false
		}
	}
	return true
}

func ordinalOf(name string) int {
	ordinal, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return ordinal
}

func playStatefulSet(ctx context.Context, set *appsv1.StatefulSet, pods []corev1.Pod) error {
	if len(set.Spec.VolumeClaimTemplates) == 0 {
		return nil
	}
	if set.DeletionTimestamp != nil {
		// The garbage collector would first take the owner off the pods.
		set.Finalizers = nil
		return api.Update(ctx, set)
	}
	encoded, err := json.Marshal(set.Spec.Template)
	if err != nil {
		return err
	}
	revision := fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	if set.Status.ObservedGeneration != set.Generation {
		set.Status.ObservedGeneration, set.Status.UpdateRevision = set.Generation, revision
		return api.Status().Update(ctx, set)
	}
	for i, pod := range pods {
		if ordinal := ordinalOf(pod.Name); pod.Name == fmt.Sprint(set.Name, "-", ordinal) && ordinal >= int(*set.Spec.Replicas) && pod.DeletionTimestamp == nil {
			return api.Delete(ctx, &pods[i], client.Preconditions{UID: &pod.UID})
		}
	}
	for ordinal := range int(*set.Spec.Replicas) {
		name := fmt.Sprint(set.Name, "-", ordinal)
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
			continue
		}
		claim := set.Spec.VolumeClaimTemplates[0].DeepCopy()
		claim.Namespace, claim.Name, claim.Spec.VolumeName = set.Namespace, claim.Name+"-"+name, "volume-"+name
		if err := client.IgnoreAlreadyExists(api.Create(ctx, claim)); err != nil {
			return err
		}
		if err := api.Get(ctx, client.ObjectKeyFromObject(claim), claim); err != nil || claim.DeletionTimestamp != nil {
			return err
		}
		template := set.Spec.Template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name, pod.Spec.NodeName = set.Namespace, name, hostName(ordinal)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
		maps.Copy(pod.Labels, map[string]string{appsv1.StatefulSetPodNameLabel: name, appsv1.ControllerRevisionHashLabelKey: revision})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
		if err := api.Create(ctx, pod); apierrors.IsForbidden(err) {
			return api.Create(ctx, &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: set.Namespace, Name: name},
				InvolvedObject: corev1.ObjectReference{Kind: "StatefulSet", Namespace: set.Namespace, Name: set.Name, UID: set.UID},
				Reason:         "FailedCreate", Message: fmt.Sprintf("create Pod %s in StatefulSet %s failed error: %v", name, set.Name, err),
			})
		} else if err != nil {
			return err
		}
	}
	return nil
}

// playClaim binds a claim, and lets a deleted one go once its pod has.
func playClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.DeletionTimestamp == nil {
		if claim.Spec.VolumeName == "" || claim.Status.Phase == corev1.ClaimBound {
			return nil
		}
		claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests
		return api.Status().Update(ctx, claim)
	}
	if err := api.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: strings.TrimPrefix(claim.Name, "data-")}, &corev1.Pod{}); !apierrors.IsNotFound(err) {
		return err
	}
	claim.Finalizers = nil
	return api.Update(ctx, claim)
}

func playBudget(ctx context.Context, budget *policyv1.PodDisruptionBudget, pods []corev1.Pod) error {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil || budget.Spec.MinAvailable == nil {
		return errors.Join(err, errors.New("the budget has no selector or no minAvailable"))
	}
	healthy := int32(0)
	for _, pod := range pods {
		if selector.Matches(labels.Set(pod.Labels)) && isReady(&pod) && pod.DeletionTimestamp == nil {
			healthy++
		}
	}
	needed := budget.Spec.MinAvailable.IntVal
	allowed := max(0, healthy-needed)
	if status := budget.Status; status.ObservedGeneration == budget.Generation && status.CurrentHealthy == healthy && status.DisruptionsAllowed == allowed {
		return nil
	}
	budget.Status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, CurrentHealthy: healthy, DesiredHealthy: needed, DisruptionsAllowed: allowed,
	}
	return api.Status().Update(ctx, budget)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
