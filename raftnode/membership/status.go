package membership

import (
	"cmp"
	"fmt"
	"time"
)

// Ballot is a term that names its owner. Read quorums need not meet each other, so two members can win the
// same round; they cannot win the same ballot.
type Ballot struct {
	Round uint64 `json:"round"`
	Owner ID     `json:"owner"`
}

// Compare orders ballots by round, then by owner.
func (b Ballot) Compare(other Ballot) int {
	return cmp.Or(cmp.Compare(b.Round, other.Round), cmp.Compare(b.Owner, other.Owner))
}

// Less reports whether b is the earlier ballot.
func (b Ballot) Less(other Ballot) bool { return b.Compare(other) < 0 }

func (b Ballot) String() string { return fmt.Sprintf("%d.%x", b.Round, uint64(b.Owner)) }

// Position names one log entry, the same on every member.
type Position struct {
	Index  uint64 `json:"index"`
	Ballot Ballot `json:"ballot"`
}

// Compare orders the ends of two logs: the greater is the more complete.
func (p Position) Compare(other Position) int {
	return cmp.Or(p.Ballot.Compare(other.Ballot), cmp.Compare(p.Index, other.Index))
}

// Versions say which messages and commands a member understands. Zero is unknown.
type Versions struct {
	Protocol    uint32 `json:"protocol"`
	Application uint32 `json:"application"`
}

// State is what a node is doing.
type State string

// The states of a node.
const (
	// Blank: it has an id and belongs to no cluster yet.
	Blank State = "Blank"
	// Follower: it follows a leader or waits for one, as a voter or as a learner.
	Follower State = "Follower"
	// Candidate: it is asking for votes.
	Candidate State = "Candidate"
	// Leader: it leads, as far as it knows.
	Leader State = "Leader"
	// Removed: a leader has told it that it is no longer a member.
	Removed State = "Removed"
	// Fenced: it was told to serve another cluster than the one that it holds. It serves nothing, and keeps its data.
	Fenced State = "Fenced"
	// Corrupt: its disk is damaged or has lost what it acknowledged. It serves nothing, and may not know its ids.
	Corrupt State = "Corrupt"
	// Unusable: its directory holds unknown files or a newer format. It serves nothing, and
	// the directory must be left as it is.
	Unusable State = "Unusable"
)

// Status is what one node knows. Unless it was read linearizably, it may be out of date.
type Status struct {
	ID      ID        `json:"id"`
	Cluster ClusterID `json:"cluster"`
	Name    string    `json:"name"`
	State   State     `json:"state"`
	// Problem says why it is Corrupt or Unusable, or that its disk, or too many of the others', is full or
	// nearly so. A program should then take only writes that shrink its state.
	Problem string `json:"problem,omitempty"`
	// Ready: it is a member and has caught up since it started. Elections do not undo that.
	Ready bool `json:"ready"`
	// Draining: it is shutting down.
	Draining bool `json:"draining,omitempty"`
	// Fence is the only cluster that it may serve or join, or zero for any.
	Fence ClusterID `json:"fence,omitempty"`
	// Staged is the new cluster for which it holds a verified backup, or zero.
	Staged ClusterID `json:"staged,omitempty"`
	// LiveHeap is how many bytes its process had in use at the last garbage collection, plus those of the commands since.
	LiveHeap uint64 `json:"liveHeap,omitempty"`
	// Build is the version of the program.
	Build string `json:"build"`
	// Versions are its own. Lowest are the lowest in the cluster: a new command or format waits for them.
	Versions Versions `json:"versions"`
	Lowest   Versions `json:"lowest"`

	Ballot Ballot `json:"ballot"`
	Leader ID     `json:"leader"`
	// LeaderAdvertises is the address at which the leader's program serves its clients, if known.
	LeaderAdvertises string `json:"leaderAdvertises,omitempty"`

	Last     Position `json:"last"`
	Commit   uint64   `json:"commit"`
	Applied  uint64   `json:"applied"`
	Snapshot uint64   `json:"snapshot"`
	// SnapshotsInstalled counts those received from a leader since it started.
	SnapshotsInstalled uint64 `json:"snapshotsInstalled"`

	// Configuration is the last in its log, and so the one in force. It has no members until one arrives.
	Configuration      Configuration `json:"configuration"`
	ConfigurationIndex uint64        `json:"configurationIndex"`
	// Outcome is that of Configuration.Transition, or "" if there has been none.
	Outcome Outcome `json:"outcome,omitempty"`
	// TransitionTook is how long this node saw that transition open, so far or in all.
	TransitionTook time.Duration `json:"transitionTook,omitempty"`

	// Settled: it leads, has committed an entry of its own ballot, and has no change or transfer in flight.
	Settled bool `json:"settled"`
	// Progress is the leader's view of every member, itself included. Other nodes have none.
	Progress []Progress `json:"progress,omitempty"`
}

// Progress is how far one member has come, as the leader sees it.
type Progress struct {
	ID ID `json:"id"`
	// Match is the last entry that it has synced, and Lag how many entries it is behind.
	Match uint64 `json:"match"`
	Lag   uint64 `json:"lag"`
	// Answering: it is connected and was heard within the election timeout.
	Answering bool `json:"answering"`
	// SilentFor is the time since it was last heard, or since this leader began to lead it.
	SilentFor time.Duration `json:"silentFor"`
	// CaughtUp: it is answering, has applied its snapshot and is within the allowed lag. Only then may it be
	// promoted, or count as healthy.
	CaughtUp          bool `json:"caughtUp"`
	ReceivingSnapshot bool `json:"receivingSnapshot,omitempty"`
	// SnapshotPercent is how much of that snapshot has been sent.
	SnapshotPercent uint32   `json:"snapshotPercent,omitempty"`
	Draining        bool     `json:"draining,omitempty"`
	Versions        Versions `json:"versions"`
}

// ProgressOf finds the leader's view of a member. For anyone else it is zero: not answering.
func (s *Status) ProgressOf(id ID) Progress {
	for _, progress := range s.Progress {
		if progress.ID == id {
			return progress
		}
	}
	return Progress{}
}
