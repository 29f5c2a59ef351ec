// Package v1alpha1 holds the RaftCluster resource. Its defaults and validation are part of the CRD, so no
// webhook is needed.
//
// +kubebuilder:object:generate=true
// +groupName=quorate.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is quorate.dev/v1alpha1.
var GroupVersion = schema.GroupVersion{Group: "quorate.dev", Version: "v1alpha1"}

var builder = runtime.NewSchemeBuilder(func(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &RaftCluster{}, &RaftClusterList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
})

// AddToScheme registers the types of this package.
var AddToScheme = builder.AddToScheme

// The labels of a cluster's objects.
const (
	// ClusterLabel holds the name of the RaftCluster. Its pods and claims carry it from the start.
	ClusterLabel = "quorate.dev/cluster"
	// RoleLabel is "voter" or "learner" on the pod of a member.
	RoleLabel = "quorate.dev/role"
	// LeaderLabel is "true" on the leader's pod, and absent from the others.
	LeaderLabel = "quorate.dev/leader"
	// ServingLabel is "true" on a new pod, and "false" while the leader cannot hear its member. The client
	// Service selects by it.
	ServingLabel = "quorate.dev/serving"
)

// The ports of a member's pod.
const (
	ClientPort = 2379
	PeerPort   = 2380
	HTTPPort   = 2381
)

// MaxReplicas is the most pods that a cluster can have.
const MaxReplicas = 64

// RaftCluster is a Raft cluster whose members are the pods of a StatefulSet.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=raft
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:printcolumn:name=Replicas,type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name=Voters,type=integer,JSONPath=`.status.voters`
// +kubebuilder:printcolumn:name=Learners,type=integer,JSONPath=`.status.learners`
// +kubebuilder:printcolumn:name=Leader,type=string,JSONPath=`.status.leader`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 52",message="metadata.name is too long for the labels of its pods: use at most 52 characters"
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="metadata.name also names a Service: start with a letter, and use only a-z, 0-9 and '-'"
type RaftCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec RaftClusterSpec `json:"spec,omitzero"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status RaftClusterStatus `json:"status,omitzero"`
}

// RaftClusterList is a list of RaftClusters.
//
// +kubebuilder:object:root=true
type RaftClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RaftCluster `json:"items"`
}
