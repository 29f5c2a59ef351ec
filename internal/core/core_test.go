package core

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
)

// smallLog takes a snapshot about every ten entries, and keeps few behind it.
func smallLog(o *Options) { o.SnapshotBytes, o.RetainBytes = 10*entryOverhead, 100*entryOverhead }

// fill writes so many commands, and gives them.
func (c *cluster) fill(name string, count int) []string {
	c.t.Helper()
	commands := make([]string, count)
	for i := range commands {
		commands[i] = strconv.Itoa(i)
		c.write(name, commands[i])
	}
	return commands
}

func padded(size int) string { return strings.Repeat("x", size-entryOverhead) }

func TestLifeOfACluster(t *testing.T) {
	c := blank(t, "abc", smallLog)
	for _, n := range c.nodes {
		c.must(n.Found(testCluster, members("abc"), majority("abc")))
	}
	leader := c.leaderAmong("abc", beat)
	written := append(c.fill("a", 20), c.fill("b", 20)...)
	c.expect(c.read("a")() && c.read("b")() && c.read("c")(), "every member serves a read")

	c.add("de")
	c.change(leader, "abcde", majority("abc"))
	c.holds("abcde", written...)
	c.expect(c.node("d").Status().SnapshotsInstalled == 1, "d caught up by a snapshot")
	c.change(leader, "abcde", majority("abcde"))
	c.change(leader, "de", majority("de"))
	c.leaderAmong("de", 0)
	c.run(beat)
	for _, n := range c.each("abc") {
		c.expect(n.Status().State == membership.Removed, "%s knows that it is out", n.name)
	}

	c.crash("de")
	c.start("de")
	c.succeeds(beat, c.propose("e", "last"))
	c.holds("de", append(written, "last")...)
}

func TestOneMemberNeedsNoMessages(t *testing.T) {
	c := found(t, "a", majority("a"))
	c.write("a", "x")
	c.expect(c.read("a")(), "a serves a read")
}

func TestFound(t *testing.T) {
	c := blank(t, "a")
	a := c.node("a")
	_, err := a.Propose(nil, false)
	c.expect(errors.Is(err, ErrNotMember), "a blank node takes no write: %v", err)
	_, err = a.Read()
	c.expect(errors.Is(err, ErrNotMember), "a blank node takes no read: %v", err)
	c.refused(a.Found(0, members("a"), majority("a")), membership.InvalidChange)
	c.refused(a.Found(testCluster, members("a"), majority("ab")), membership.InvalidChange)
	c.refused(a.Found(testCluster, members("b"), majority("b")), membership.WrongNode)
	c.run(3 * timeout)
	c.expect(a.Status().State == membership.Blank, "a is still blank")

	c.must(a.Found(testCluster, members("a"), majority("a")))
	c.expect(!a.Durable(), "the founding is not durable before the sync")
	c.leaderAmong("a", beat)
	c.expect(a.Durable(), "the founding is durable")
	c.write("a", "x")
	c.must(a.Found(testCluster, members("a"), majority("a")))
	c.refused(a.Found(testCluster+1, members("a"), majority("a")), membership.NotBlank)
	c.write("a", "y")
	c.holds("a", "x", "y")
}

func TestMisaddressedMessagesAreIgnored(t *testing.T) {
	c := found(t, "ab", majority("ab"))
	b, ballot := c.node("b"), Ballot{Round: 99, Owner: id("z")}
	b.Receive(Message{Kind: MsgHeartbeat, Cluster: testCluster + 1, From: id("z"), To: id("b"), Ballot: ballot})
	b.Receive(Message{Kind: MsgHeartbeat, Cluster: testCluster, From: id("z"), To: id("y"), Ballot: ballot})
	b.Receive(Message{Kind: MsgHeartbeat, Cluster: testCluster, From: id("a"), To: id("b"), Ballot: ballot})
	c.expect(b.Status().Ballot == c.node("a").Status().Ballot, "b keeps its ballot")
}

func TestLowestVersions(t *testing.T) {
	c := found(t, "abc", majority("abc"), func(o *Options) { o.ApplicationVersion = 1 })
	lowest := func(want uint32) {
		t.Helper()
		c.run(2 * timeout)
		for _, n := range c.running() {
			got := n.Status().Lowest
			c.expect(got == membership.Versions{Protocol: ProtocolVersion, Application: want}, "%s has %d, not %v", n.name, want, got)
		}
	}
	lowest(1)
	c.options.ApplicationVersion = 2
	c.kill("abc")
	c.start("ab")
	// Nobody knows what c runs, so nothing may be assumed.
	c.run(2 * timeout)
	c.expect(c.node("a").Status().Lowest.Application < 2, "the lowest version waits for c")
	c.options.ApplicationVersion = 1
	c.start("c")
	lowest(1)
	c.options.ApplicationVersion = 2
	c.kill("c")
	c.start("c")
	lowest(2)
}

func TestDeadlineIsTheNextTimer(t *testing.T) {
	c := found(t, "abc", majority("abc"))
	c.run(beat / 2)
	c.expect(c.node("a").Deadline() == c.now+beat/2, "the leader wakes for its next heartbeat")
	c.expect(c.node("b").Deadline() == c.now+beat, "a follower wakes to repeat what was lost")
	c.kill("a")
	c.expect(c.node("b").Deadline() <= c.now+timeout/50, "it wakes sooner to campaign")
}

func TestStartRefusesABrokenLog(t *testing.T) {
	c := found(t, "a", majority("a"))
	c.fill("a", 5)
	a := c.node("a")
	gap, short := a.disk.copy(), a.disk.copy()
	gap.entries = slices.Delete(gap.entries, 2, 3)
	short.snapshot.Position = Position{Index: 99, Ballot: a.ballot}
	for want, disk := range map[string]Disk{"entry 4 follows entry 2": gap, "does not hold entry 99": short} {
		_, err := New(a.options, disk)
		c.expect(err != nil && strings.Contains(err.Error(), want), "%q, not %v", want, err)
	}
}

func TestConfigurationCountsForItsSize(t *testing.T) {
	list := members("a")
	list[0].Topology = map[string]string{"zone": strings.Repeat("x", 500)}
	side := Configuration{Members: list, Rules: majority("a")}
	joint := side
	joint.Next = &side
	if size := (&Entry{Configuration: &joint}).Size(); size < entryOverhead+1000 {
		t.Errorf("got %d bytes", size)
	}
}
