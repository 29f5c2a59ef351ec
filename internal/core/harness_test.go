package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

const (
	testCluster = membership.ClusterID(7)
	timeout     = time.Second
	beat        = timeout / 10
	tick        = 5 * time.Millisecond
)

// cluster runs cores on a scripted network. Members are named by letters, and "abc" is a set of them.
// Messages and syncs take no time unless a script holds them, and time passes only in run and until.
type cluster struct {
	t       testing.TB
	options Options
	now     time.Duration
	starts  uint64
	nodes   []*node

	network
	history
	transcript []string
}

func id(name string) ID { return ID(name[0]) }

func ids(names string) []ID {
	set := make([]ID, len(names))
	for i := range names {
		set[i] = ID(names[i])
	}
	return set
}

func nameOf(member ID) string {
	if member == 0 {
		return ""
	}
	return string(rune(byte(member)))
}

func majority(names string) quorum.Rules { return quorum.Majority(ids(names)...) }

func members(names string) []membership.Member {
	var list []membership.Member
	for _, member := range ids(names) {
		list = append(list, membership.Member{ID: member, Name: nameOf(member), Address: nameOf(member) + ":2380"})
	}
	return list
}

// blank starts nodes that belong to no cluster.
func blank(t testing.TB, names string, tune ...func(*Options)) *cluster {
	c := &cluster{t: t, options: Defaults(), history: history{appliedAt: map[Origin]uint64{}}}
	for _, change := range tune {
		change(&c.options)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of the transcript:\n%s", strings.Join(c.transcript[max(len(c.transcript)-120, 0):], "\n"))
		}
	})
	c.add(names)
	return c
}

// found gives a settled cluster that a leads. Members that the rules do not name are learners.
func found(t testing.TB, names string, rules quorum.Rules, tune ...func(*Options)) *cluster {
	t.Helper()
	c := blank(t, names, tune...)
	for _, n := range c.nodes {
		c.must(n.Found(testCluster, members(names), rules))
	}
	c.settle()
	c.elect("a")
	c.run(beat)
	return c
}

func (c *cluster) note(format string, args ...any) {
	c.transcript = append(c.transcript, fmt.Sprintf("%8v ", c.now)+fmt.Sprintf(format, args...))
}

func (c *cluster) node(name string) *node {
	return c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == name })]
}

func (c *cluster) each(names string) []*node {
	var nodes []*node
	for _, name := range strings.Split(names, "") {
		nodes = append(nodes, c.node(name))
	}
	return nodes
}

func (c *cluster) running() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.Core == nil })
}

func (c *cluster) add(names string) {
	for _, member := range ids(names) {
		c.nodes = append(c.nodes, &node{name: nameOf(member), disk: &memoryDisk{identity: Identity{ID: member}}})
	}
	c.start(names)
}

func (c *cluster) start(names string) {
	c.note("START %s", names)
	for _, n := range c.each(names) {
		c.starts++
		options := c.options
		options.Random = rand.New(rand.NewPCG(c.starts, 1))
		n.disk.recover()
		core, err := New(options, n.disk)
		c.must(err)
		*n = node{Core: core, name: n.name, disk: n.disk, startedAt: c.now, results: map[uint64]error{}}
	}
}

// crash stops nodes in silence, as when their machine dies. What they had not synced is lost.
func (c *cluster) crash(names string) {
	c.note("CRASH %s", names)
	for _, n := range c.each(names) {
		n.Core = nil
	}
}

// kill stops nodes and closes their connections, as when only the process dies.
func (c *cluster) kill(names string) {
	c.crash(names)
	for _, n := range c.running() {
		for _, dead := range ids(names) {
			n.Disconnected(dead)
		}
	}
}

// settle does all the work that needs no time to pass.
func (c *cluster) settle() {
	c.t.Helper()
	for range 100_000 {
		busy := false
		for _, n := range c.running() {
			busy = c.work(n) || busy
		}
		if !c.deliver() && !busy {
			return
		}
	}
	c.t.Fatal("the cluster never comes to rest")
}

func (c *cluster) step() {
	c.t.Helper()
	c.now += tick
	for _, n := range c.running() {
		n.Tick(c.now - n.startedAt)
	}
	c.settle()
}

func (c *cluster) run(duration time.Duration) {
	c.t.Helper()
	c.settle()
	for end := c.now + duration; c.now < end; {
		c.step()
	}
}

// until runs until something is so, which must take no longer than the limit in simulated time.
func (c *cluster) until(limit time.Duration, what string, done func() bool) {
	c.t.Helper()
	c.settle()
	for end := c.now + limit; !done(); c.step() {
		if c.now >= end {
			c.t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

// elect has a member ask for votes now, whatever its timer says, and win.
func (c *cluster) elect(name string) {
	c.t.Helper()
	c.note("CAMPAIGN %s", name)
	c.node(name).campaign()
	c.settle()
	c.expect(c.node(name).leads(), "%s wins its election", name)
}

// leaderAmong waits for one of the members to lead with nothing left to settle.
func (c *cluster) leaderAmong(names string, limit time.Duration) string {
	c.t.Helper()
	nodes, settled := c.each(names), func(n *node) bool { return n.leads() && n.Status().Settled }
	c.until(limit, "one of "+names+" is a settled leader", func() bool { return slices.ContainsFunc(nodes, settled) })
	return nodes[slices.IndexFunc(nodes, settled)].name
}

// propose gives a function that tells the outcome so far: errPending, nil or a failure.
func (c *cluster) propose(name, command string) func() error {
	c.t.Helper()
	return c.submit(name, command, false)
}

func (c *cluster) submit(name, command string, leaderOnly bool) func() error {
	c.t.Helper()
	c.note("PROPOSE %s %.20q", name, command)
	n := c.node(name)
	sequence, err := n.Propose([]byte(command), leaderOnly)
	c.must(err)
	results := n.results
	results[sequence] = errPending
	c.settle()
	return func() error { return results[sequence] }
}

// write must succeed with no time passing.
func (c *cluster) write(name, command string) {
	c.t.Helper()
	c.must(c.propose(name, command)())
}

func (c *cluster) succeeds(limit time.Duration, outcome func() error) {
	c.t.Helper()
	c.until(limit, "the write is applied", func() bool { return outcome() == nil })
}

// read gives a function that tells whether the read may go ahead.
func (c *cluster) read(name string) func() bool {
	c.t.Helper()
	c.note("READ %s", name)
	n := c.node(name)
	ticket, err := n.Read()
	c.must(err)
	n.readFloors = append(n.readFloors, uint64(len(c.committed)))
	c.settle()
	return func() bool { return n.grant.Ticket >= ticket && n.applied >= n.grant.Index }
}

func (c *cluster) tryChange(leader string, list []membership.Member, rules quorum.Rules) error {
	c.t.Helper()
	c.note("CHANGE at %s to %s", leader, rules.Write.Format(nameOf))
	n := c.node(leader)
	err := n.Change(membership.Change{Base: n.Status().ConfigurationIndex, Members: list, Rules: rules})
	if err == nil {
		n.result = nil
	}
	c.settle()
	return err
}

// begin starts a change, and takes it as far as the network allows.
func (c *cluster) begin(leader, names string, rules quorum.Rules) {
	c.t.Helper()
	c.must(c.tryChange(leader, members(names), rules))
}

// change must commit with no time passing.
func (c *cluster) change(leader, names string, rules quorum.Rules) {
	c.t.Helper()
	c.begin(leader, names, rules)
	c.ends(leader, 0, membership.Committed)
}

func (c *cluster) ends(leader string, limit time.Duration, want membership.Outcome) {
	c.t.Helper()
	n := c.node(leader)
	c.until(limit, "the change ends", func() bool { return n.result != nil })
	c.expect(*n.result == ChangeResult{Outcome: want}, "the change ends %s, not %+v", want, *n.result)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) expect(so bool, format string, args ...any) {
	if !so {
		c.t.Helper()
		c.t.Fatalf("expected: "+format, args...)
	}
}

func (c *cluster) refused(err error, want membership.Reason) {
	c.t.Helper()
	c.expect(membership.ReasonOf(err) == want, "a refusal for %s, not %v", want, err)
}

// voters checks the configuration in force on each member, written "abc", or "abc+def" if joint.
func (c *cluster) voters(names, want string) {
	c.t.Helper()
	for _, n := range c.each(names) {
		got := votersOf(n.log.configuration().Configuration)
		c.expect(got == want, "%s has voters %s, not %s", n.name, want, got)
	}
}

// holds checks the commands in each member's state machine.
func (c *cluster) holds(names string, want ...string) {
	c.t.Helper()
	for _, n := range c.each(names) {
		got := c.commandsThrough(n.applied)
		c.expect(slices.Equal(got, want), "%s holds %.20q, not %.20q", n.name, want, got)
	}
}

func votersOf(configuration *Configuration) string {
	text := ""
	for _, voter := range configuration.Rules.Voters() {
		text += nameOf(voter)
	}
	if configuration.Next != nil {
		text += "+" + votersOf(configuration.Next)
	}
	return text
}
