package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// Plan is the one next action, or the reason to wait. With neither, the cluster matches its spec.
type Plan struct {
	// Action is nil if there is nothing to do now. If it fails or is refused, observe and plan again.
	Action Action
	// Reason and Message describe the action, for an Event once it is done, or say what is waited for.
	Reason  Reason
	Message string
	// Stalled: the wait ends only when something else changes, such as the spec or a failed machine.
	Stalled bool
	// After is when to plan again if nothing is seen to change before. It is never zero.
	After time.Duration
	// Mark goes into the next Observation, unless the action is Refresh.
	Mark Mark

	overdue overdue
}

// Mark is how far a Fresh observation found the log committed when a volume began to wait for the other members to
// hold that. Under load a slower one never holds the very last entry, so the goal must stand still. Zero is none.
type Mark struct {
	Cluster membership.ClusterID
	Commit  uint64
}

// Action is one of the types below, by value.
type Action interface{ action() }

// Refresh asks for a Fresh observation, and a new plan on that at once. Summarize that plan, not this one.
type Refresh struct{}

// Record writes its fields to the RaftCluster's status, provided that the RaftCluster is still
// this very version. Do not also write the summary's status in that pass.
type Record struct {
	Object
	ClusterID    string
	Founders     []v1alpha1.Founder
	Predecessors []string
	Request      *v1alpha1.RequestStatus
	PastRequests []string
}

// Apply puts the record in a status.
func (record Record) Apply(status *v1alpha1.RaftClusterStatus) {
	status.ClusterID, status.Founders, status.Predecessors = record.ClusterID, record.Founders, record.Predecessors
	status.Request, status.PastRequests = record.Request, record.PastRequests
}

// StampClaims gives each claim its Stamp.Annotations, and no other StampKeys, provided that it is still this very version.
// The writes may go side by side.
type StampClaims struct {
	Claims []Claim
}

// Resize sets the replicas of the StatefulSet, provided that it is still this very version. If the UID is
// empty it creates the StatefulSet. Nothing else may create it or set its replicas.
type Resize struct {
	Object
	Replicas int
}

// Touch writes the token to an annotation of the StatefulSet (not of its template), which ends the backoff of
// its controller. It deserves no Event.
type Touch struct {
	Token string
}

// Target is the node that an admin call goes to, and the ids that the call must name.
type Target struct {
	Ordinal int
	Address string
	Cluster membership.ClusterID
	Member  membership.ID
}

// Found calls Introduce with Addresses and then Found on each target. The targets may go side by side.
type Found struct {
	Targets   []Target
	Addresses map[membership.ID]string
	Members   []membership.Member
	Rules     quorum.Rules
}

// Change calls Introduce with Addresses and then Change on the leader.
type Change struct {
	Leader    Target
	Addresses map[membership.ID]string
	Change    membership.Change
}

// Transfer calls Transfer on the leader.
type Transfer struct {
	Leader Target
	To     membership.ID
}

// DeletePod deletes a pod, provided that it still has this UID.
type DeletePod struct {
	Ordinal int
	UID     types.UID
	// Evict goes through the eviction API, so that the budget applies. A refusal is no error: plan again later.
	Evict bool
	// Force sets a grace period of zero.
	Force bool
}

// DeleteClaim deletes a claim, provided that it is still this very version. Its pod is a later action.
type DeleteClaim struct {
	Ordinal int
	Object
}

// ExpandClaim raises what a claim requests to so many bytes, provided that it is still this very version.
type ExpandClaim struct {
	Ordinal int
	Object
	Size int64
}

// OrphanPods deletes the StatefulSet with this UID, and leaves its pods running.
type OrphanPods struct {
	Object
}

// FenceAtStart sets the only cluster that pods may serve when they start. Zero allows any.
type FenceAtStart struct {
	Only membership.ClusterID
}

// Fence calls Fence on each target. The targets may go side by side.
type Fence struct {
	Targets []Target
	Only    membership.ClusterID
}

// Refound calls Fence for the successor, and then Recover or Restore.
type Refound struct {
	Target    Target
	Successor membership.ClusterID
	Self      membership.Member
	Restore   bool
}

func (ExpandClaim) action()  {}
func (OrphanPods) action()   {}
func (FenceAtStart) action() {}
func (Fence) action()        {}
func (Refound) action()      {}
func (Refresh) action()      {}
func (Record) action()       {}
func (StampClaims) action()  {}
func (Resize) action()       {}
func (Touch) action()        {}
func (Found) action()        {}
func (Change) action()       {}
func (Transfer) action()     {}
func (DeletePod) action()    {}
func (DeleteClaim) action()  {}

// Summary is what follows from an observation besides the action. Bring Labels and the budget into line with
// it before carrying out the action.
type Summary struct {
	// Status is the whole new status. Write it if it differs, and only over the version of the RaftCluster
	// that was planned on: an older copy may lack the record of the founding.
	Status v1alpha1.RaftClusterStatus
	// Labels lists the pods whose labels must change.
	Labels []PodLabels
	// MinAvailable is that of the budget over the pods labelled as voters. Raise it before changing labels and
	// lower it after, and touch the budget whenever a pod has left it.
	MinAvailable int
	// Addresses is for Introduce: tell every pod that answers, whenever they or that pod have changed.
	Addresses map[membership.ID]string
	// Events are news since the RaftCluster's present status. Record them once the new one is written.
	Events []Event
	// KeepTemplate: leave the StatefulSet's template as it is, because the cluster is paused or the spec will not do.
	KeepTemplate bool
}

// Labels are those of a pod that follow its member.
type Labels struct {
	// Role is the value of v1alpha1.RoleLabel: "voter", "learner", or "" for no label.
	Role string
	// Leader: v1alpha1.LeaderLabel is "true". Otherwise it is absent.
	Leader bool
	// OutOfService: v1alpha1.ServingLabel is "false". Otherwise it is "true".
	OutOfService bool
}

// InBudget reports whether the disruption budget counts the pod. A voter that the leader cannot hear may still be
// ready, and would let a drain take one that is needed.
func (l Labels) InBudget() bool { return l.Role == "voter" && !l.OutOfService }

// PodLabels are the labels for the pod with this UID.
type PodLabels struct {
	Ordinal int
	UID     types.UID
	Labels
}

// Event is a Kubernetes Event about the RaftCluster.
type Event struct {
	Warning bool
	Reason  Reason
	Message string
}
