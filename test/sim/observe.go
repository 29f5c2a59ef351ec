package sim

import (
	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// view is the part of a process's status from before a step that the next is compared with.
type view struct {
	state                      membership.State
	ballot                     core.Ballot
	last                       core.Position
	commit, configurationIndex uint64
	settled                    bool
}

// observe works out what a step did from the core's status alone, and shows it to the checkers.
func (p *process) observe() {
	w, s := p.w, &p.status
	before := view{s.State, s.Ballot, s.Last, s.Commit, s.ConfigurationIndex, s.Settled}
	*s = p.core.Status()
	led := before.state == membership.Leader && before.ballot == s.Ballot
	if s.State != before.state {
		w.say("%s is %s in ballot %v", p.disk.id, s.State, s.Ballot)
		w.paths.mark(removalLearnt, s.State == membership.Removed)
	}
	if p.leads() && !led {
		w.elected(p, &before)
		led = true
	}
	if s.Commit != before.commit {
		if led {
			w.leaderCommitted(p, &before)
		}
		w.checkCommit(p)
	}
	switch {
	case led && s.ConfigurationIndex > before.configurationIndex:
		w.configured(p, &before)
	case s.Last.Ballot != before.last.Ballot && before.configurationIndex > before.commit:
		dropped := !w.lineage.holds(s.Last, w.lineage.at(before.last, before.configurationIndex))
		w.paths.mark(truncatedConfiguration, dropped)
	}
	if !p.ready && s.Leader != 0 && s.Commit > 0 && s.Applied == s.Commit {
		p.ready = s.Configuration.Has(s.ID)
	}
	w.keeper.noticed(p, &before)
}

func (w *world) elected(p *process, before *view) {
	s := &p.status
	w.checkElection(p, before.last)
	for _, other := range w.lineage.reigns {
		w.paths.mark(twoLeadersInOneRound, other.ballot.Round == s.Ballot.Round)
	}
	w.lineage.begin(s.Ballot, before.last).commit = before.commit
	w.paths.mark(inheritedJoint, s.Configuration.Next != nil)
	w.paths.mark(inheritedAbort, s.Configuration.Transition.Aborted && s.ConfigurationIndex > s.Commit)
	w.paths.mark(leaderOutsideConfiguration, !s.Configuration.IsVoter(s.ID))
	if w.storm && len(w.leaders()) > 1 {
		// The other leader must not serve a read that lacks this write.
		w.call(p, true)
	}
	w.aimAt(p)
}

func (w *world) leaderCommitted(p *process, before *view) {
	s := &p.status
	r := w.lineage.reignOf(s.Ballot)
	r.commit, r.committed = s.Commit, w.lineage.at(s.Last, s.Commit)
	w.say("%s commits %v", p.disk.id, r.committed)
	w.checkLaterLeaders(r)
	if w.commits.extend(&w.lineage, r.committed) {
		// A configuration appended in this same step came after the commit.
		w.commits.under = w.lineage.inForce(before.last).Configuration
		w.checkDurable()
	}
	if before.commit < s.ConfigurationIndex && s.ConfigurationIndex <= s.Commit {
		w.aimAt(p)
	}
}

func (w *world) configured(p *process, before *view) {
	s := &p.status
	configuration := s.Configuration
	w.say("%s appends at %d: %v", p.disk.id, s.ConfigurationIndex, printed{&configuration})
	r := w.lineage.reignOf(s.Ballot)
	window := w.lineage.window(before.last, s.Commit)
	w.checkConfiguration(p, &configuration, window)
	r.configurations = append(r.configurations, placedConfiguration{&configuration, s.ConfigurationIndex})

	previous := window[0]
	aborts := configuration.Transition.Aborted && !previous.Transition.Aborted
	w.paths.mark(directChange, configuration.Transition.Index == s.ConfigurationIndex && configuration.Next == nil)
	w.paths.mark(jointChange, previous.Next != nil && !aborts)
	w.paths.mark(abortOfDirect, aborts && previous.Next == nil)
	w.paths.mark(abortOfUncommittedJoint, aborts && previous.Next != nil && previous.index > s.Commit)
	w.paths.mark(abortOfCommittedJoint, aborts && previous.Next != nil && previous.index <= s.Commit)
	w.paths.mark(abortOfInheritedJoint, aborts && previous.index <= r.base)
	for _, other := range w.lineage.reigns {
		for _, rival := range other.configurations {
			finished := rival.Next == nil && !rival.Transition.Aborted && rival.Transition.Kind == membership.Joint
			w.paths.mark(abortAgainstFinish, aborts && finished && rival.Transition.Index == previous.index)
		}
	}
	w.aimAt(p)
}
