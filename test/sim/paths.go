package sim

import "iter"

// path is something rare that a run may reach. If no run does, the checkers have said nothing about it.
type path int

const (
	directChange path = iota
	jointChange
	abortOfDirect
	abortOfUncommittedJoint
	abortOfCommittedJoint
	abortOfInheritedJoint
	abortAgainstFinish
	inheritedJoint
	inheritedAbort
	truncatedConfiguration
	changeBeforeBarrier
	leaderOutsideConfiguration
	twoLeadersInOneRound
	removalLearnt
	snapshotDuringChange
	snapshotAheadOfLog
	snapshotWithNoEntry
	snapshotInstalled
	jointSnapshotInstalled
	tornWrite
	addressReused
	readAtReplacedLeader
	writeRefusedAsBusy
	writeOfUnknownOutcome
	operatorRestartInPass
	adoption
	rollingRestart
	claimDeleted
	deadHostReplaced
	pathCount
)

var pathNames = [pathCount]string{
	directChange:               "direct change",
	jointChange:                "joint change",
	abortOfDirect:              "abort of a direct change",
	abortOfUncommittedJoint:    "abort of an uncommitted joint configuration",
	abortOfCommittedJoint:      "abort of a committed joint configuration",
	abortOfInheritedJoint:      "abort of an inherited joint configuration",
	abortAgainstFinish:         "abort of a change that another log has finished",
	inheritedJoint:             "inherited joint configuration",
	inheritedAbort:             "inherited uncommitted abort",
	truncatedConfiguration:     "truncated configuration",
	changeBeforeBarrier:        "change asked for before the barrier",
	leaderOutsideConfiguration: "leader elected that its configuration leaves out",
	twoLeadersInOneRound:       "two leaders in one round",
	removalLearnt:              "member learns of its removal",
	snapshotDuringChange:       "snapshot during a change",
	snapshotAheadOfLog:         "snapshot ahead of the synced log",
	snapshotWithNoEntry:        "snapshot with no new entry",
	snapshotInstalled:          "snapshot installed",
	jointSnapshotInstalled:     "snapshot of a joint configuration installed",
	tornWrite:                  "write cut short by a crash",
	addressReused:              "message to a new disk at an old address",
	readAtReplacedLeader:       "read at a leader that has been replaced",
	writeRefusedAsBusy:         "write refused for backpressure",
	writeOfUnknownOutcome:      "write of unknown outcome",
	operatorRestartInPass:      "operator restart in the middle of a pass",
	adoption:                   "claims adopted after the status was lost",
	rollingRestart:             "outdated pod restarted",
	claimDeleted:               "claim deleted",
	deadHostReplaced:           "pod forced off a dead Kubernetes node",
}

// Paths counts how often each rare path was reached.
type Paths [pathCount]int

func (p *Paths) mark(which path, reached bool) {
	if reached {
		p[which]++
	}
}

// All yields the name and count of each path.
func (p *Paths) All() iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for i, count := range p {
			if !yield(pathNames[i], count) {
				return
			}
		}
	}
}
