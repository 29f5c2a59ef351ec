// Package objects builds the Kubernetes objects that a cluster owns. It is pure. Each Set function writes the
// fields that the operator owns into a new or a live object, and leaves the rest as it is.
package objects

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
)

const (
	// Container is the name of the node's container.
	Container = "node"

	kind           = "RaftCluster"
	managedByLabel = "app.kubernetes.io/managed-by"
	manager        = "quorate"
	dataVolume     = "data"
)

// The suffixes that the cluster's name takes, for its objects. The StatefulSet, the client Service and the budget
// take none.
const (
	PeersService   = "-peers"
	PeerCASecret   = "-peer-ca"
	ClientCASecret = "-client-ca"
	NodeSecret     = "-node"
	AdminSecret    = "-admin"
	ClientSecret   = "-client"
	FenceSecret    = "-fence"
)

// PodName gives the name of the pod with an ordinal.
func PodName(cluster *v1alpha1.RaftCluster, ordinal int) string {
	return cluster.Name + "-" + strconv.Itoa(ordinal)
}

// ClaimName gives the name of that pod's claim.
func ClaimName(cluster *v1alpha1.RaftCluster, ordinal int) string {
	return dataVolume + "-" + PodName(cluster, ordinal)
}

// Ordinal is the inverse of PodName or of ClaimName, for the ordinals that a cluster can have.
func Ordinal(cluster *v1alpha1.RaftCluster, name string, nameOf func(*v1alpha1.RaftCluster, int) string) (int, bool) {
	ordinal, err := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return ordinal, err == nil && ordinal < v1alpha1.MaxReplicas && nameOf(cluster, ordinal) == name
}

// Selector finds the cluster's pods and claims.
func Selector(cluster *v1alpha1.RaftCluster) map[string]string {
	return map[string]string{v1alpha1.ClusterLabel: cluster.Name}
}

func labels(cluster *v1alpha1.RaftCluster) map[string]string {
	return with(Selector(cluster), managedByLabel, manager)
}

// with gives a copy of the map, with one more entry.
func with(entries map[string]string, key, value string) map[string]string {
	return union(entries, map[string]string{key: value})
}

func union(first, second map[string]string) map[string]string {
	both := make(map[string]string, len(first)+len(second))
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

// Owns reports whether the operator made the object for this cluster, or for an earlier one of the same name.
func Owns(cluster *v1alpha1.RaftCluster, object metav1.Object) bool {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return namesCluster(cluster, *owner)
	}
	has := object.GetLabels()
	return has[v1alpha1.ClusterLabel] == cluster.Name && has[managedByLabel] == manager
}

func namesCluster(cluster *v1alpha1.RaftCluster, owner metav1.OwnerReference) bool {
	return owner.Kind == kind && owner.Name == cluster.Name && strings.HasPrefix(owner.APIVersion, v1alpha1.GroupVersion.Group+"/")
}

// mark labels an object as the cluster's.
func mark(cluster *v1alpha1.RaftCluster, object metav1.Object) {
	object.SetLabels(union(object.GetLabels(), labels(cluster)))
}

// Own marks an object as the cluster's, to be deleted with it.
func Own(cluster *v1alpha1.RaftCluster, object metav1.Object) {
	mark(cluster, object)
	if !metav1.IsControlledBy(object, cluster) {
		others := slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool {
			return namesCluster(cluster, owner)
		})
		object.SetOwnerReferences(append(others, *metav1.NewControllerRef(cluster, v1alpha1.GroupVersion.WithKind(kind))))
	}
}
