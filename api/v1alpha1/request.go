package v1alpha1

// Bootstrap says how a cluster first comes to be.
type Bootstrap string

// The ways to begin.
const (
	// BootstrapEmpty founds an empty cluster.
	BootstrapEmpty Bootstrap = "Empty"
	// AwaitRestore founds none: the pods start, and serve nothing until a backup is restored.
	AwaitRestore Bootstrap = "AwaitRestore"
)

// RequestKind is what a request asks for.
type RequestKind string

// The kinds of request.
const (
	RequestRestart        RequestKind = "Restart"
	RequestReplace        RequestKind = "Replace"
	RequestTransferLeader RequestKind = "TransferLeader"
	RequestRecover        RequestKind = "Recover"
	RequestRestore        RequestKind = "Restore"
)

// Request is work to be done once. `kubectl raft` writes it, and status.request tells how it went.
//
// +kubebuilder:validation:XValidation:rule="has(self.clusterID) || self.kind == 'Restore'",message="request.clusterID is missing: copy it from status.clusterID"
// +kubebuilder:validation:XValidation:rule="!(self.kind in ['Replace', 'Recover']) || has(self.members) && size(self.members) > 0",message="request.members is empty: name the pods to replace, or those that are lost"
// +kubebuilder:validation:XValidation:rule="self.kind != 'TransferLeader' || !has(self.members) || size(self.members) <= 1",message="request.members names several pods: name the one that is to lead, or none"
// +kubebuilder:validation:XValidation:rule="self.kind != 'Restore' || has(self.successor) && has(self.members) && size(self.members) == 1",message="a Restore needs request.successor, and in request.members the one pod that holds the backup: use kubectl raft restore"
// +kubebuilder:validation:XValidation:rule="!has(self.successor) || self.kind in ['Recover', 'Restore']",message="request.successor is only for Recover and Restore: remove it"
// +kubebuilder:validation:XValidation:rule="!has(self.successor) || !(self.successor in ['0000000000000000', 'ffffffffffffffff']) && (!has(self.clusterID) || self.successor != self.clusterID)",message="request.successor must be a new, random cluster id"
type Request struct {
	// ID tells one request from another. One that has been seen before is not carried out again.
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.:]{0,62}$`
	// +kubebuilder:validation:MaxLength=63
	ID string `json:"id"`

	// +kubebuilder:validation:Enum=Restart;Replace;TransferLeader;Recover;Restore
	Kind RequestKind `json:"kind"`

	// ClusterID must be status.clusterID, or the request is refused. A Restore leaves it out while there is none.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{16}$`
	// +kubebuilder:validation:MaxLength=16
	// +optional
	ClusterID string `json:"clusterID,omitempty"`

	// Members are pod names. Restart: those to restart, by default all. Replace: those that get a new volume.
	// TransferLeader: the one to lead, by default the best. Recover: those that are lost. Restore: the one on
	// which the backup is staged.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z][-a-z0-9]*-[0-9]{1,2}$`
	// +optional
	Members []string `json:"members,omitempty"`

	// Successor is the id that the cluster has after a Recover or a Restore. For a Recover the operator can pick it.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{16}$`
	// +kubebuilder:validation:MaxLength=16
	// +optional
	Successor string `json:"successor,omitempty"`
}

// RequestPhase says how far a request has come. All but Running are final.
type RequestPhase string

// The phases of a request.
const (
	RequestRunning RequestPhase = "Running"
	// RequestSucceeded: it is done. After a Recover or a Restore one member serves, and the others have yet to rejoin.
	RequestSucceeded RequestPhase = "Succeeded"
	// RequestRefused: nothing was done.
	RequestRefused RequestPhase = "Refused"
	// RequestCancelled: it was withdrawn, or could not be finished.
	RequestCancelled RequestPhase = "Cancelled"
)

// RequestStatus is the last request that the operator took up.
type RequestStatus struct {
	ID   string      `json:"id"`
	Kind RequestKind `json:"kind"`
	// Phase is Running, Succeeded, Refused or Cancelled.
	Phase RequestPhase `json:"phase"`
	// Message says how it ended. While it runs, the conditions say what it waits for.
	// +optional
	Message string `json:"message,omitempty"`

	// Subjects are the members that it names, as they were when it was taken up.
	// +listType=atomic
	// +optional
	Subjects []Subject `json:"subjects,omitempty"`

	// Predecessor is the cluster that a Recover or a Restore ends, if there is one.
	// +optional
	Predecessor string `json:"predecessor,omitempty"`
	// Successor is the cluster that it begins.
	// +optional
	Successor string `json:"successor,omitempty"`
	// Chosen is the member that becomes the successor's first voter. It never changes.
	// +optional
	Chosen *Founder `json:"chosen,omitempty"`
	// WritesMayBeLost says, once a Recover has chosen, whether acknowledged writes can be missing from the successor.
	// +optional
	WritesMayBeLost *bool `json:"writesMayBeLost,omitempty"`
}

// Subject is a member that a request names.
type Subject struct {
	// Name is that of its pod.
	Name string `json:"name"`
	// UID is that of its pod, or for a Replace that of its claim.
	// +optional
	UID string `json:"uid,omitempty"`
}
