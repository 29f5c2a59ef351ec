package sim

import (
	"errors"
	"slices"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// checkConfiguration: no configuration is appended without barrier and overlap.
func (w *world) checkConfiguration(p *process, next *core.Configuration, window []placedConfiguration) {
	if w.HarmOnly {
		return
	}
	s := &p.status
	if committed := w.lineage.at(s.Last, s.Commit); committed.Ballot != s.Ballot {
		w.fail("barrier", "%s appends a configuration in ballot %v, having committed only %v", p.disk.id, s.Ballot, committed)
	}
	// The same rules as the only ones in the window have been through all this.
	if only := window[0]; len(window) == 1 && only.Next == nil && next.Next == nil && only.Rules.Equal(next.Rules) {
		return
	}
	if miss(next, next) {
		w.fail("overlap", "%s appends %v, whose own quorums can miss each other", p.disk.id, printed{next})
	}
	for _, other := range window {
		if miss(next, other.Configuration) || miss(other.Configuration, next) {
			w.fail("overlap", "%s appends %v, whose quorums can miss those of %v at %d",
				p.disk.id, printed{next}, printed{other.Configuration}, other.index)
		}
	}
}

// checkOutcome: the caller of a change is told what really became of it.
func (w *world) checkOutcome(p *process, change *membership.Change, result core.ChangeResult) {
	if errors.Is(result.Err, core.ErrUnknownOutcome) {
		return
	}
	s := &p.status
	if result.Err != nil {
		if p.leads() && s.ConfigurationIndex != change.Base {
			w.fail("outcome", "%s refuses a change that it has appended", p.disk.id)
		}
		return
	}
	// The first entry that is not joint ends a change, unless an abort follows it.
	window := w.lineage.window(w.commits.last, change.Base)
	base := window[len(window)-1]
	ended := slices.ContainsFunc(window[:len(window)-1], func(c placedConfiguration) bool {
		if result.Outcome == membership.Aborted {
			return c.Next == nil && c.Transition.Aborted && c.Rules.Equal(base.Rules)
		}
		return c.Next == nil && c.Rules.Equal(change.Rules) && len(c.Members) == len(change.Members)
	})
	if !ended || result.Outcome == membership.Committed && !s.Configuration.Rules.Equal(change.Rules) {
		w.fail("outcome", "%s reports a change as %s, which the committed log does not show", p.disk.id, result.Outcome)
	}
}
