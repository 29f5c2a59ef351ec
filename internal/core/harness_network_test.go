package core

import (
	"slices"
	"strings"
)

// network delivers in order, but for the messages that a filter picks.
type network struct {
	wire, held                []Message
	drops, delays, duplicates []filter
}

type filter func(*Message) bool

func from(names string) filter {
	return func(m *Message) bool { return strings.Contains(names, nameOf(m.From)) }
}

func to(names string) filter {
	return func(m *Message) bool { return strings.Contains(names, nameOf(m.To)) }
}

func kind(kinds ...MessageKind) filter {
	return func(m *Message) bool { return slices.Contains(kinds, m.Kind) }
}

// carrying picks the messages with a configuration of those voters, and the entries behind it.
func carrying(voters string) filter {
	var first Position
	return func(m *Message) bool {
		for _, entry := range m.Entries {
			if first.Index == 0 && entry.Configuration != nil && votersOf(entry.Configuration) == voters {
				first = entry.Position
			}
		}
		return m.Kind == MsgAppend && first.Index > 0 && m.Ballot == first.Ballot &&
			m.Position.Index+uint64(len(m.Entries)) >= first.Index
	}
}

func all(filters []filter) filter {
	return func(m *Message) bool { return !slices.ContainsFunc(filters, func(f filter) bool { return !f(m) }) }
}

func picked(filters []filter, m *Message) bool {
	return slices.ContainsFunc(filters, func(f filter) bool { return f(m) })
}

// drop, hold and duplicate act from now on, on each message that passes all the filters.
func (n *network) drop(filters ...filter)      { n.drops = append(n.drops, all(filters)) }
func (n *network) hold(filters ...filter)      { n.delays = append(n.delays, all(filters)) }
func (n *network) duplicate(filters ...filter) { n.duplicates = append(n.duplicates, all(filters)) }

// watch gives the messages that are sent from now on and pass the filters.
func (n *network) watch(filters ...filter) *[]Message {
	var seen []Message
	n.drops = slices.Insert(n.drops, 0, func(m *Message) bool {
		if all(filters)(m) {
			seen = append(seen, *m)
		}
		return false
	})
	return &seen
}

// cut parts the members from everyone else, in silence.
func (n *network) cut(names string) {
	n.drop(func(m *Message) bool { return from(names)(m) != to(names)(m) })
}

// heal ends every filter. What is held stays held.
func (c *cluster) heal() {
	c.note("HEAL")
	c.drops, c.delays, c.duplicates = nil, nil, nil
}

// release delivers what was held, past every filter.
func (c *cluster) release() {
	c.t.Helper()
	held := c.held
	c.held = nil
	for _, m := range held {
		c.receive(m)
	}
	c.settle()
}

func (c *cluster) deliver() bool {
	wire := c.wire
	c.wire = nil
	for _, m := range wire {
		switch {
		case picked(c.drops, &m):
			c.noteMessage("lost", &m)
			c.endStream(&m, false)
		case picked(c.delays, &m):
			c.noteMessage("held", &m)
			c.held = append(c.held, m)
		case picked(c.duplicates, &m):
			c.receive(m)
			c.receive(m)
		default:
			c.receive(m)
		}
	}
	return len(wire) > 0
}

// receive goes by address, so a message reaches whichever node has taken the name.
func (c *cluster) receive(m Message) {
	i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == nameOf(m.To) && n.Core != nil })
	if i >= 0 {
		c.noteMessage("", &m)
		c.nodes[i].Receive(m)
		c.flush(c.nodes[i])
	}
	c.endStream(&m, i >= 0)
}

func (c *cluster) endStream(m *Message, ok bool) {
	if m.Kind == MsgSnapshot && c.node(nameOf(m.From)).Core != nil {
		c.node(nameOf(m.From)).SnapshotSent(m.To, ok)
	}
}

var kindNames = strings.Fields(`- PreVote PreVoteReply Vote VoteGrant Append AppendReply Heartbeat HeartbeatReply
	Snapshot Forward ForwardReply Read ReadReply CampaignNow Resign Outdated AmIMember Removed`)

func (c *cluster) noteMessage(fate string, m *Message) {
	c.note("%4s %s>%s %s ballot=%d%s after=%d entries=%d index=%d commit=%d round=%d refused=%t",
		fate, nameOf(m.From), nameOf(m.To), kindNames[m.Kind], m.Ballot.Round, nameOf(m.Ballot.Owner),
		m.Position.Index, len(m.Entries), m.Index, m.Commit, m.Round, m.Refused)
}
