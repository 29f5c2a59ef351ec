package core

import (
	"errors"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
)

func TestAbortOfAnUncommittedDirectChange(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	c.kill("c")
	c.drop(to("d"), kind(MsgAppend))
	c.begin("a", "abcd", majority("abcd"))
	write := c.propose("b", "x")
	c.voters("ab", "abcd")
	c.kill("d")
	c.ends("a", 0, membership.Aborted)
	c.voters("ab", "abc")
	c.must(write())
}

func TestAbortOfACommittedJointConfiguration(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	a := c.node("a")
	joint := a.nextIndex()
	c.drop(to("def"), telling(joint))
	c.begin("a", "def", majority("def"))
	c.expect(a.log.commit == joint, "the joint configuration is committed")
	c.voters("a", "abc+def")
	c.crash("def")
	c.ends("a", timeout*3/2, membership.Aborted)
	c.voters("abc", "abc")
	c.write("b", "x")
}

func TestAbortByTimeout(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	c.drop(to("def"), kind(MsgAppend))
	c.begin("a", "abcdef", majority("def"))
	c.run(c.options.TransitionTimeout - beat)
	c.expect(c.node("a").Status().Outcome == membership.InProgress, "voters that answer are given their time")
	c.ends("a", beat, membership.Aborted)
	c.expect(c.node("a").Status().TransitionTook == c.options.TransitionTimeout, "the status says how long it took")

	c.heal()
	c.run(2 * beat)
	c.change("a", "abcdef", majority("def"))
}

func TestAbortIsReportedAndTransferAllowedOnlyOnceItCommits(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	a := c.node("a")
	c.drop(kind(MsgAppend))
	c.begin("a", "abcdef", majority("def"))
	c.kill("def")
	c.settle()
	c.voters("a", "abc")
	c.expect(a.result == nil && a.Status().Outcome == membership.InProgress, "the outcome is still open")
	c.refused(a.Transfer(id("b")), membership.ChangeInFlight)
	c.heal()
	c.ends("a", 2*beat, membership.Aborted)
	c.must(a.Transfer(id("b")))
}

func TestNoAbortBeforeTheBarrier(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	c.drop(carrying("def"))
	c.begin("a", "abcdef", majority("def"))
	c.voters("a", "def")
	c.crash("a")
	c.drop(from("b"), to("def"), kind(MsgAppend))
	c.elect("b")

	// Going back now would let abc commit, while def elect a, which is past the point of no return.
	c.cut("bc")
	write := c.propose("b", "x")
	c.run(2 * c.options.TransitionTimeout)
	c.voters("bc", "abc+def")
	c.start("a")
	c.leaderAmong("def", c.options.redial()+3*timeout)
	c.heal()
	c.succeeds(timeout, write)
	c.voters("abcdef", "def")
}

func TestNoAbortPastThePointOfNoReturn(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	c.drop(carrying("def"))
	c.begin("a", "abcdef", majority("def"))
	c.crash("def")
	c.run(2 * c.options.TransitionTimeout)
	c.voters("a", "def")
	c.expect(c.node("a").result != nil && errors.Is(c.node("a").result.Err, ErrUnknownOutcome), "a claims no outcome")
	c.heal()
	c.start("def")
	c.leaderAmong("def", 3*timeout)
	c.voters("abcdef", "def")
}

func TestSuccessorAbortsAnInheritedChange(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	c.drop(from("def"), to("a"), kind(MsgAppendReply))
	c.begin("a", "abcdef", majority("def"))
	c.crash("a")
	c.drop(from("def"), kind(MsgHeartbeatReply))
	c.elect("b")
	c.crash("def")
	c.leaderAmong("b", timeout*3/2)
	c.voters("bc", "abc")
	c.expect(c.node("c").Status().Outcome == membership.Aborted, "every member knows the outcome")
}

func TestAbortOutlivesItsLeader(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	c.drop(from("def"), kind(MsgAppendReply))
	c.begin("a", "abcdef", majority("def"))
	c.cut("ab")
	c.ends("a", timeout*3/2, membership.Aborted)
	c.write("a", "x")
	c.voters("cdef", "abc+def")
	c.crash("a")
	c.heal()
	c.leaderAmong("b", 2*timeout)
	c.voters("bcdef", "abc")
	c.holds("bcdef", "x")
}
