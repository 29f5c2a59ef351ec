package membership

import (
	"errors"
	"fmt"

	"quorate.dev/quorate/raftnode/quorum"
)

// Change asks the leader for another configuration. One change can add learners, remove members, edit
// members' details and replace the rules. Every new voter must already be a learner that has caught up.
type Change struct {
	// Base is the index of the configuration that the change was planned against.
	Base uint64 `json:"base"`
	// Members are all the members afterwards. A demoted voter stays as a learner if it is listed.
	Members []Member     `json:"members"`
	Rules   quorum.Rules `json:"rules"`
}

// Kind says how a transition goes.
type Kind string

// The kinds of transition.
const (
	// Direct takes one entry, because the old and the new rules overlap.
	Direct Kind = "Direct"
	// Joint takes two, and needs the quorums of both rules between them.
	Joint Kind = "Joint"
)

// KindOf gives the way from one set of valid rules to another.
func KindOf(from, to quorum.Rules) Kind {
	if quorum.FindGap(from, to) == nil {
		return Direct
	}
	return Joint
}

// Transition is a change of rules. Adding or removing learners is not one.
type Transition struct {
	// Index is that of its first entry, and identifies it. Zero: the founding rules still hold.
	Index uint64 `json:"index"`
	Kind  Kind   `json:"kind"`
	// From and To are the voters before and after.
	From []ID `json:"from"`
	To   []ID `json:"to"`
	// Aborted is set on the entry that brings back the earlier rules.
	Aborted bool `json:"aborted,omitempty"`
}

// Outcome says how a transition ended.
type Outcome string

// The outcomes of a transition.
const (
	InProgress Outcome = "InProgress"
	Committed  Outcome = "Committed"
	Aborted    Outcome = "Aborted"
)

// Reason says why a node refused.
type Reason string

// The reasons for a refusal. Nothing has changed after any of them.
const (
	// NotLeader: only the leader can do that.
	NotLeader Reason = "NotLeader"
	// WrongNode: the call was meant for another cluster or member.
	WrongNode Reason = "WrongNode"
	// NotBlank: the node already belongs to another cluster.
	NotBlank Reason = "NotBlank"
	// NotFenced: a member must be fenced before it is recovered or restored.
	NotFenced Reason = "NotFenced"
	// InvalidChange: the request can never succeed as it is.
	InvalidChange Reason = "InvalidChange"
	// StaleBase: the configuration has changed since the change was planned.
	StaleBase Reason = "StaleBase"
	// ChangeInFlight: an earlier change or a leadership transfer has not ended.
	ChangeInFlight Reason = "ChangeInFlight"
	// UncommittedLeaderLog: the leader has not yet committed an entry of its own ballot.
	UncommittedLeaderLog Reason = "UncommittedLeaderLog"
	// NoOverlap: the configuration could miss a write that an earlier one commits.
	NoOverlap Reason = "NoOverlap"
	// LearnerBehind: a member that would vote or lead has not caught up, or does not answer.
	LearnerBehind Reason = "LearnerBehind"
	// NoHealthyQuorum: the members that answer do not form the quorums needed.
	NoHealthyQuorum Reason = "NoHealthyQuorum"
)

// Refusal is the error of a request that a node would not carry out.
type Refusal struct {
	Reason  Reason
	Message string
}

// Refuse makes a *Refusal.
func Refuse(reason Reason, format string, args ...any) error {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Message }

// ReasonOf gives the reason if the error is a refusal, and otherwise "".
func ReasonOf(err error) Reason {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Reason
	}
	return ""
}
