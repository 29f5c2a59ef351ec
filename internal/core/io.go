package core

import (
	"errors"
	"iter"

	"quorate.dev/quorate/raftnode/membership"
)

// Identity is what a member keeps beside its log, in one atomic record.
type Identity struct {
	ID      ID
	Cluster membership.ClusterID
	Ballot  Ballot
}

// Disk is the core's view of what was stored.
type Disk interface {
	// Identity and Snapshot give what the disk held at start.
	Identity() Identity
	Snapshot() Snapshot
	// Entries yields the synced log in order, from an index to its end; from its first entry if that is later.
	// At start the log is empty, begins right after the snapshot, or holds the snapshot's last entry.
	// The core stops early, and never reads as far as the entries that a Write in flight changes.
	Entries(from uint64) iter.Seq2[Entry, error]
}

// Write is one group commit. Its parts must become durable in the order of the fields, so that a crash leaves a
// prefix of them. The next Write waits for Synced.
type Write struct {
	// Identity, if set, replaces the stored one.
	Identity *Identity
	// Install, if set, makes that received snapshot the current one, then drops the whole log.
	Install *Snapshot
	// Entries replace everything from the first one's index on: delete, then append.
	Entries []Entry
	// Compact lets the entries up to this index go, at any later time. A saved snapshot covers them.
	Compact uint64
}

// Apply is work for the state machines, in the order of the fields. The next waits for Applied.
type Apply struct {
	// Restore, if set, replaces their state by that stored snapshot.
	Restore *Snapshot
	// Entries are committed, and of every kind.
	Entries []Entry
	// Save, if set, asks for a snapshot of the state after those. Answer with SnapshotSaved or SnapshotFailed.
	Save *Snapshot
}

// ReadGrant lets every read up to a ticket go ahead, once the entry at Index is applied.
type ReadGrant struct {
	Ticket, Index uint64
}

// Failure is the end of a proposal that this member will not apply.
type Failure struct {
	Sequence uint64
	Err      error
}

// ChangeResult is the end of the change that Change accepted.
type ChangeResult struct {
	// Outcome is Committed or Aborted, unless Err is set: a refusal, or ErrUnknownOutcome.
	Outcome membership.Outcome
	Err     error
}

// Output is what the core wants done. Messages and Failures are valid until the next call of the core.
type Output struct {
	// Messages may leave at once: the core holds back those that wait for the disk. For each MsgSnapshot,
	// stream that snapshot's file with it, and answer with SnapshotSent.
	Messages []Message
	Write    *Write
	Apply    *Apply
	// Read is the newest grant, if Ticket is not zero.
	Read     ReadGrant
	Failures []Failure
	Change   *ChangeResult
	// More says that another Flush would have more to send, even with no news.
	More bool
	// Err means that the disk failed a read, or has lost what this member acknowledged (ErrRolledBack).
	// Nothing else is set then, and the core must not be used again.
	Err error
}

// Why a proposal or a read fails.
var (
	// ErrNotMember: the node is blank or was removed. The proposal was not applied.
	ErrNotMember = errors.New("this node is not a member of a cluster")
	// ErrNotLeader: the proposal was only for a leader, and was not applied.
	ErrNotLeader = errors.New("this member is not the leader")
	// ErrBusy: too many proposals are waiting. This one was not applied.
	ErrBusy = errors.New("too many writes are waiting")
	// ErrTooLarge: the proposal is over MaxCommand, and was not applied.
	ErrTooLarge = errors.New("the command is larger than 8 MiB")
	// ErrUnknownOutcome: it may or may not have been applied.
	ErrUnknownOutcome = errors.New("the outcome is unknown: it may or may not have taken effect")
)

// ErrRolledBack means that the log lacks an entry that this member had acknowledged.
var ErrRolledBack = errors.New("the log has lost entries that this member acknowledged")
