package objects

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
)

const (
	// TouchAnnotation is written to the StatefulSet, to end the backoff of its controller.
	TouchAnnotation = "quorate.dev/touched"
	// restartAnnotation is what `kubectl rollout restart` writes to a template.
	restartAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// NewStatefulSet makes the StatefulSet, with the fields that can never change.
func NewStatefulSet(cluster *v1alpha1.RaftCluster, template *corev1.PodTemplateSpec, replicas int) *appsv1.StatefulSet {
	storage := cluster.Spec.WithDefaults().Storage
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: cluster.Name, Namespace: cluster.Namespace},
		Spec: appsv1.StatefulSetSpec{
			Replicas:            new(int32(replicas)),
			ServiceName:         cluster.Name + PeersService,
			Selector:            &metav1.LabelSelector{MatchLabels: Selector(cluster)},
			PodManagementPolicy: appsv1.ParallelPodManagement,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: dataVolume, Labels: labels(cluster)},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					StorageClassName: storage.StorageClassName,
					Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: storage.Size}},
				},
			}},
		},
	}
	SetStatefulSet(cluster, set, template)
	return set
}

// SetStatefulSet writes all that can change but the replicas, which are the planner's. With no template, the
// present one stays.
func SetStatefulSet(cluster *v1alpha1.RaftCluster, set *appsv1.StatefulSet, template *corev1.PodTemplateSpec) {
	Own(cluster, set)
	set.Spec.Ordinals = nil
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
		WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
	}
	if template == nil {
		return
	}
	restarted, asked := set.Spec.Template.Annotations[restartAnnotation]
	set.Spec.Template = *template.DeepCopy()
	if _, given := template.Annotations[restartAnnotation]; asked && !given {
		set.Spec.Template.Annotations[restartAnnotation] = restarted
	}
}

// Outdated reports whether a pod was made from another template than the StatefulSet's.
//
// Our own hash is there at once. Kubernetes' revision comes later, and also covers edits by others.
func Outdated(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	if pod.Annotations[templateAnnotation] != TemplateHash(&set.Spec.Template) {
		return true
	}
	return set.Status.ObservedGeneration == set.Generation && set.Status.UpdateRevision != "" &&
		pod.Labels[appsv1.ControllerRevisionHashLabelKey] != set.Status.UpdateRevision
}

// ClaimSize gives what the StatefulSet's new claims request, in bytes.
func ClaimSize(set *appsv1.StatefulSet) int64 {
	if len(set.Spec.VolumeClaimTemplates) == 0 {
		return 0
	}
	return set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().Value()
}
