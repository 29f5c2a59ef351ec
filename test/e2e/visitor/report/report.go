// Package report is what the harness asks of a visitor, and what that has seen.
package report

// Task is something that a visitor does.
type Task string

// The tasks. Read, Count and Store go on until Stop, and a Watch for ever.
const (
	// Nothing only fetches the report.
	Nothing Task = "nothing"
	// Watch opens one more watch of all keys, from the first revision, on a connection of its own.
	Watch Task = "watch"
	// Read puts the stock store under a load of reads, from clients that never dial anew unasked.
	Read Task = "read"
	// VisitMembers calls each client URL of the member list.
	VisitMembers Task = "visit-members"
	// Count adds to examples/counter.
	Count Task = "count"
	// Store puts keys into examples/hashicorp, and reads them back.
	Store Task = "store"
	// Stop returns when the last call has ended.
	Stop Task = "stop"
)

// Report is all that a visitor has seen. Members are named by their ids.
type Report struct {
	Failures     int
	FirstFailure string

	Watches []Stream
	// Reads counts the answers of each member.
	Reads map[uint64]int
	// Visits are those of the latest VisitMembers.
	Visits []Visit
	// Answers are the numbers with which an example has acknowledged writes.
	Answers []int64
}

// Stream is what one watch has received.
type Stream struct {
	// Member served it last.
	Member uint64
	Events []Event
}

// Event is one write.
type Event struct {
	Revision int64
	Value    string
}

// Visit is a call to one URL that was listed for a member.
type Visit struct {
	Listed, Answered uint64
	URL              string
}
