package raftnode

import (
	"context"
	"io"

	"quorate.dev/quorate/raftnode/membership"
)

// StateMachine is the replicated part of a program. The node calls these methods one at a time, so the
// machine needs a lock only against the program's own readers.
//
// A machine starts empty. One that keeps state on disk must also be Durable.
type StateMachine interface {
	// Apply carries out a committed command, with the same effect on every member. The result goes to the
	// proposer, so a command that is turned down says so there. An error means that this member cannot go on,
	// and stops the node.
	Apply(command Command) (result any, err error)
	// Snapshot captures the present state. It should be quick: the capture is written while commands go on.
	Snapshot() (Snapshot, error)
	// Restore replaces the whole state by what a Snapshot wrote, here or on another member.
	Restore(snapshot io.Reader) error
}

// Command is one committed proposal.
type Command struct {
	// Index is its place in the log. Indexes rise, with gaps, and never repeat, even after a recovery or restore.
	Index uint64
	// Ballot is that of the leader that appended it. Ballots start again after a restore.
	Ballot membership.Ballot
	// Data must not be changed. Copy what you keep: it shares its memory with other commands.
	Data []byte
	// Local is true on the member that proposed it. Elsewhere the result is dropped, and need not be built.
	Local bool
}

// Snapshot is a captured state. It must be self-contained: another member restores from its bytes alone.
// If it is also an io.Closer, it is closed afterwards, written or not.
type Snapshot interface {
	Save(w io.Writer) error
}

// SnapshotFunc makes a function a Snapshot.
type SnapshotFunc func(w io.Writer) error

// Save calls the function.
func (f SnapshotFunc) Save(w io.Writer) error { return f(w) }

// Durable is a StateMachine that keeps state on disk.
type Durable interface {
	// Open is called once, before anything else, with the program's own directory on the volume. It gives the
	// Index of the last command in the state, which must be stored atomically with that state and in its
	// snapshots; no command up to it is applied again. A machine that does not store it empties its state, and
	// gives zero.
	Open(dir string) (applied uint64, err error)
}

// Checker is a StateMachine that can tell beforehand whether Apply would fail on a command. Such a command is then
// refused with ErrBadCommand, by its proposer and by the leader, and so stops no member.
type Checker interface {
	// Check looks at the bytes alone, never at the state. It is called concurrently, also with Apply.
	Check(data []byte) error
}

// SnapshotChecker is a StateMachine that can tell beforehand whether Restore would fail. A backup that it cannot read
// is then refused while the cluster still serves. Otherwise that shows only once the restore has stopped the cluster.
type SnapshotChecker interface {
	// CheckSnapshot changes nothing. It is called concurrently, also with Apply.
	CheckSnapshot(snapshot io.Reader) error
}

// Recoverer is a StateMachine that must know when its cluster was recovered by force or restored from a backup,
// since commands that clients saw may then be gone.
type Recoverer interface {
	// Recovered counts as a command, with the same effect on every member. Its index is above every index that
	// the earlier cluster gave out: at least the Unix time in microseconds.
	Recovered(index uint64) error
}

// LeaderHandler is a StateMachine that answers Node.CallLeader.
type LeaderHandler interface {
	// HandleCall runs on the leader, outside the log and beside Apply. It may run more than once for one call.
	HandleCall(ctx context.Context, request []byte) (response []byte, err error)
}
