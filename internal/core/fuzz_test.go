package core

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// roles each give a node in one state.
var roles = []func(testing.TB) *node{
	func(t testing.TB) *node { return blank(t, "a").node("a") },
	func(t testing.TB) *node { return used(t).node("a") },
	func(t testing.TB) *node { return used(t).node("b") },
	func(t testing.TB) *node { return used(t).node("d") },
	func(t testing.TB) *node { return found(t, "a", majority("a"), smallLog).node("a") },
	func(t testing.TB) *node { // A candidate.
		c := used(t)
		c.cut("b")
		c.node("b").campaign()
		c.settle()
		return c.node("b")
	},
	func(t testing.TB) *node { // A leader in a joint configuration.
		c := used(t)
		c.drop(kind(MsgAppend))
		c.begin("a", "bcd", majority("bcd"))
		return c.node("a")
	},
	func(t testing.TB) *node { // A leader that hands over.
		c := used(t)
		c.drop(kind(MsgCampaignNow))
		c.must(c.node("a").Transfer(0))
		return c.node("a")
	},
	func(t testing.TB) *node { // A removed member.
		c := used(t)
		c.change("a", "abc", majority("abc"))
		return c.node("d")
	},
}

func used(t testing.TB) *cluster {
	c := found(t, "abcd", majority("abc"), smallLog, func(o *Options) { o.CacheBytes = 2 * entryOverhead })
	c.fill("b", 12)
	return c
}

// noise turns bytes into messages. Most values are close to the node's own, so that they pass the first checks.
type noise struct {
	input []byte
	*node
}

func (z *noise) below(limit int) int {
	if len(z.input) == 0 {
		return 0
	}
	value := int(z.input[0])
	z.input = z.input[1:]
	return value % limit
}

func (z *noise) near(value uint64) uint64 {
	return [...]uint64{
		value, value, value, value, value, value, value + 1, value + 1, value - 1, value + 2, value - 3, value + 9,
		0, 1, maxCounter, ^uint64(0),
	}[z.below(16)]
}

func (z *noise) member() ID { return ids("abcdz\x00")[z.below(6)] }

func (z *noise) anyBallot(owner ID) Ballot {
	return [...]Ballot{z.ballot, {Round: z.near(z.ballot.Round), Owner: owner}, z.log.last().Ballot, z.log.base.Ballot, {}}[z.below(5)]
}

func (z *noise) index() uint64 {
	return z.near([...]uint64{z.log.last().Index, z.log.commit, z.log.base.Index}[z.below(3)])
}

func (z *noise) configuration() *Configuration {
	rules := [...]quorum.Rules{
		majority("abc"), majority("a"), majority("b"), majority("cd"), quorum.Grid(ids("ab"), ids("cd")),
	}[z.below(5)]
	configuration := &Configuration{
		Members: members("abcd"), Rules: rules, Transition: membership.Transition{Index: z.index(), Aborted: z.below(4) == 1},
	}
	switch z.below(4) {
	case 1:
		configuration.Next = &Configuration{Members: members("bz"), Rules: majority("bz"), Transition: configuration.Transition}
	case 2:
		configuration.Members = members(votersOf(configuration))
	}
	return configuration
}

func (z *noise) message() Message {
	m := Message{Kind: MessageKind(z.below(int(LastMessageKind) + 2)), Cluster: testCluster, From: z.member(), To: z.id}
	if z.below(3) == 1 {
		m.Kind = [...]MessageKind{MsgAppend, MsgSnapshot, MsgAppendReply, MsgVoteGrant}[z.below(4)]
	}
	if m.Ballot = z.anyBallot(m.From); m.Kind.fromLeader() && z.below(4) > 0 {
		m.From = m.Ballot.Owner
	}
	m.Position = Position{Index: z.index(), Ballot: z.anyBallot(z.member())}
	m.Index, m.Commit, m.Applied, m.Round = z.index(), z.index(), z.index(), z.near(z.election.attempt)
	if z.leading != nil {
		m.Round = z.near(z.leading.round)
	}
	m.Origin = Origin{Boot: z.near(z.boot), Sequence: z.near(z.proposals.taken)}
	m.Refused, m.Probe, m.Draining = z.below(3) == 1, z.below(2) == 1, z.below(8) == 1
	for i := range uint64(z.below(4)) {
		entry := Entry{
			Position: Position{Index: m.Position.Index + 1 + i, Ballot: m.Ballot},
			Kind:     EntryKind(1 + z.below(3)), Origin: Origin{Boot: m.Origin.Boot, Sequence: z.near(i + 1)},
		}
		if entry.Kind == EntryConfiguration {
			entry.Configuration = z.configuration()
		}
		if z.below(8) == 1 {
			entry.Index, entry.Ballot, entry.Kind = z.near(entry.Index), z.anyBallot(m.From), EntryKind(z.below(5))
		}
		m.Entries = append(m.Entries, entry)
	}
	if z.below(8) != 1 {
		m.Snapshot = &Snapshot{Position: m.Position, Configuration: z.configuration(), ConfigurationIndex: z.index()}
	}
	return m
}

// act does one thing to the node. Refusals are as welcome as successes.
func (z *noise) act() {
	switch z.below(20) {
	case 0:
		z.Tick(z.now + time.Duration(z.below(16))*beat)
	case 1:
		_, _ = z.Propose([]byte("x"), z.below(2) == 1)
		_, _ = z.Read()
	case 2:
		z.Disconnected(z.member())
		z.Connected(z.member())
		z.SnapshotSent(z.member(), z.below(2) == 1)
	case 3:
		target := z.configuration()
		_ = z.Change(membership.Change{Base: z.log.configuration().index, Members: target.Members, Rules: target.Rules})
	case 4:
		z.slowDisk, z.slowApply = z.below(3) == 1, z.below(3) == 1
	case 5:
		z.Receive(Message{Kind: MsgCampaignNow, Cluster: testCluster, From: z.ballot.Owner, To: z.id, Ballot: z.ballot})
	case 6:
		z.SnapshotSoon()
	default:
		z.Receive(z.message())
	}
}

// finishIO checks no history: a peer that lies can break that. It must not break the process, or the disk.
func (z *noise) finishIO(output Output) {
	if output.Write != nil {
		z.write = output.Write
	}
	if output.Apply != nil {
		z.apply = output.Apply
	}
	if z.write != nil && !z.slowDisk {
		z.disk.sync(z.write)
		z.write = nil
		z.Synced()
	}
	if z.apply != nil && !z.slowApply {
		z.Applied()
		if save := z.apply.Save; save != nil {
			if save.Index > z.disk.snapshot.Index {
				z.disk.snapshot = *save
			}
			z.SnapshotSaved(1)
		}
		z.apply = nil
	}
}

func (z *noise) restart(t *testing.T) {
	z.disk.recover()
	core, err := New(z.options, z.disk)
	if err != nil {
		t.Fatalf("it cannot start again: %v", err)
	}
	z.node = &node{Core: core, disk: z.disk}
}

func endure(t *testing.T, role uint8, input []byte) {
	z := &noise{input: input, node: roles[int(role)%len(roles)](t)}
	for len(z.input) > 0 {
		z.act()
		switch output := z.Flush(); {
		case errors.Is(output.Err, ErrRolledBack):
			// A heartbeat claimed an entry that it lacks.
			z.restart(t)
		case output.Err != nil:
			t.Fatal(output.Err)
		default:
			z.finishIO(output)
		}
		if status := z.Status(); status.Applied > status.Commit || status.Commit > status.Last.Index {
			t.Fatalf("the indexes are out of order: %+v", status)
		}
	}
	z.restart(t)
}

func randomBytes(seed uint64, count int) []byte {
	random, input := rand.New(rand.NewPCG(seed, 0)), make([]byte, count)
	for i := range input {
		input[i] = byte(random.Uint32())
	}
	return input
}

func TestArbitraryMessagesNeverCrashACore(t *testing.T) {
	for seed := range uint64(180) {
		t.Run("", func(t *testing.T) { endure(t, uint8(seed%uint64(len(roles))), randomBytes(seed, 20_000)) })
	}
}

func FuzzReceive(f *testing.F) {
	for role := range uint8(len(roles)) {
		f.Add(role, randomBytes(uint64(role), 500))
	}
	f.Fuzz(endure)
}
