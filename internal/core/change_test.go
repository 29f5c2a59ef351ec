package core

import (
	"errors"
	"slices"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestDirectOrJoint(t *testing.T) {
	for _, test := range []struct {
		name     string
		from, to quorum.Rules
		kind     membership.Kind
	}{
		{"abc to abcd", majority("abc"), majority("abcd"), membership.Direct},
		{"abcd to abc", majority("abcd"), majority("abc"), membership.Direct},
		{"abcd to abce", majority("abcd"), majority("abce"), membership.Direct},
		{"abcd to abcdef", majority("abcd"), majority("abcdef"), membership.Direct},
		{"abcd to ab", majority("abcd"), majority("ab"), membership.Direct},
		{"abc to bcd", majority("abc"), majority("bcd"), membership.Joint},
		{"abc to abcde", majority("abc"), majority("abcde"), membership.Joint},
		{"abcde to abc", majority("abcde"), majority("abc"), membership.Joint},
		{"abc to def", majority("abc"), majority("def"), membership.Joint},
		{"write 2 to 3", quorum.Threshold(2, ids("abcd")...), quorum.Threshold(3, ids("abcd")...), membership.Joint},
		{"write 3 to 2", quorum.Threshold(3, ids("abcd")...), quorum.Threshold(2, ids("abcd")...), membership.Joint},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := found(t, "abcdef", test.from)
			first := c.node("a").nextIndex()
			c.change("a", "abcdef", test.to)
			entries := map[membership.Kind]uint64{membership.Direct: 1, membership.Joint: 2}[test.kind]
			for _, n := range c.nodes {
				status := n.Status()
				transition := status.Configuration.Transition
				c.expect(transition.Kind == test.kind && transition.Index == first && status.Outcome == membership.Committed &&
					slices.Equal(transition.From, test.from.Voters()) && slices.Equal(transition.To, test.to.Voters()),
					"%s reports the transition, not %+v", n.name, transition)
				c.expect(status.ConfigurationIndex == first+entries-1 && status.Configuration.Rules.Equal(test.to),
					"%s has the new rules after %d entries", n.name, entries)
			}
			// Demoted voters were listed, so they stay as learners.
			c.write("f", "x")
			c.holds("abcdef", "x")
		})
	}
}

func TestChangeRefusals(t *testing.T) {
	behind := func(c *cluster) {
		c.drop(to("d"), kind(MsgAppend))
		c.fill("a", 10)
		c.run(timeout + beat)
	}
	for _, test := range []struct {
		name                string
		prepare             func(*cluster)
		at, members, voters string
		want                membership.Reason
	}{
		{"at a follower", func(*cluster) {}, "b", "abcd", "abcd", membership.NotLeader},
		{"a voter that is no member", func(*cluster) {}, "a", "abc", "abcd", membership.InvalidChange},
		{"no voters", func(*cluster) {}, "a", "abc", "", membership.InvalidChange},
		{"a stranger as voter", func(*cluster) {}, "a", "abcde", "abce", membership.LearnerBehind},
		{"a dead learner", func(c *cluster) { c.kill("d") }, "a", "abcd", "abcd", membership.LearnerBehind},
		{"a learner that lacks entries", behind, "a", "abcd", "abcd", membership.LearnerBehind},
		{"a learner that has not applied", func(c *cluster) {
			c.node("d").slowApply = true
			c.fill("a", 10)
			c.run(timeout + beat)
		}, "a", "abcd", "abcd", membership.LearnerBehind},
		{"a draining learner", func(c *cluster) {
			c.node("d").Drain()
			c.run(beat)
		}, "a", "abcd", "abcd", membership.LearnerBehind},
		{"no quorum afterwards", func(c *cluster) { c.kill("c") }, "a", "ac", "ac", membership.NoHealthyQuorum},
		{"no quorum now", func(c *cluster) { c.kill("bc") }, "a", "a", "a", membership.NoHealthyQuorum},
		{"during a change", func(c *cluster) {
			c.drop(kind(MsgAppend))
			c.begin("a", "abc", majority("abc"))
		}, "a", "ab", "ab", membership.ChangeInFlight},
		{"during a transfer", func(c *cluster) {
			c.drop(kind(MsgCampaignNow))
			c.must(c.node("a").Transfer(id("b")))
		}, "a", "abcd", "abcd", membership.ChangeInFlight},
		{"before the barrier", func(c *cluster) {
			c.drop(kind(MsgAppend))
			c.elect("b")
		}, "b", "abcd", "abcd", membership.UncommittedLeaderLog},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := found(t, "abcd", majority("abc"), func(o *Options) { o.MaxLagEntries = 5 })
			test.prepare(c)
			last := c.node(test.at).log.last()
			c.refused(c.tryChange(test.at, members(test.members), majority(test.voters)), test.want)
			c.expect(c.node(test.at).log.last() == last, "nothing was appended")
		})
	}
}

func TestStaleBaseIsRefused(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	plan := membership.Change{Base: 1, Members: members("abcd"), Rules: majority("abcd")}
	c.change("a", "abc", majority("abc"))
	c.refused(c.node("a").Change(plan), membership.StaleBase)
}

// No request can reach this guard, as Change goes by a joint configuration where it must.
func TestConfigurationMustOverlapTheWholeWindow(t *testing.T) {
	c := found(t, "abcde", majority("abc"))
	c.drop(kind(MsgAppend))
	c.begin("a", "abcde", majority("abcd"))
	// It overlaps abcd, but not abc, which is still in the window.
	next := &Configuration{Members: members("abcde"), Rules: majority("abcde")}
	c.refused(c.node("a").appendConfiguration(next), membership.NoOverlap)
}

func TestALearnerThatHasAppliedButNotSyncedIsBehind(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	c.kill("d")
	c.fill("a", 3)
	c.start("d")
	c.node("d").slowDisk = true
	c.run(2 * beat)
	status := c.node("a").Status()
	c.expect(c.node("d").applied == status.Commit && !status.ProgressOf(id("d")).CaughtUp, "d has applied all, and is behind")
	c.node("d").slowDisk = false
	c.run(beat)
	status = c.node("a").Status()
	c.expect(status.ProgressOf(id("d")).CaughtUp, "d has caught up")
}

func TestNewVoterMustAnswerJustNow(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	a := c.node("a")
	c.crash("d")
	c.begin("a", "abcd", majority("abcd"))
	c.until(timeout, "the change ends", func() bool { return a.result != nil })
	c.refused(a.result.Err, membership.LearnerBehind)
	c.voters("abc", "abc")
}

func TestChangeThatLosesItsLeaderBeforeItBegins(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	c.drop(kind(MsgHeartbeatReply))
	c.begin("a", "abcd", majority("abcd"))
	c.elect("b")
	c.refused(c.node("a").result.Err, membership.NotLeader)
}

func TestJointConfigurationIsLeftOnlyOnceCommitted(t *testing.T) {
	for _, side := range []string{"bc", "ef"} {
		c := found(t, "abcdef", majority("abc"))
		c.drop(to(side), kind(MsgAppend))
		c.begin("a", "abcdef", majority("def"))
		c.run(3 * beat)
		c.voters("a", "abc+def")
		c.heal()
		c.ends("a", 2*beat, membership.Committed)
	}
}

func TestJointElectionNeedsBothSides(t *testing.T) {
	for _, side := range []string{"abc", "def"} {
		c := found(t, "abcdef", majority("abc"))
		c.drop(kind(MsgAppendReply))
		c.begin("a", "abcdef", majority("def"))
		c.cut(side)
		candidate := c.node(side[1:2])
		candidate.campaign()
		c.settle()
		c.expect(!candidate.leads(), "%s alone elects nobody", side)
	}
}

func TestLearnerLearnsOfARemovalThatItMissed(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	d := c.node("d")
	c.cut("d")
	sent := c.propose("d", "sent")
	c.change("a", "abc", majority("abc"))
	c.run(2 * timeout)
	unsent := c.propose("d", "unsent")
	c.heal()
	c.until(timeout, "d learns that it is out", func() bool { return d.state() == membership.Removed })
	c.expect(errors.Is(sent(), ErrUnknownOutcome) && errors.Is(unsent(), ErrNotMember), "its writes end: %v, %v", sent(), unsent())
}

func TestLateWordOfARemovalIsIgnoredOnceAddedAgain(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	c.hold(kind(MsgRemoved))
	c.change("a", "abc", majority("abc"))
	c.change("a", "abcd", majority("abc"))
	c.release()
	c.expect(c.node("d").state() == membership.Follower, "d stays")
}

func TestMemberAddedAgainForwardsEachWriteOnce(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	forwards := c.watch(kind(MsgForward))
	c.write("d", "x")
	c.change("a", "abc", majority("abc"))
	c.change("a", "abcd", majority("abc"))
	c.write("d", "y")
	c.receive((*forwards)[0])
	c.settle()
	c.holds("abcd", "x", "y")
}

func TestDepartingLeaderReportsTheWritesThatItCommitted(t *testing.T) {
	c := found(t, "abcd", majority("abcd"))
	a := c.node("a")
	a.slowApply = true
	first, second := c.propose("a", "x"), c.propose("a", "y")
	c.change("a", "bcd", majority("bcd"))
	c.expect(a.state() == membership.Removed, "a has left")
	a.slowApply = false
	c.settle()
	c.must(errors.Join(first(), second()))
}

func TestALateHeartbeatDoesNotUndoARemoval(t *testing.T) {
	c := found(t, "abcd", majority("abcd"))
	c.hold(to("d"), kind(MsgHeartbeat))
	c.drop(to("d"), kind(MsgAppend))
	c.change("a", "abc", majority("abc"))
	d := c.node("d")
	c.until(timeout, "d learns that it is out", func() bool { return d.state() == membership.Removed })
	c.release()
	c.expect(d.state() == membership.Removed, "d is still out")

	c.heal()
	c.change("a", "abcd", majority("abc"))
	c.until(timeout, "d is a member again once it is added", func() bool { return d.state() == membership.Follower })
}

func TestOnlyTwoLearnersDoWithoutAConnection(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.add("de")
	c.change("a", "abcde", majority("abc"))
	seldom := func(name string) (names string) {
		c.run(timeout)
		always, seldom := c.node(name).PeersByNeed()
		c.expect(len(always)+len(seldom) == 4, "%s knows all the others", name)
		for _, peer := range seldom {
			names += nameOf(peer.ID)
		}
		return names
	}
	c.expect(seldom("b") == "" && seldom("d") == "e" && seldom("e") == "d", "the learners need each other seldom")
	c.change("a", "abcde", majority("abcd"))
	c.expect(seldom("d") == "" && seldom("e") == "", "a promotion connects them")
}

func TestALearnerAsksOtherLearnersOnlyOnceAnElectionDragsOn(t *testing.T) {
	c := found(t, "ab", majority("ab"))
	c.add("de")
	c.change("a", "abde", majority("ab"))
	c.run(timeout)
	voters, learners := c.watch(kind(MsgAmIMember), to("b")), c.watch(kind(MsgAmIMember), to("de"))
	c.kill("a")
	c.run(timeout / 2)
	c.expect(len(*voters) > 0 && len(*learners) == 0, "they ask the voter first, not %d and %d times", len(*voters), len(*learners))
	c.until(2*timeout, "they ask each other", func() bool { return len(*learners) > 0 })
}
