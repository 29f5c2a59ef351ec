package core

import (
	"errors"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestC8SnapshotLeavesOutAnUncommittedConfiguration(t *testing.T) {
	c := found(t, "abcd", majority("abcd"), smallLog)
	a := c.node("a")
	a.slowApply = true
	c.fill("b", 20)
	c.drop(from("a"), kind(MsgAppend))
	c.begin("a", "abc", majority("abc"))
	a.slowApply = false
	c.settle()
	c.expect(a.disk.snapshot.Index == a.log.commit, "a has taken a snapshot")
	c.voters("a", "abc")

	c.elect("b")
	c.voters("a", "abcd")
	c.crash("a")
	c.start("a")
	c.voters("a", "abcd")
}

func TestC9InstalledSnapshotOverridesAStaleConfiguration(t *testing.T) {
	c := found(t, "abcd", majority("abcd"), smallLog)
	c.drop(from("a"), kind(MsgAppend))
	c.begin("a", "abc", majority("abc"))
	c.cut("a")
	c.elect("b")
	c.run(2 * timeout)
	written := c.fill("b", 40)
	c.voters("a", "abc")

	c.heal()
	c.run(2 * beat)
	c.expect(c.node("a").Status().SnapshotsInstalled == 1, "a has installed a snapshot")
	c.voters("a", "abcd")
	c.holds("a", written...)
	c.crash("a")
	c.start("a")
	c.voters("a", "abcd")
}

func TestC10LeaderThatRemovesItselfDoesNotCountItself(t *testing.T) {
	c := found(t, "abcd", majority("abcd"))
	c.drop(to("cd"), kind(MsgAppend))
	c.begin("a", "bcd", majority("bcd"))
	c.voters("ab", "bcd")
	c.run(3 * beat)
	c.expect(c.node("a").leads() && c.node("a").result == nil, "a leads on, and a with b is no quorum")
	c.heal()
	c.ends("a", 2*beat, membership.Committed)
	c.leaderAmong("bcd", 0)
}

func TestC11AbortWhenNewVotersDie(t *testing.T) {
	const size, bound = 1 << 10, 16 << 10
	c := found(t, "abcdef", majority("abc"), func(o *Options) { o.PendingBytes = bound })
	a := c.node("a")
	ballot := a.ballot
	c.drop(to("def"), kind(MsgAppend))
	c.begin("a", "def", majority("def"))
	c.voters("abc", "abc+def")
	c.crash("def")

	accepted, busy := 0, 0
	c.until(timeout*3/2, "the change ends", func() bool {
		for _, n := range c.each("abc") {
			if _, err := n.Propose([]byte(padded(size)), false); errors.Is(err, ErrBusy) {
				busy++
			} else {
				c.must(err)
				accepted++
			}
			c.expect(n.proposals.bytes <= bound, "the queue of %s is bounded", n.name)
		}
		c.expect(a.log.bytesBetween(a.log.commit, a.log.last().Index) <= bound+size, "uncommitted bytes are bounded")
		return a.result != nil
	})
	c.ends("a", 0, membership.Aborted)
	c.voters("abc", "abc")
	c.expect(a.leads() && a.ballot == ballot && busy > 0, "a led throughout, and pushed back on writers")
	c.run(2 * beat)
	c.expect(len(c.commandsThrough(a.applied)) == accepted, "all %d accepted writes are applied", accepted)
}

func TestC12WipedVoterVotesForNobody(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(from("a"), to("b"), kind(MsgAppend))
	c.write("a", "x")
	c.crash("ac")
	c.heal()
	c.node("c").disk = &memoryDisk{identity: Identity{ID: id("c") + 0x100}}
	c.start("c")
	spoken := c.watch(from("c"))

	c.run(5 * timeout)
	c.node("b").campaign()
	c.settle()
	c.expect(len(*spoken) == 0 && !c.node("b").leads(), "c is silent, so b cannot win without x")
	c.start("a")
	c.leaderAmong("a", c.options.redial()+2*timeout)
	c.holds("ab", "x")
	c.expect(c.node("c").state() == membership.Blank, "c is still blank")
}

func TestC13TwoRowsOfAGridElectInOneRound(t *testing.T) {
	c := found(t, "abcdefghi", quorum.Grid(ids("abc"), ids("def"), ids("ghi")))
	d, g := c.node("d"), c.node("g")
	c.cut("def")
	c.cut("ghi")
	c.elect("d")
	c.elect("g")
	c.expect(d.leads() && g.leads() && d.ballot.Round == g.ballot.Round, "both lead in one round")
	fromD, fromG := c.propose("d", "from d"), c.propose("g", "from g")
	c.expect(d.log.last().Index == g.log.last().Index, "both have written at the same index")

	// d reaches a member of every row, and hears nothing of g's ballot.
	c.heal()
	c.drop(from("g"))
	c.drop(kind(MsgOutdated))
	c.run(3 * beat)
	c.expect(d.leads() && errors.Is(fromD(), errPending), "g's row refuses d, so d commits nothing")
	c.expect(c.node("h").log.last() == g.log.last(), "h keeps g's entries")

	c.heal()
	c.succeeds(timeout, fromG)
	c.succeeds(timeout, fromD)
	c.run(2 * beat)
	c.holds("abcdefghi", "from g", "from d")
}

func TestC14LightMembersServeNoRead(t *testing.T) {
	c := found(t, "abc", quorum.Weighted(3, map[ID]int{id("a"): 1, id("b"): 1, id("c"): 3}))
	c.cut("ab")
	c.elect("c")
	c.write("c", "x")
	atLeader, atFollower := c.read("a"), c.read("b")
	c.expect(c.node("a").leads(), "a believes that it leads")
	c.run(3 * timeout)
	c.expect(!atLeader() && !atFollower(), "two of three heads confirm nothing")
}

func TestC15ForwardedWriteIsAppliedOnce(t *testing.T) {
	for name, fault := range map[string]func(*cluster){
		"duplicated":          func(c *cluster) { c.duplicate(kind(MsgForward)) },
		"lost":                func(c *cluster) { c.drop(kind(MsgForward)) },
		"its answers lost":    func(c *cluster) { c.drop(to("b")) },
		"overtaken by resend": func(c *cluster) { c.hold(kind(MsgForward)) },
	} {
		t.Run(name, func(t *testing.T) {
			c := found(t, "abc", majority("abc"))
			fault(c)
			c.propose("b", "x")
			c.heal()
			c.drop(to("b"))
			c.propose("b", "y")
			c.heal()
			c.node("b").Connected(id("a"))
			c.node("a").Connected(id("b"))
			c.settle()
			c.holds("abc", "x", "y")
			c.release()
			c.run(3 * beat)
			c.holds("abc", "x", "y")
		})
	}
}

func TestC16LeaderThatCannotReceiveGivesWay(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.drop(to("a"))
	write := c.propose("b", "x")
	leader := c.leaderAmong("bc", timeout+2*beat)
	c.must(write())
	ballot := c.node(leader).ballot
	c.run(5 * timeout)
	c.expect(c.node(leader).ballot == ballot, "a disturbs nobody")
}

func TestC16FollowerCutFromTheLeaderOnlyChangesNothing(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	ballot := c.node("a").ballot
	c.drop(from("ac"), to("ac"))
	refusals := c.watch(from("b"), kind(MsgPreVoteReply))
	c.run(5 * timeout)
	reply := (*refusals)[0]
	c.expect(reply.Refused && reply.Leader == id("a") && reply.Ballot == ballot, "b names its leader: %+v", reply)
	c.heal()
	c.run(timeout)
	c.expect(c.node("a").leads() && c.node("c").ballot == ballot, "a leads on in its ballot")
}
