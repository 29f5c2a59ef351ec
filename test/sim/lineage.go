package sim

import (
	"slices"

	"quorate.dev/quorate/internal/core"
)

// lineage is the checkers' own record of every log. A leader only appends, so all logs are paths in one tree,
// and the last position of a log says what it holds.
type lineage struct {
	reigns []*reign
}

// reign is one branch of the tree: what was appended in one ballot.
type reign struct {
	ballot core.Ballot
	// It continues the log of parent, after the index base.
	parent *reign
	base   uint64
	// entries are those seen so far, from base+1 on. One that has not been seen is zero.
	entries        []core.Entry
	configurations []placedConfiguration
	// commit is its leader's commit index, and committed the last entry that this leader itself committed.
	commit    uint64
	committed core.Position
}

type placedConfiguration struct {
	*core.Configuration
	index uint64
}

// earlier is the checkers' own order of ballots.
func earlier(a, b core.Ballot) bool {
	return a.Round < b.Round || a.Round == b.Round && a.Owner < b.Owner
}

func (l *lineage) reignOf(ballot core.Ballot) *reign {
	for _, r := range slices.Backward(l.reigns) {
		if r.ballot == ballot {
			return r
		}
	}
	return nil
}

func (l *lineage) begin(ballot core.Ballot, after core.Position) *reign {
	r := &reign{ballot: ballot, parent: l.reignOf(after.Ballot), base: after.Index}
	l.reigns = append(l.reigns, r)
	return r
}

// at gives the position at an index of the log that has the given end.
func (l *lineage) at(end core.Position, index uint64) core.Position {
	for r := l.reignOf(end.Ballot); r != nil && index <= end.Index; r = r.parent {
		if index > r.base {
			return core.Position{Index: index, Ballot: r.ballot}
		}
	}
	return core.Position{}
}

func (l *lineage) holds(end, p core.Position) bool { return l.at(end, p.Index) == p }

// window gives the configurations of the log that has the given end, the last first, back to the one in force
// at an index.
func (l *lineage) window(end core.Position, index uint64) []placedConfiguration {
	var window []placedConfiguration
	for r, last := l.reignOf(end.Ballot), end.Index; r != nil; r, last = r.parent, r.base {
		for _, configuration := range slices.Backward(r.configurations) {
			if configuration.index > last {
				continue
			}
			if window = append(window, configuration); configuration.index <= index {
				return window
			}
		}
	}
	return window
}

func (l *lineage) inForce(at core.Position) placedConfiguration { return l.window(at, at.Index)[0] }
