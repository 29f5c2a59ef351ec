package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// Observation is what was seen of one cluster. Unless it is Fresh, any part of it may be out of date, and so
// may the RaftCluster that goes with it. The planner never changes it.
type Observation struct {
	// Fresh says that it was made just now and in this order: uncached reads of the RaftCluster, the
	// StatefulSet, the pods and the claims (by name, whatever their labels); a Status call to each pod; and
	// Observe on the pod that LeaderOf names. A call that fails or is slow leaves its field nil.
	Fresh bool
	// Leader is the answer to that Observe. It is not read unless the observation is Fresh.
	Leader *membership.Status
	// Mark is that of the last Plan. Losing it only starts its wait again.
	Mark Mark
	// Streak is what Streak.After gave at the end of the last pass. Losing it takes its stall back, until it has lasted again.
	Streak Streak

	// Foreign names each object, pods and claims aside, that has a name that the cluster needs and belongs to
	// someone else, as in "StatefulSet demo".
	Foreign []string
	// Invalid says what is wrong with a part of the spec that the schema cannot check, such as podTemplate.
	Invalid string
	// BadSecret says why a Secret that spec.tls names cannot be used.
	BadSecret string
	// MemoryLimit is that of the container "node" in the template that the spec asks for, in bytes. Zero is none.
	MemoryLimit int64
	// Fence is what the last FenceAtStart set.
	Fence membership.ClusterID

	StatefulSet StatefulSet
	// Pods and Claims are in any order.
	Pods   []Pod
	Claims []Claim
	// Missing are the pods that the StatefulSet has not made, by ordinal.
	Missing map[int]Absence
}

// Absence is a pod that should exist.
type Absence struct {
	// Since is when this operator process first missed it.
	Since time.Time
	// Problem is Kubernetes' word on why it was refused, as by admission or a quota.
	Problem string
}

// Object identifies one version of a Kubernetes object. An empty UID means that there is no such object.
type Object struct {
	UID             types.UID
	ResourceVersion string
}

// StatefulSet is the one that the cluster owns.
type StatefulSet struct {
	Object
	Replicas    int
	Terminating bool
	// Outdated: its template is not the one that the spec asks for.
	Outdated bool
	// Touched is the Token of the last Touch.
	Touched string
	// MemoryLimit is that of its template, and ClaimSize what a new claim requests, in bytes.
	MemoryLimit, ClaimSize int64
}

// Pod is a pod of the StatefulSet.
type Pod struct {
	Ordinal int
	UID     types.UID
	Created time.Time
	// Address is the ip:port of its peer and admin API, once it has one.
	Address string
	// Topology holds those of TopologyKeys that its Kubernetes node has, with the node's name under HostKey.
	// It is nil until the pod is scheduled, and if that node is gone.
	Topology map[string]string
	Labels   Labels

	// Running: the container "node" runs now. Ready is the pod's condition.
	Running, Ready bool
	Terminating    bool
	// Outdated: it was made from another template than the StatefulSet's, and the StatefulSet already has the
	// template that the spec asks for.
	Outdated bool
	// Problem is Kubernetes' word on why it does not run, such as the scheduler's message or "ImagePullBackOff".
	Problem string
	// HostDown: its Kubernetes node is NotReady or gone.
	HostDown bool
	// OutOfReachSince is when its host went down, or since when it cannot be scheduled or started because of
	// where its volume is. It is zero otherwise, also for a pod that crashes or waits for CPU or memory.
	OutOfReachSince time.Time

	// Node is the latest status of the process in this very pod, or nil if that does not answer now.
	Node *membership.Status
	// AnsweringSince is when this operator process first heard the node in this pod.
	AnsweringSince time.Time
}

// Claim is a claim named data-CLUSTER-ORDINAL.
type Claim struct {
	Ordinal int
	Object
	// Foreign: it lacks the cluster's label, so the StatefulSet did not make it.
	Foreign bool
	// Bound: it has or had a volume.
	Bound bool
	// Provisioned: its volume was made for it, empty. Any other may have come with someone's data.
	Provisioned bool
	Terminating bool
	Stamp       Stamp
	// Requested and Capacity are in bytes. Capacity is zero until it is bound.
	Requested, Capacity int64
	// CannotExpand is Kubernetes' word on why it does not grow.
	CannotExpand string
}

// The labels of Kubernetes nodes that place a member.
const (
	ZoneKey = "topology.kubernetes.io/zone"
	HostKey = "kubernetes.io/hostname"
)

// TopologyKeys gives the labels of Kubernetes nodes that the planner reads.
func TopologyKeys(spec *v1alpha1.RaftClusterSpec) []string {
	keys := []string{ZoneKey, HostKey}
	if rule := spec.Quorum.Hierarchical; rule != nil {
		keys = append(keys, rule.TopologyKeys...)
	}
	return keys
}

// LeaderOf gives the pod whose node leads the cluster under the highest ballot, or nil.
func LeaderOf(cluster *v1alpha1.RaftCluster, pods []Pod) *Pod {
	var leader *Pod
	id := parseCluster(cluster.Status.ClusterID)
	for i := range pods {
		node := pods[i].Node
		if node != nil && node.State == membership.Leader && node.Cluster == id &&
			(leader == nil || leader.Node.Ballot.Less(node.Ballot)) {
			leader = &pods[i]
		}
	}
	return leader
}
