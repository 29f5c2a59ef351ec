package v1alpha1

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// RaftClusterSpec is the cluster that is wanted. An empty one gives three voters.
//
// +kubebuilder:validation:XValidation:rule="self.replicas == 0 || !has(self.quorum) || !has(self.quorum.threshold) || self.quorum.threshold.write <= self.replicas && (!has(self.voters) || self.quorum.threshold.write <= self.voters)",message="quorum.threshold.write is more than the number of voters: lower it, or raise replicas and voters"
// +kubebuilder:validation:XValidation:rule="self.replicas == 0 || !has(self.quorum) || !has(self.quorum.weighted) || self.quorum.weighted.weights.all(k, !k.matches('^[0-9]{1,2}$') || int(k) < self.replicas && (!has(self.voters) || int(k) < self.voters))",message="quorum.weighted.weights names an ordinal that does not vote: remove it, or raise replicas and voters"
// +kubebuilder:validation:XValidation:rule="self.replicas == 0 || !has(self.quorum) || !has(self.quorum.weighted) || self.quorum.weighted.write <= self.quorum.weighted.weights.map(k, self.quorum.weighted.weights[k] - 1).sum() + [self.replicas, has(self.voters) ? self.voters : 16].min()",message="quorum.weighted.write is more than all voters weigh together: lower it, or raise the weights or replicas"
// +kubebuilder:validation:XValidation:rule="self.replicas == 0 || !has(self.quorum) || !has(self.quorum.grid) || self.quorum.grid.columns <= self.replicas && (!has(self.voters) || self.quorum.grid.columns <= self.voters)",message="quorum.grid.columns leaves no full row: lower it, or raise replicas and voters"
// +kubebuilder:validation:XValidation:rule="self.replicas == 0 || !has(self.quorum) || !has(self.quorum.explicit) || self.quorum.explicit.read.all(q, q.all(o, o < self.replicas)) && self.quorum.explicit.write.all(q, q.all(o, o < self.replicas))",message="quorum.explicit names an ordinal past replicas: change the rule first, or raise replicas"
// +kubebuilder:validation:XValidation:rule="!has(self.voters) || !has(self.quorum) || !has(self.quorum.explicit)",message="voters cannot be set with quorum.explicit, which names its own voters: remove voters"
// +kubebuilder:validation:XValidation:rule="self.replicas == 0 || !has(self.neverLead) || size(self.neverLead.filter(o, o < self.replicas)) < self.replicas",message="neverLead names every replica: leave one out, or raise replicas"
type RaftClusterSpec struct {
	// Replicas is the number of pods. 0 stops them all, and keeps the data and the membership.
	// +kubebuilder:validation:XValidation:rule="self >= 0 && self <= 64",message="replicas must be from 0 to 64"
	// +kubebuilder:default=3
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// Voters is how many replicas vote, if there are that many; the others are learners. Under majority the
	// default is the largest odd number up to 7, and both of two. Under other rules it is all, up to 16.
	// +kubebuilder:validation:XValidation:rule="self >= 1 && self <= 16",message="voters must be from 1 to 16: further replicas can be learners"
	// +optional
	Voters *int32 `json:"voters,omitempty"`

	// Image is any program built on raftnode. The default is the operator's own image.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^[!-~]*$')",message="image must be an image reference, without spaces"
	// +optional
	Image string `json:"image,omitempty"`

	// Storage is each member's volume.
	// +kubebuilder:default={}
	// +optional
	Storage Storage `json:"storage,omitzero"`

	// PodTemplate is merged over the default pod template, whose container is named "node".
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	PodTemplate *runtime.RawExtension `json:"podTemplate,omitempty"`

	// Paused stops the operator from changing members, pods and volumes. It still reports status.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Bootstrap is Empty, the default, or AwaitRestore: found no cluster, and so serve no client, until a backup is
	// restored. It has no effect once there is a cluster.
	// +kubebuilder:validation:Enum=Empty;AwaitRestore
	// +optional
	Bootstrap Bootstrap `json:"bootstrap,omitempty"`

	// Request is work to be done once. To withdraw it, remove it.
	// +kubebuilder:validation:XValidation:rule="self.id != oldSelf.id || self == oldSelf",message="a request cannot be edited: give it a new id"
	// +optional
	Request *Request `json:"request,omitempty"`

	// Ports are those of the client Service. The default is the stock node's 2379.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.port == b.port))",message="ports lists a port twice: give each its own number"
	// +optional
	Ports []Port `json:"ports,omitempty"`

	// TLS says how clients and the cluster know each other.
	// +optional
	TLS TLS `json:"tls,omitzero"`

	// KV holds the settings of the stock key-value store.
	// +kubebuilder:default={}
	// +optional
	KV KV `json:"kv,omitzero"`

	// CatchUp says how a member catches up with the leader.
	// +kubebuilder:default={}
	// +optional
	CatchUp CatchUp `json:"catchUp,omitzero"`

	// Timing says how long silence is borne.
	// +kubebuilder:default={}
	// +optional
	Timing Timing `json:"timing,omitzero"`

	// Quorum is the rule for elections and commits. The default is a majority.
	// +optional
	Quorum Quorum `json:"quorum,omitzero"`

	// NeverLead lists the ordinals of members that vote, but hand leadership on at once.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:Minimum=0
	// +kubebuilder:validation:items:Maximum=63
	// +optional
	NeverLead []int32 `json:"neverLead,omitempty"`
}

// Storage is each member's volume.
//
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="storage.storageClassName cannot change: keep it as it was, or make a new cluster"
type Storage struct {
	// Size can grow, but not shrink.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$') && !quantity(string(self)).isLessThan(quantity('16Mi')) && !quantity(string(self)).isGreaterThan(quantity('1Pi'))",message="storage.size must be a number of bytes from 16Mi to 1Pi, such as 1Gi"
	// +kubebuilder:validation:XValidation:rule="!string(self).matches('^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$') || !quantity(string(self)).isLessThan(quantity(string(oldSelf)))",message="storage.size cannot shrink: keep it as it was, or raise it"
	// +kubebuilder:default="1Gi"
	// +optional
	Size resource.Quantity `json:"size,omitzero"`

	// StorageClassName cannot change. The default is the Kubernetes cluster's default class.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == '' || !format.dns1123Subdomain().validate(self).hasValue()",message="storage.storageClassName must be the name of a StorageClass, such as standard"
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`
}

// Port is a TCP port of the client Service.
type Port struct {
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="a name in ports must use only a-z, 0-9 and '-', such as client"
	Name string `json:"name"`

	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`

	// TargetPort is the pod's port. The default is the same number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	TargetPort int32 `json:"targetPort,omitempty"`
}

// TLS says how clients and the cluster know each other.
type TLS struct {
	// ExtraNames are further DNS names and IP addresses by which clients reach the cluster.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.all(n, isIP(n) || n.matches('^([*][.])?[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'))",message="tls.extraNames must be IP addresses or lower-case DNS names, without scheme or port, such as db.example.com"
	// +optional
	ExtraNames []string `json:"extraNames,omitempty"`

	// ClientCASecret names a Secret in this namespace whose ca.crt holds further CAs. Any client certificate that
	// they signed may read and write all data.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="!format.dns1123Subdomain().validate(self).hasValue()",message="tls.clientCASecret must be the name of a Secret"
	// +optional
	ClientCASecret string `json:"clientCASecret,omitempty"`

	// ServerSecret names a Secret in this namespace whose tls.crt and tls.key the client port shows, in place of
	// the operator's. Its ca.crt, if it has one, is passed on in the Secret NAME-client.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="!format.dns1123Subdomain().validate(self).hasValue()",message="tls.serverSecret must be the name of a Secret"
	// +optional
	ServerSecret string `json:"serverSecret,omitempty"`
}

// KV holds the settings of the stock key-value store.
type KV struct {
	// Quota is the size of the data past which only reads and deletes are served. The default follows
	// from the memory limit and the volume.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$') && !quantity(string(self)).isLessThan(quantity('1Mi')) && !quantity(string(self)).isGreaterThan(quantity('1Pi'))",message="kv.quota must be a number of bytes from 1Mi to 1Pi, such as 2Gi"
	// +optional
	Quota *resource.Quantity `json:"quota,omitempty"`

	// KeepHistory is how long old revisions stay readable.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self) >= duration('1s') && duration(self) <= duration('87600h')",message="kv.keepHistory must be a duration from 1s to 87600h, such as 1h"
	// +kubebuilder:default="1h"
	// +optional
	KeepHistory metav1.Duration `json:"keepHistory,omitzero"`
}

// CatchUp says how a member catches up with the leader.
type CatchUp struct {
	// MaxLagEntries is how far behind a member may be and count as caught up.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000000
	// +kubebuilder:default=1000
	// +optional
	MaxLagEntries int32 `json:"maxLagEntries,omitempty"`

	// SnapshotBytesPerSecond limits the snapshots that one member sends, all together.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$') && !quantity(string(self)).isLessThan(quantity('1k')) && !quantity(string(self)).isGreaterThan(quantity('1T'))",message="catchUp.snapshotBytesPerSecond must be a number of bytes from 1k to 1T, such as 50M"
	// +kubebuilder:default="50M"
	// +optional
	SnapshotBytesPerSecond resource.Quantity `json:"snapshotBytesPerSecond,omitzero"`
}

// Timing says how long silence is borne.
//
// +kubebuilder:validation:XValidation:rule="!has(self.transitionTimeout) || !self.transitionTimeout.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') || !self.electionTimeout.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') || duration(self.transitionTimeout) >= duration(self.electionTimeout)",message="timing.transitionTimeout is shorter than timing.electionTimeout: raise it"
// +kubebuilder:validation:XValidation:rule="!has(self.replaceAfter) || !self.replaceAfter.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') || !self.electionTimeout.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') || duration(self.replaceAfter) > duration(self.electionTimeout)",message="timing.replaceAfter must be longer than timing.electionTimeout: raise it"
type Timing struct {
	// ElectionTimeout is how long members wait for a silent leader.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self) >= duration('100ms') && duration(self) <= duration('1m')",message="timing.electionTimeout must be a duration from 100ms to 1m, such as 1s"
	// +kubebuilder:default="1s"
	// +optional
	ElectionTimeout metav1.Duration `json:"electionTimeout,omitzero"`

	// TransitionTimeout is how long a change of voters may take before it is aborted.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self) >= duration('100ms') && duration(self) <= duration('10m')",message="timing.transitionTimeout must be a duration from 100ms to 10m, such as 5s"
	// +kubebuilder:default="5s"
	// +optional
	TransitionTimeout metav1.Duration `json:"transitionTimeout,omitzero"`

	// ReplaceAfter is how long a member's Kubernetes node or volume may be out of reach before the member
	// gets a new volume.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$') && duration(self) >= duration('1s') && duration(self) <= duration('87600h')",message="timing.replaceAfter must be a duration from 1s to 87600h, such as 5m"
	// +kubebuilder:default="5m"
	// +optional
	ReplaceAfter metav1.Duration `json:"replaceAfter,omitzero"`
}

// WithDefaults gives the spec as the API server would store it, for one that was built in Go.
func (s RaftClusterSpec) WithDefaults() RaftClusterSpec {
	if s.Replicas == nil {
		s.Replicas = new(int32(3))
	}
	if s.Storage.Size.IsZero() {
		s.Storage.Size = *resource.NewQuantity(1<<30, resource.BinarySI)
	}
	if s.CatchUp.SnapshotBytesPerSecond.IsZero() {
		s.CatchUp.SnapshotBytesPerSecond = *resource.NewQuantity(50e6, resource.DecimalSI)
	}
	s.CatchUp.MaxLagEntries = cmp.Or(s.CatchUp.MaxLagEntries, 1000)
	s.KV.KeepHistory.Duration = cmp.Or(s.KV.KeepHistory.Duration, time.Hour)
	s.Timing.ElectionTimeout.Duration = cmp.Or(s.Timing.ElectionTimeout.Duration, time.Second)
	s.Timing.TransitionTimeout.Duration = cmp.Or(s.Timing.TransitionTimeout.Duration, 5*time.Second)
	s.Timing.ReplaceAfter.Duration = cmp.Or(s.Timing.ReplaceAfter.Duration, 5*time.Minute)
	return s
}
