package core

// abortIfStuck ends a transition that has lost its quorum or run out of time, by appending the configuration
// from before it. That entry commits on the old rules alone, with the writes queued behind the change.
//
// Truncating the change away would be wrong: another member may hold the entry, and would then pass every
// consistency check with different data.
func (c *Core) abortIfStuck() {
	before := c.beforeTransition()
	if before == nil {
		return
	}
	answering := func(id ID) bool { return c.answering(c.progressOf(id)) }
	overdue := c.now-c.leading.transitionSince >= c.options.TransitionTimeout
	if !overdue && c.log.configuration().WriteQuorum(answering) {
		return
	}
	// When everyone fell silent at once, it is the leader that is cut off, and going back would not help.
	lively := func(id ID) bool {
		return id == c.id || answering(id) && c.now-c.progressOf(id).heardAt < c.options.ElectionTimeout/2
	}
	if !before.Rules.Write.Satisfied(lively) {
		return
	}
	abort := &Configuration{Cluster: c.cluster, Members: before.Members, Rules: before.Rules, Transition: c.log.configuration().Transition}
	abort.Transition.Aborted = true
	// Before the barrier this is refused: an earlier leader may have passed the point of no return.
	_ = c.appendConfiguration(abort)
}

// beforeTransition gives the configuration to go back to, or nil if there is no way back.
func (c *Core) beforeTransition() *Configuration {
	present := c.log.configuration()
	switch {
	case present.Next != nil:
		return present.Configuration
	case present.index > c.log.commit && present.index == present.Transition.Index:
		// The one entry of a direct change, not yet committed.
		return c.log.since(present.index - 1)[0].Configuration
	}
	return nil
}
