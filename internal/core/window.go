package core

import (
	"slices"

	"quorate.dev/quorate/raftnode/membership"
)

// configurationAt is a configuration and the index of its entry.
type configurationAt struct {
	*Configuration
	index uint64
}

// noConfiguration is in force before the first arrives. It has no members, and nothing is a quorum of it.
var noConfiguration = &Configuration{}

func (s *Snapshot) configurationAt() configurationAt {
	if s.Configuration == nil {
		return configurationAt{Configuration: noConfiguration}
	}
	return configurationAt{s.Configuration, s.ConfigurationIndex}
}

// configuration is the one in force: the last in the log, committed or not.
func (l *log) configuration() configurationAt { return l.configurations[len(l.configurations)-1] }

// since gives the configuration in force at an index that is not below the snapshot, and every later one.
func (l *log) since(index uint64) []configurationAt {
	first := len(l.configurations) - 1
	for l.configurations[first].index > index {
		first--
	}
	return l.configurations[first:]
}

// window holds every configuration that may yet turn out to be the one in force.
func (l *log) window() []configurationAt { return l.since(l.commit) }

func (l *log) votesInWindow(id ID) bool {
	return slices.ContainsFunc(l.window(), func(c configurationAt) bool { return c.IsVoter(id) })
}

// members gives those of every configuration in the window, as the latest describes them.
func (l *log) members() []membership.Member {
	var members []membership.Member
	for _, configuration := range slices.Backward(l.window()) {
		for _, member := range configuration.AllMembers() {
			if !slices.ContainsFunc(members, func(m membership.Member) bool { return m.ID == member.ID }) {
				members = append(members, member)
			}
		}
	}
	return members
}

// Peers gives the other members that this one may need to reach.
func (c *Core) Peers() []membership.Member {
	return slices.DeleteFunc(c.log.members(), func(m membership.Member) bool { return m.ID == c.id })
}

// PeersByNeed splits Peers. Two learners have nothing to say to each other until they miss a leader, and
// connections between all of them would grow with the square of their number.
func (c *Core) PeersByNeed() (always, seldom []membership.Member) {
	for _, peer := range c.Peers() {
		if c.log.votesInWindow(c.id) || c.log.votesInWindow(peer.ID) {
			always = append(always, peer)
		} else {
			seldom = append(seldom, peer)
		}
	}
	return always, seldom
}

// Window gives the first and last configuration that Peers draws on, to tell when to ask again.
func (c *Core) Window() [2]*Configuration {
	return [2]*Configuration{c.log.window()[0].Configuration, c.log.configuration().Configuration}
}
