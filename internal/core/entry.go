package core

import (
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// The words that the core shares with its users.
type (
	// ID names a member.
	ID = membership.ID
	// Ballot is a term that names its owner.
	Ballot = membership.Ballot
	// Position names one log entry.
	Position = membership.Position
	// Configuration says who is in the cluster.
	Configuration = membership.Configuration
)

// EntryKind says what an entry holds. The values are stored and sent.
type EntryKind uint8

// The kinds of entry.
const (
	// EntryBarrier is a leader's first entry. It holds nothing.
	EntryBarrier EntryKind = 1
	// EntryCommand holds Data for a state machine, and its Origin.
	EntryCommand EntryKind = 2
	// EntryConfiguration holds a valid Configuration.
	EntryConfiguration EntryKind = 3
)

// MaxCommand bounds the Data of one entry, in bytes.
const MaxCommand = 8 << 20

// Origin names one proposal, so that its proposer knows it again.
type Origin struct {
	// Boot is random for each start of a node.
	Boot uint64
	// Sequence counts that boot's proposals from 1.
	Sequence uint64
}

// Entry is one record of the log. Entries and slices of them are shared freely, and never changed.
type Entry struct {
	Position
	Kind          EntryKind
	Origin        Origin
	Data          []byte
	Configuration *Configuration
}

// entryOverhead stands for an entry's fixed cost in memory and on disk, so that empty entries are bounded too.
const entryOverhead = 96

// partOverhead is the same for each part of a configuration.
const partOverhead = 24

// Size is what the entry counts for against every bound in bytes.
func (e *Entry) Size() int {
	size := entryOverhead + len(e.Data)
	for side := e.Configuration; side != nil; side = side.Next {
		size += ruleSize(side.Rules.Read) + ruleSize(side.Rules.Write)
		for _, member := range side.Members {
			size += partOverhead + len(member.Name) + len(member.Address)
			for key, value := range member.Topology {
				size += partOverhead + len(key) + len(value)
			}
		}
	}
	return size
}

func ruleSize(rule quorum.Rule) int {
	size := partOverhead
	for _, child := range rule.Of {
		size += ruleSize(child)
	}
	return size
}

// Snapshot describes the state after one entry. The zero Snapshot is the empty state.
type Snapshot struct {
	Position
	// Configuration is the one in force at that entry, and ConfigurationIndex where it was appended.
	Configuration      *Configuration
	ConfigurationIndex uint64
}
