package core

import (
	"errors"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
)

// telling picks the messages that say that an index is committed.
func telling(index uint64) filter { return func(m *Message) bool { return m.Commit >= index } }

func (n *node) nextIndex() uint64 { return n.log.last().Index + 1 }

func TestC1SecondRemovalWaitsForItsBarrier(t *testing.T) {
	c := found(t, "abcd", majority("abcd"))
	c.drop(from("a"), kind(MsgAppend))
	c.begin("a", "abc", majority("abc"))
	c.voters("a", "abc")
	c.crash("a")

	c.drop(from("b"), to("c"), kind(MsgAppend))
	c.elect("b")
	// b and d could commit under bcd, while a and c elect under abc.
	c.refused(c.tryChange("b", members("bcd"), majority("bcd")), membership.UncommittedLeaderLog)
	write := c.propose("b", "x")

	c.heal()
	c.cut("ac")
	c.start("a")
	c.leaderAmong("a", c.options.redial()+3*timeout)
	c.write("a", "y")
	c.expect(errors.Is(write(), errPending), "b has acknowledged nothing")
	c.heal()
	c.succeeds(timeout, write)
	c.holds("abc", "y", "x")
}

func TestC2PromotedLearnerVotesBeforeItHears(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	c.drop(from("a"), to("d"), kind(MsgAppend))
	c.change("a", "abcd", majority("abcd"))
	c.voters("d", "abc")
	c.crash("a")
	c.write(c.leaderAmong("bc", 2*timeout), "x")
}

func TestC3SuccessorFinishesACommittedJointChange(t *testing.T) {
	c := found(t, "abcde", majority("abc"))
	joint := c.node("a").nextIndex()
	c.drop(from("a"), telling(joint))
	c.begin("a", "abcde", majority("abcde"))
	c.expect(c.node("a").log.commit == joint && c.node("b").log.commit < joint, "only a knows that it committed")
	c.voters("bcde", "abc+abcde")
	c.crash("a")

	leader := c.leaderAmong("bcde", 2*timeout)
	c.voters("bcde", "abcde")
	c.expect(c.node(leader).Status().Outcome == membership.Committed, "the change is committed")
}

func TestC4RemovedMemberReturnsAndDisturbsNobody(t *testing.T) {
	c := found(t, "abcd", majority("abcd"))
	ballot := c.node("a").ballot
	c.cut("d")
	c.change("a", "abc", majority("abc"))
	c.run(5 * timeout)
	c.heal()
	c.until(timeout, "d learns that it is out", func() bool { return c.node("d").state() == membership.Removed })
	c.run(3 * timeout)
	c.expect(c.node("a").leads() && c.node("a").ballot == ballot, "a leads on in its ballot")
}

func TestC5DepartingLeaderRestartsWithTheOnlyCopy(t *testing.T) {
	c := found(t, "ab", majority("a"))
	c.drop(carrying("b"))
	c.begin("a", "b", majority("b"))
	c.voters("a", "b")
	c.voters("b", "a+b")
	c.crash("a")
	c.heal()
	c.start("a")

	c.leaderAmong("b", 3*timeout)
	c.voters("b", "b")
	c.expect(c.node("a").state() == membership.Removed, "a has left")
}

func TestC6CutOffLeaderCannotRemoveTheOthers(t *testing.T) {
	t.Run("cut off before it asks them", func(t *testing.T) {
		c := found(t, "abc", majority("abc"))
		a := c.node("a")
		c.cut("a")
		c.begin("a", "a", majority("a"))
		c.until(timeout, "the change ends", func() bool { return a.result != nil })
		c.refused(a.result.Err, membership.NoHealthyQuorum)
		c.voters("a", "abc")
	})
	t.Run("cut off after they answered", func(t *testing.T) {
		c := found(t, "abc", majority("abc"))
		a := c.node("a")
		commit := a.log.commit
		c.drop(from("a"), kind(MsgAppend))
		c.begin("a", "a", majority("a"))
		c.voters("a", "abc+a")
		c.cut("a")
		c.propose("a", "x")
		c.run(10 * timeout)
		c.expect(a.log.commit == commit && !a.leads(), "a has committed nothing, and stepped down")
		c.expect(errors.Is(a.result.Err, ErrUnknownOutcome), "a claims no outcome: %+v", a.result)
	})
}

func TestC7ReadJustAfterAnElection(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(from("a"), telling(c.node("a").nextIndex()))
	c.write("a", "x")
	c.crash("a")
	c.drop(from("b"), kind(MsgAppend))
	c.elect("b")
	read := c.read("b")
	c.run(2 * beat)
	c.expect(!read(), "the read waits for the barrier")
	c.heal()
	c.until(2*beat, "the read goes ahead", read)
	c.holds("b", "x")
}

func TestC7OldAcknowledgementsConfirmNoRead(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.hold(to("a"), kind(MsgHeartbeatReply))
	c.run(beat)
	c.cut("a")
	c.elect("b")
	c.write("b", "x")
	read := c.read("a")
	c.release()
	c.expect(c.node("a").leads() && !read(), "a believes that it leads, yet serves no read")
	c.heal()
	c.until(2*beat, "the read goes ahead", read)
	c.holds("a", "x")
}

func TestC7OldAnswerGrantsNoLaterRead(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.hold(kind(MsgReadReply))
	first := c.read("b")
	c.write("a", "x")
	second := c.read("b")
	c.release()
	c.expect(first() && !second(), "the answer covers only the read that it was for")
	c.heal()
	c.until(2*beat, "b asks again", second)
}

func TestC7QuorumChangesUnderARead(t *testing.T) {
	c := found(t, "abcdef", majority("abc"))
	c.drop(to("def"), kind(MsgAppend))
	c.begin("a", "abcdef", majority("def"))
	c.crash("def")
	read := c.read("a")
	c.expect(!read(), "the old side alone confirms no read")
	c.ends("a", 2*timeout, membership.Aborted)
	c.expect(read(), "the read goes ahead with the abort")
}
