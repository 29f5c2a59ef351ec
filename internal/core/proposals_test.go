package core

import (
	"errors"
	"testing"
)

func TestProposalBounds(t *testing.T) {
	const size = 1 << 10
	c := found(t, "abc", majority("abc"), func(o *Options) { o.PendingBytes = 4 * size })
	b := c.node("b")
	_, err := b.Propose(make([]byte, MaxCommand+1), false)
	c.expect(errors.Is(err, ErrTooLarge), "too large: %v", err)
	c.write("b", string(make([]byte, MaxCommand)))

	c.cut("b")
	for range 4 {
		c.propose("b", padded(size))
	}
	_, err = b.Propose(nil, false)
	c.expect(errors.Is(err, ErrBusy), "busy: %v", err)
	b.Abandon(3)
	last := c.propose("b", "room again")
	c.heal()
	c.succeeds(2*beat, last)
}

func TestAbandonedWriteLeavesNoGap(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(kind(MsgForward))
	c.propose("b", "x")
	c.propose("b", "y")
	last := c.propose("b", "z")
	c.node("b").Abandon(2)
	c.node("b").Abandon(1)
	c.node("b").Abandon(99)
	c.heal()
	c.succeeds(2*beat, last)
	c.holds("abc", "z")
}

func TestLeaderChangeNeitherFailsNorRepeatsAWrite(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(from("a"), to("b"))
	survives := c.propose("b", "on c")
	c.drop(from("a"))
	lost := c.propose("b", "only on a")
	c.kill("a")
	later := c.propose("b", "not sent")
	c.succeeds(beat, later)
	c.must(errors.Join(survives(), lost()))
	c.holds("bc", "on c", "only on a", "not sent")
}

func TestOnlyTheStampedBallotAppendsAForwardedWrite(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.hold(kind(MsgForward))
	write := c.propose("b", "x")
	c.heal()
	c.elect("a")
	c.must(write())
	c.expect(len(c.held) == 1, "the first copy is still on its way")
	c.elect("a")
	c.release()
	c.holds("abc", "x")
}

func TestRestartedMemberNumbersItsWritesAfresh(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.write("b", "x")
	c.kill("b")
	c.start("b")
	c.succeeds(2*beat, c.propose("b", "y"))
	c.holds("abc", "x", "y")
}

func TestLeaderOnlyProposals(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	_, err := c.node("b").Propose(nil, true)
	c.expect(errors.Is(err, ErrNotLeader), "a follower refuses: %v", err)

	c.drop(from("a"), to("c"))
	c.drop(to("a"))
	survives := c.submit("a", "reached b", true)
	c.cut("a")
	overwritten := c.submit("a", "only on a", true)
	c.elect("b")
	c.heal()
	c.run(2 * beat)
	c.must(survives())
	c.expect(errors.Is(overwritten(), ErrNotLeader), "it is not forwarded: %v", overwritten())

	c.must(c.node("b").Transfer(id("c")))
	held := c.submit("b", "held by a transfer", true)
	c.expect(errors.Is(held(), ErrNotLeader), "it is not handed on: %v", held())
	c.holds("abc", "reached b")
}

func TestOutcomeIsUnknownAfterASnapshot(t *testing.T) {
	c := found(t, "abc", majority("abc"), smallLog)
	c.drop(to("c"))
	sent := c.propose("c", "sent")
	c.cut("c")
	c.run(2 * timeout)
	written := append([]string{"sent"}, c.fill("a", 40)...)
	c.heal()
	c.run(2 * beat)
	c.expect(errors.Is(sent(), ErrUnknownOutcome), "c cannot tell whether the snapshot holds it: %v", sent())
	c.write("c", "after")
	c.holds("abc", append(written, "after")...)
}

func TestReadsShareARoundAndQueueWithinABound(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	rounds := c.watch(to("c"), kind(MsgHeartbeat))
	c.hold(kind(MsgHeartbeatReply))
	var last func() bool
	for range 100 {
		last = c.read("b")
	}
	c.delays = nil
	c.release()
	c.expect(last() && len(*rounds) == 2, "100 reads take two rounds, not %d", len(*rounds))

	c.drop(kind(MsgHeartbeatReply))
	c.drop(kind(MsgAppendReply))
	last = c.read("b")
	c.run(3 * timeout)
	c.expect(len(c.node("a").progressOf(id("b")).reads) == maxQueuedReads, "b's repeats fill its queue, and no more")
	c.heal()
	c.until(2*beat, "the read goes ahead", last)
}
