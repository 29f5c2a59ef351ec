//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/test/e2e/lab"
)

// watched holds the latest version of each pod and RaftCluster, by name. Waiting on it asks the API server nothing.
type watched struct {
	t    lab.T
	news chan struct{}

	mu       sync.Mutex
	pods     map[string]*corev1.Pod
	clusters map[string]*v1alpha1.RaftCluster
}

func watchAll(l *lab.Lab) *watched {
	w := &watched{t: l.T, news: make(chan struct{}, 1), pods: map[string]*corev1.Pod{}, clusters: map[string]*v1alpha1.RaftCluster{}}
	l.Follow(&corev1.PodList{}, w.record)
	l.Follow(&v1alpha1.RaftClusterList{}, w.record)
	return w
}

func (w *watched) record(object client.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch object := object.(type) {
	case *corev1.Pod:
		w.pods[object.Name] = object
	case *v1alpha1.RaftCluster:
		w.clusters[object.Name] = object
	}
	select {
	case w.news <- struct{}{}:
	default:
	}
}

// await calls met under the lock.
func (w *watched) await(what string, met func() bool) {
	w.t.Helper()
	for timeout := time.After(2 * time.Minute); ; {
		w.mu.Lock()
		done := met()
		w.mu.Unlock()
		if done {
			return
		}
		select {
		case <-w.news:
		case <-timeout:
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// raftSide is a RaftCluster with every default.
type raftSide struct {
	*lab.Cluster
	seen *watched
	// generation is that of the last spec asked for.
	generation int64
}

func (r *raftSide) object() *v1alpha1.RaftCluster {
	return &v1alpha1.RaftCluster{ObjectMeta: metav1.ObjectMeta{Name: r.Name}}
}

func (r *raftSide) ask(replicas int) {
	cluster := r.object()
	if r.generation == 0 {
		cluster.Spec.Replicas = new(int32(replicas))
		r.Must(r.API.Create(r.T.Context(), cluster))
	} else {
		resize(r.Lab, cluster, replicas)
	}
	r.generation = cluster.Generation
}

func (r *raftSide) awaitSeen(what string, met func(v1alpha1.RaftClusterStatus) bool) {
	r.seen.await(what, func() bool {
		cluster := r.seen.clusters[r.Name]
		return cluster != nil && cluster.Status.ObservedGeneration == r.generation && met(cluster.Status)
	})
}

func (r *raftSide) grow(replicas int) {
	r.ask(replicas)
	r.awaitSeen("the members", func(status v1alpha1.RaftClusterStatus) bool {
		return status.Leader != "" && int(status.Voters) == min(replicas, 7) && len(status.Members) == replicas &&
			!slices.ContainsFunc(status.Members, func(m v1alpha1.Member) bool { return !m.Healthy }) &&
			!slices.ContainsFunc(status.Transitions, func(t v1alpha1.Transition) bool { return t.Outcome == "InProgress" })
	})
}

func (r *raftSide) settle() {
	r.awaitSeen("Ready", func(status v1alpha1.RaftClusterStatus) bool {
		return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.Ready)
	})
}

// bareSide is the floor: a StatefulSet with the members' image, claims and security context, and no probe or Secret.
type bareSide struct {
	*lab.Lab
	seen *watched
	name string
}

func (s *bareSide) object() *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: s.name}}
}

func (s *bareSide) create(replicas int) {
	model := &v1alpha1.RaftCluster{ObjectMeta: metav1.ObjectMeta{Name: s.name}}
	member, err := objects.Template(model, os.Getenv("QUORATE_IMAGE"))
	s.Must(err)
	claim, node := objects.NewStatefulSet(model, member, replicas).Spec.VolumeClaimTemplates[0], member.Spec.Containers[0]
	claim.Labels = nil
	labels := map[string]string{"bare": s.name}
	set := s.object()
	set.Spec = appsv1.StatefulSetSpec{
		Replicas: new(int32(replicas)), PodManagementPolicy: appsv1.ParallelPodManagement,
		Selector: &metav1.LabelSelector{MatchLabels: labels}, VolumeClaimTemplates: []corev1.PersistentVolumeClaim{claim},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), SecurityContext: member.Spec.SecurityContext,
			Containers: []corev1.Container{{
				Name: node.Name, Image: node.Image, ImagePullPolicy: node.ImagePullPolicy, Resources: node.Resources, SecurityContext: node.SecurityContext,
				// The image has no sleep. A blank node on the pod's own loopback, which nobody calls, is the nearest thing.
				Args:         []string{"serve", "--insecure", "--data-dir=/data"},
				VolumeMounts: []corev1.VolumeMount{{Name: claim.Name, MountPath: "/data"}},
			}},
		}},
	}
	s.Must(s.API.Create(s.T.Context(), set))
}

func (s *bareSide) pod(ordinal int) string { return fmt.Sprint(s.name, "-", ordinal) }

func (s *bareSide) grow(replicas int) {
	if replicas == 3 {
		s.create(replicas)
	} else {
		resize(s.Lab, s.object(), replicas)
	}
	s.seen.await("the bare pods to run", func() bool {
		for ordinal := range replicas {
			pod := s.seen.pods[s.pod(ordinal)]
			if pod == nil || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning || pod.Status.ContainerStatuses[0].State.Running == nil {
				return false
			}
		}
		return true
	})
}

func (*bareSide) settle() {}

// dropClaims returns once they have gone, so that these ordinals need new volumes, as members do.
func (s *bareSide) dropClaims(ordinals ...int) {
	command := []string{"delete", "persistentvolumeclaims"}
	for _, ordinal := range ordinals {
		command = append(command, "data-"+s.pod(ordinal))
	}
	s.Kubectl(command...)
}
