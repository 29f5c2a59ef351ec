package core

import "quorate.dev/quorate/raftnode/membership"

// ProtocolVersion is that of the messages below.
const ProtocolVersion = 1

// MessageKind says what a message asks or answers. The values are sent.
type MessageKind uint8

// The kinds of message, each with the fields that it uses beside Cluster, From, To and Ballot.
const (
	// MsgPreVote asks "would you vote for me?": Position (the end of the log), Round.
	MsgPreVote MessageKind = iota + 1
	// MsgPreVoteReply: Round, Refused, Leader.
	MsgPreVoteReply
	// MsgVote asks for a vote in Ballot: Position (the end of the log).
	MsgVote
	// MsgVoteGrant is that vote. A refusal is silence.
	MsgVoteGrant
	// MsgAppend: Position (the entry before), Entries, Commit, Probe.
	MsgAppend
	// MsgAppendReply: Index (synced and matching) and Applied; or Refused, Index (the entry before, which did
	// not match) and Position (where the logs may match).
	MsgAppendReply
	// MsgHeartbeat: Round, Position (the last entry acknowledged), Commit, Versions (the lowest).
	MsgHeartbeat
	// MsgHeartbeatReply: Round, Applied, Draining, Versions.
	MsgHeartbeatReply
	// MsgSnapshot: Snapshot. It travels with the snapshot's file.
	MsgSnapshot
	// MsgForward hands writes to the leader of Ballot: Entries (with no position), Origin (the write before them).
	MsgForward
	// MsgForwardReply: Origin (the last write taken).
	MsgForwardReply
	// MsgRead asks for a read index: Origin (the last read that it covers).
	MsgRead
	// MsgReadReply: Origin, Index.
	MsgReadReply
	// MsgCampaignNow hands over leadership.
	MsgCampaignNow
	// MsgResign says that the leader of Ballot has stepped down, so nobody need wait for its silence.
	MsgResign
	// MsgOutdated tells a leader of a later Ballot.
	MsgOutdated
	// MsgAmIMember is what a learner asks when it hears no leader.
	MsgAmIMember
	// MsgRemoved tells a node that it is out: Index (of a committed configuration without it).
	MsgRemoved

	// LastMessageKind is the highest valid kind.
	LastMessageKind = MsgRemoved
)

// Urgent reports whether the kind must never queue behind entries.
func (k MessageKind) Urgent() bool { return k != MsgAppend && k != MsgForward && k != MsgSnapshot }

// Message goes from one member to another. It may be lost, delayed, reordered or duplicated.
type Message struct {
	Kind     MessageKind
	Cluster  membership.ClusterID
	From, To ID
	// Ballot is the sender's.
	Ballot Ballot

	Position Position
	Index    uint64
	Commit   uint64
	Applied  uint64
	Round    uint64
	Origin   Origin
	Leader   ID
	Versions membership.Versions
	Refused  bool
	// Probe asks for a reply even if nothing has changed.
	Probe    bool
	Draining bool
	Entries  []Entry
	Snapshot *Snapshot
}
