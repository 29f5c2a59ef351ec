package plan

// Reason is the reason of an Event or a condition.
type Reason string

// The reasons for an action.
const (
	Founding               Reason = "Founding"
	Adopting               Reason = "Adopting"
	StampingClaims         Reason = "StampingClaims"
	Resizing               Reason = "Resizing"
	AddingLearners         Reason = "AddingLearners"
	RemovingLearners       Reason = "RemovingLearners"
	UpdatingMembers        Reason = "UpdatingMembers"
	ChangingVoters         Reason = "ChangingVoters"
	TransferringLeadership Reason = "TransferringLeadership"
	Replacing              Reason = "Replacing"
	Restarting             Reason = "Restarting"
	DeletingClaim          Reason = "DeletingClaim"
	Expanding              Reason = "Expanding"
	Fencing                Reason = "Fencing"
	Refounding             Reason = "Refounding"
	RequestRunning         Reason = "RequestRunning"
	RequestSucceeded       Reason = "RequestSucceeded"
	RequestRefused         Reason = "RequestRefused"
	RequestCancelled       Reason = "RequestCancelled"
)

// The reasons for a wait that normally ends by itself.
const (
	// WaitingForPods: a pod is not there, not healthy or not gone yet.
	WaitingForPods Reason = "WaitingForPods"
	// WaitingForLeader: members answer, and none leads.
	WaitingForLeader Reason = "WaitingForLeader"
	// Unreachable: the operator hears too few members to tell how the cluster is.
	Unreachable Reason = "Unreachable"
	// ChangeInFlight: the leader has not finished a change or a transfer.
	ChangeInFlight Reason = "ChangeInFlight"
	// Retrying: a write that goes with every step, such as that of a label, has failed.
	Retrying Reason = "Retrying"
	// BackingOff: the last transition was aborted a moment ago.
	BackingOff Reason = "BackingOff"
)

// The reasons for Stalled.
const (
	// Paused: there is work to do, and spec.paused is set.
	Paused Reason = "Paused"
	// InvalidSpec: a part of the spec that the schema cannot check is wrong.
	InvalidSpec Reason = "InvalidSpec"
	// InvalidQuorum: the rule is unsafe, or does not fit the replicas or their nodes.
	InvalidQuorum Reason = "InvalidQuorum"
	// ForeignObject: something that the cluster does not own has a name that it needs.
	ForeignObject Reason = "ForeignObject"
	// ForeignData: a volume holds another cluster, unknown files or a newer format.
	ForeignData Reason = "ForeignData"
	// NoHealthyQuorum: the next step would leave too few healthy members.
	NoHealthyQuorum Reason = "NoHealthyQuorum"
	// NoQuorum: too few voters have been up for some time to elect a leader.
	NoQuorum Reason = "NoQuorum"
	// VolumesLost: the volumes that remain form no quorum.
	VolumesLost Reason = "VolumesLost"
	// PodStuck: Kubernetes has been unable to run a pod, or has found it unready, for some time.
	PodStuck Reason = "PodStuck"
	// StepFails: Kubernetes or a member has refused the next action for some time.
	StepFails Reason = "StepFails"
	// AwaitingRestore: spec.bootstrap is AwaitRestore, and no backup has been restored.
	AwaitingRestore Reason = "AwaitingRestore"
	// SurvivorSilent: a forced recovery cannot choose, because a member that was not named as lost does not answer.
	SurvivorSilent Reason = "SurvivorSilent"
	// SuccessorLost: the member that a forced recovery or a restore chose cannot go on.
	SuccessorLost Reason = "SuccessorLost"
	// CannotExpand: a claim is smaller than spec.storage.size, and Kubernetes will not grow it.
	CannotExpand Reason = "CannotExpand"
	// MemoryTooLow: the spec lowers the memory limit below what the data needs.
	MemoryTooLow Reason = "MemoryTooLow"
	// BadSecret: a Secret that spec.tls names is missing or cannot be used.
	BadSecret Reason = "BadSecret"
)

// The other reasons of conditions and Events.
const (
	Reconciled          Reason = "Reconciled"
	Stopped             Reason = "Stopped"
	HasQuorum           Reason = "HasQuorum"
	LeaderChanged       Reason = "LeaderChanged"
	TransitionCommitted Reason = "TransitionCommitted"
	TransitionAborted   Reason = "TransitionAborted"
	// SinglePointOfFailure: the loss of one Kubernetes node or zone would take a quorum.
	SinglePointOfFailure Reason = "SinglePointOfFailure"
)
