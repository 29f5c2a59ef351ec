// Package membership holds the words that a node, its admin API and the operator share: who is in a cluster,
// how that changes, why a change is refused, and what a member reports. It is pure.
package membership

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"quorate.dev/quorate/raftnode/quorum"
)

// Limits of a configuration.
const (
	// MaxMembers leaves room for replacements beside 64 replicas.
	MaxMembers = 128
	// MaxText bounds each name, address, topology key and topology value, in bytes.
	MaxText = 512
	// MaxTopology bounds the topology keys of one member.
	MaxTopology = 32
	// MaxTotalText bounds the text of all members together, so that any configuration fits in one message.
	MaxTotalText = 256 << 10
)

// ID names a member.
type ID = quorum.ID

// ClusterID names a cluster: 64 random bits, chosen when it is founded. Zero is no cluster.
type ClusterID uint64

// String gives the id as 16 hexadecimal digits.
func (c ClusterID) String() string { return ID(c).String() }

// MarshalText writes the id as String does.
func (c ClusterID) MarshalText() ([]byte, error) { return ID(c).MarshalText() }

// UnmarshalText reads what MarshalText wrote.
func (c *ClusterID) UnmarshalText(text []byte) error { return (*ID)(c).UnmarshalText(text) }

// Member is one disk in a cluster. It is a voter if a rule names it, and otherwise a learner.
type Member struct {
	ID ID `json:"id"`
	// Name is for people. A member and its replacement may share one.
	Name string `json:"name"`
	// Address is the lasting host:port of its peer API.
	Address string `json:"address"`
	// Topology says where it runs, such as its zone and host.
	Topology map[string]string `json:"topology,omitempty"`
	// NeverLead makes it hand leadership on at once.
	NeverLead bool `json:"neverLead,omitempty"`
}

// Configuration says who is in a cluster and which of them form quorums. It travels in the log, and is shared
// freely, so never change one in place.
type Configuration struct {
	// Cluster is the one that it belongs to. The leader fills it in.
	Cluster ClusterID    `json:"cluster,omitempty"`
	Members []Member     `json:"members"`
	Rules   quorum.Rules `json:"rules"`
	// Next is the other side of a joint configuration, which needs the quorums of both. It is not itself joint.
	Next *Configuration `json:"next,omitempty"`
	// Transition is the latest change of rules. The leader fills it in.
	Transition Transition `json:"transition,omitzero"`
}

// Member finds a member of either side.
func (c *Configuration) Member(id ID) (Member, bool) {
	if i := slices.IndexFunc(c.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return c.Members[i], true
	}
	if c.Next != nil {
		return c.Next.Member(id)
	}
	return Member{}, false
}

// Has reports whether the id is a member of either side.
func (c *Configuration) Has(id ID) bool {
	_, found := c.Member(id)
	return found
}

// AllMembers gives the members of both sides, each once.
func (c *Configuration) AllMembers() []Member {
	all := slices.Clone(c.Members)
	if c.Next != nil {
		for _, member := range c.Next.Members {
			if !slices.ContainsFunc(c.Members, func(m Member) bool { return m.ID == member.ID }) {
				all = append(all, member)
			}
		}
	}
	return all
}

// IsVoter reports whether a rule of either side names the member.
func (c *Configuration) IsVoter(id ID) bool {
	return c.Rules.Names(id) || c.Next != nil && c.Next.IsVoter(id)
}

// ReadQuorum reports whether the members that are present can elect a leader.
func (c *Configuration) ReadQuorum(present func(ID) bool) bool {
	return c.Rules.Read.Satisfied(present) && (c.Next == nil || c.Next.ReadQuorum(present))
}

// WriteQuorum reports whether the members that are present can commit.
func (c *Configuration) WriteQuorum(present func(ID) bool) bool {
	return c.Rules.Write.Satisfied(present) && (c.Next == nil || c.Next.WriteQuorum(present))
}

// WriteQuorumReached gives the highest value that a write quorum has reached.
func (c *Configuration) WriteQuorumReached(value func(ID) uint64) uint64 {
	reached := c.Rules.Write.Reached(value)
	if c.Next != nil {
		return min(reached, c.Next.WriteQuorumReached(value))
	}
	return reached
}

// Overlaps reports whether one side of c overlaps one side of other. Then every read quorum of each meets
// every write quorum of the other, because a joint quorum holds a quorum of both its sides.
func (c *Configuration) Overlaps(other *Configuration) bool {
	for mine := c; mine != nil; mine = mine.Next {
		for theirs := other; theirs != nil; theirs = theirs.Next {
			if quorum.FindGap(mine.Rules, theirs.Rules) == nil {
				return true
			}
		}
	}
	return false
}

// Validate checks the limits, the rules, and that every voter is a member.
func (c *Configuration) Validate() error {
	if len(c.Members) > MaxMembers {
		return fmt.Errorf("%d members; the limit is %d", len(c.Members), MaxMembers)
	}
	listed := make(map[ID]Member, len(c.Members))
	textBytes := 0
	for _, member := range c.Members {
		if err := member.validate(&textBytes); err != nil {
			return err
		}
		if _, twice := listed[member.ID]; twice {
			return fmt.Errorf("member %s is listed twice", member.ID)
		}
		listed[member.ID] = member
	}
	if err := c.Rules.Validate(); err != nil {
		return err
	}
	mayLead := false
	for _, voter := range c.Rules.Voters() {
		member, found := listed[voter]
		if !found {
			return fmt.Errorf("voter %s is not a member", voter)
		}
		mayLead = mayLead || !member.NeverLead
	}
	switch {
	case !mayLead:
		return errors.New("every voter is marked never to lead")
	case c.Next == nil:
		return nil
	case c.Next.Next != nil:
		return errors.New("a side of a joint configuration is itself joint")
	}
	return c.Next.Validate()
}

func (m Member) validate(textBytes *int) error {
	switch {
	case m.ID == 0:
		return fmt.Errorf("member %.64q has no id", m.Name)
	case m.Address == "":
		return fmt.Errorf("member %s has no address", m.ID)
	case len(m.Topology) > MaxTopology:
		return fmt.Errorf("member %s has more than %d topology keys", m.ID, MaxTopology)
	}
	check := func(what, first, second string) error {
		switch *textBytes += len(first) + len(second); {
		case max(len(first), len(second)) > MaxText:
			return fmt.Errorf("%s of member %s is longer than %d bytes", what, m.ID, MaxText)
		case !utf8.ValidString(first) || !utf8.ValidString(second):
			// Encoding would rewrite it, and the members would differ.
			return fmt.Errorf("%s of member %s is not UTF-8", what, m.ID)
		case *textBytes > MaxTotalText:
			return fmt.Errorf("the members' names, addresses and topology take more than %d bytes", MaxTotalText)
		}
		return nil
	}
	for key, value := range m.Topology {
		if err := check("a topology key or value", key, value); err != nil {
			return err
		}
	}
	return check("the name or address", m.Name, m.Address)
}
