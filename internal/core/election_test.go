package core

import (
	"errors"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func neverLeading(names, never string) []membership.Member {
	list := members(names)
	for i := range list {
		list[i].NeverLead = list[i].Name == never
	}
	return list
}

func TestVotesWaitForTheDisk(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.crash("a")
	b, voter := c.node("b"), c.node("c")
	requests, grants := c.watch(kind(MsgVote)), c.watch(kind(MsgVoteGrant))
	b.slowDisk, voter.slowDisk = true, true
	b.campaign()
	c.settle()
	c.expect(len(*requests) == 0, "no request leaves before the candidate's ballot is durable")
	b.slowDisk = false
	c.settle()
	c.expect(len(*requests) > 0 && len(*grants) == 0, "no grant leaves before the voter's ballot is durable")
	voter.slowDisk = false
	c.settle()
	c.expect(b.leads(), "b wins")
}

func TestRestartedLeaderTakesANewBallot(t *testing.T) {
	c := found(t, "a", majority("a"))
	before := c.node("a").ballot
	c.crash("a")
	c.start("a")
	a := c.node("a")
	a.slowDisk = true
	c.run(beat)
	c.expect(!a.leads(), "its own vote counts only once it is durable")
	a.slowDisk = false
	c.leaderAmong("a", beat)
	c.expect(before.Less(a.ballot), "the ballot is new")
}

func TestVoteOutlivesARestart(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.cut("a")
	c.drop(from("c"), kind(MsgAppend, MsgHeartbeat))
	c.elect("c")
	c.crash("bc")
	c.start("b")
	c.heal()
	c.expect(errors.Is(c.propose("a", "x")(), errPending) && !c.node("a").leads(), "b refuses the earlier ballot")
}

func TestStaleLogWinsNoVote(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(to("c"), kind(MsgAppend))
	c.write("a", "x")
	c.kill("a")
	ballot := c.node("c").ballot
	c.node("c").preVote()
	c.settle()
	c.expect(c.node("c").ballot == ballot, "the pre-vote fails")
	c.node("c").campaign()
	c.settle()
	c.expect(!c.node("c").leads(), "the vote fails")
}

func TestPreVoteNeedsRepliesFromAWriteQuorum(t *testing.T) {
	c := found(t, "abcd", quorum.Threshold(3, ids("abcd")...))
	ballot := c.node("a").ballot
	c.cut("cd")
	c.run(5 * timeout)
	for _, n := range c.nodes {
		c.expect(n.ballot == ballot && !n.leads(), "%s does not start an election that could commit nothing", n.name)
	}
}

func TestFlexibleQuorumsCommitOnFewerThanTheyElect(t *testing.T) {
	c := found(t, "abcd", quorum.Threshold(2, ids("abcd")...))
	c.kill("cd")
	c.write("b", "x")
	c.refused(c.node("a").Transfer(id("b")), membership.NoHealthyQuorum)
	c.node("b").campaign()
	c.run(3 * timeout)
	c.expect(!c.node("a").leads() && !c.node("b").leads(), "two elect nobody")
	c.start("c")
	c.leaderAmong("ab", 2*timeout)
}

func TestFailoverOnAClosedConnectionWaitsOutNoTimeout(t *testing.T) {
	c := found(t, "abcde", majority("abcde"))
	leader := "a"
	for range 20 {
		c.kill(leader)
		write := c.propose(c.running()[0].name, "x")
		c.succeeds(timeout/20, write)
		c.start(leader)
		c.run(3 * beat)
		leader = c.leaderAmong("abcde", 0)
	}
}

func TestFailoverRetriesWhileOthersStillHearTheLeader(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(to("c"), kind(MsgAppend))
	c.write("a", "only b can win")
	c.crash("a")
	attempts := c.watch(from("b"), to("c"), kind(MsgPreVote))
	c.node("b").Disconnected(id("a"))
	c.run(3 * beat)
	c.expect(len(*attempts) >= 2 && len(*attempts) <= 5, "b retries with doubling delays, not %d times", len(*attempts))
	c.heal()
	c.node("c").Disconnected(id("a"))
	c.leaderAmong("b", timeout*2/3)
}

func TestSilenceCostsTheTimeout(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	ballot := c.node("a").ballot
	c.cut("a")
	c.run(timeout - beat)
	c.expect(c.node("a").leads() && c.node("b").ballot == ballot, "nothing happens early")
	c.run(2 * beat)
	c.expect(!c.node("a").leads(), "a steps down")
	c.leaderAmong("bc", timeout/2)
}

func TestNeverLead(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.must(c.tryChange("a", neverLeading("abc", "a"), majority("abc")))
	c.leaderAmong("b", 0)
	c.refused(c.node("b").Transfer(id("a")), membership.InvalidChange)

	// Now a holds the only complete log, so it must win, and then hand over.
	c.drop(from("b"), to("c"), kind(MsgAppend))
	c.write("b", "x")
	c.kill("b")
	c.leaderAmong("c", timeout)
	c.holds("ac", "x")
}

func TestDraining(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.node("b").Drain()
	c.run(beat)
	c.node("a").Drain()
	c.leaderAmong("c", 0)
	c.write("a", "a still forwards")

	c.node("c").Drain()
	c.run(2 * timeout)
	c.expect(c.node("c").leads() && !c.node("c").CanHandOver(), "with nobody to take over, c leads on")
}

func TestLeaderWithAStuckDiskHandsOver(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.node("a").slowDisk = true
	c.write("b", "x")
	c.leaderAmong("bc", 3*timeout)
}

func TestTransferFailsNoWriteAndTakesNoTime(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.hold(to("b"), kind(MsgAppend))
	c.write("a", "before")
	c.must(c.node("a").Transfer(id("b")))
	last := c.node("a").log.last()
	own, forwarded, target := c.propose("a", "a"), c.propose("c", "c"), c.propose("b", "b")
	c.expect(c.node("a").leads() && c.node("a").log.last() == last, "writes are held while the target is behind")

	c.heal()
	c.release()
	c.leaderAmong("b", 0)
	c.must(errors.Join(own(), forwarded(), target()))
}

func TestTransferGivesUp(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(kind(MsgCampaignNow))
	c.must(c.node("a").Transfer(id("b")))
	own, forwarded := c.propose("a", "x"), c.propose("c", "y")
	c.succeeds(timeout, own)
	c.succeeds(beat, forwarded)
	c.leaderAmong("a", 0)
}

func TestTransferRefusals(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	a := c.node("a")
	c.must(a.Transfer(id("a")))
	c.refused(c.node("b").Transfer(id("c")), membership.NotLeader)
	c.refused(a.Transfer(id("d")), membership.InvalidChange)
	c.refused(a.Transfer(id("z")), membership.InvalidChange)
	c.kill("bc")
	c.refused(a.Transfer(id("b")), membership.LearnerBehind)
	c.refused(a.Transfer(0), membership.NoHealthyQuorum)
}
