package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The types of condition. Each carries the generation that it speaks of.
const (
	// Ready: the cluster matches its spec, and all members are healthy.
	Ready = "Ready"
	// Available: it can commit.
	Available = "Available"
	// Reconciling: the operator is at work, or waits for something that needs no help.
	Reconciling = "Reconciling"
	// Stalled: it cannot reach its spec until something else changes.
	Stalled = "Stalled"
)

// Role says whether a member votes.
type Role string

// The roles of a member.
const (
	Voter   Role = "Voter"
	Learner Role = "Learner"
)

// RaftClusterStatus is what the operator last saw.
type RaftClusterStatus struct {
	// ObservedGeneration is that of the spec that this status speaks of, or -1 before the first.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Replicas counts the pods.
	// +optional
	Replicas int32 `json:"replicas"`
	// ReadyReplicas counts the pods that are ready.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`
	// Selector finds the pods.
	// +optional
	Selector string `json:"selector,omitempty"`

	// ClusterID is chosen when the cluster is founded. Only a forced recovery or a restore changes it.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{16}$`
	// +optional
	ClusterID string `json:"clusterID,omitempty"`
	// Founders were its first voters.
	// +listType=atomic
	// +optional
	Founders []Founder `json:"founders,omitempty"`
	// Predecessors are the ids that it had before a forced recovery or a restore, the newest last.
	// +listType=atomic
	// +optional
	Predecessors []string `json:"predecessors,omitempty"`

	// Leader is the name of the leader's pod.
	// +optional
	Leader string `json:"leader,omitempty"`
	// Voters counts the members that a rule names.
	// +optional
	Voters int32 `json:"voters"`
	// Learners counts the other members.
	// +optional
	Learners int32 `json:"learners"`
	// Members are in the order of their ordinals. A member and its replacement share a name.
	// +listType=atomic
	// +optional
	Members []Member `json:"members,omitempty"`
	// FaultTolerance is absent while the healthy voters form no quorum.
	// +optional
	FaultTolerance *FaultTolerance `json:"faultTolerance,omitempty"`
	// Transitions are the last ten changes of voters or rule, the newest last.
	// +listType=atomic
	// +optional
	Transitions []Transition `json:"transitions,omitempty"`
	// Restart is the one that the operator has under way.
	// +optional
	Restart *Restart `json:"restart,omitempty"`
	// Request is the last one that the operator took up.
	// +optional
	Request *RequestStatus `json:"request,omitempty"`
	// PastRequests are the ids of up to 100 before it, which are never carried out again.
	// +listType=atomic
	// +optional
	PastRequests []string `json:"pastRequests,omitempty"`

	// Conditions are Ready, Available, Reconciling and Stalled.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Founder is one of the first voters.
type Founder struct {
	// Name is that of its pod.
	Name string `json:"name"`
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{16}$`
	ID string `json:"id"`
}

// Member is one disk in the cluster.
type Member struct {
	// Name is that of its pod.
	Name string `json:"name"`
	ID   string `json:"id"`
	// Role is Voter or Learner.
	Role Role `json:"role"`
	// +optional
	Zone string `json:"zone,omitempty"`
	// Version is that of its program.
	// +optional
	Version string `json:"version,omitempty"`
	// Healthy: the leader hears it, and it has caught up.
	Healthy bool `json:"healthy"`
	// Reason says why it is unhealthy, or else why it is a learner.
	// +optional
	Reason string `json:"reason,omitempty"`
}

// FaultTolerance says how many of each can be lost now, whichever they are, with a read and a write quorum left.
type FaultTolerance struct {
	Members int32 `json:"members"`
	// Nodes are Kubernetes nodes.
	Nodes int32 `json:"nodes"`
	// Zones are told by the label topology.kubernetes.io/zone. Nodes without it count as one zone.
	Zones int32 `json:"zones"`
}

// Transition is a change of voters or rule.
type Transition struct {
	// Index is that of its first log entry.
	Index int64 `json:"index"`
	// Kind is Direct or Joint.
	Kind string `json:"kind"`
	// From are the voters before, by pod name.
	// +listType=atomic
	// +optional
	From []string `json:"from,omitempty"`
	// To are the voters after.
	// +listType=atomic
	// +optional
	To []string `json:"to,omitempty"`
	// Outcome is InProgress, Committed or Aborted.
	Outcome   string      `json:"outcome"`
	StartedAt metav1.Time `json:"startedAt"`
	// Duration is how long it took, such as 4.2ms, once it has ended.
	// +optional
	Duration string `json:"duration,omitempty"`
}

// Restart is the restart of an outdated pod. It ends when its member has caught up again.
type Restart struct {
	// Name is that of the pod.
	Name string `json:"name"`
	// UID is that of the pod before the restart.
	UID       string      `json:"uid"`
	StartedAt metav1.Time `json:"startedAt"`
}
