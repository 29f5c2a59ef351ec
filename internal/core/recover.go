package core

import (
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// Fence names the only cluster that this member may serve. In any other it falls silent and serves nothing, until
// Recover or Restore moves it there, or Fence names its own again. Nothing is stored.
func (c *Core) Fence(only membership.ClusterID) {
	c.only = only
	if !c.fenced() {
		return
	}
	if c.leading != nil {
		c.stepDown()
	}
	c.leader = 0
	c.election.replied, c.election.willing, c.election.votes = nil, nil, nil
	c.failAllProposals()
}

func (c *Core) fenced() bool {
	// A crash in the middle of a Restore leaves the new id and its first ballot beside the old log. A member that
	// merely catches up through the old cluster's entries has a leader's ballot.
	logged := c.log.configuration().Cluster
	halfRestored := c.ballot.Owner == 0 && logged != 0 && logged != c.cluster
	return c.cluster != 0 && !c.mayServe(c.cluster) || halfRestored
}

func (c *Core) mayServe(cluster membership.ClusterID) bool { return c.only == 0 || c.only == cluster }

func (c *Core) serving() bool { return c.cluster != 0 && !c.removed && !c.fenced() }

// SoleVoter gives the first configuration of a cluster that is recovered or restored.
func SoleVoter(cluster membership.ClusterID, self membership.Member) (*Configuration, error) {
	self.NeverLead = false
	configuration := &Configuration{Cluster: cluster, Members: []membership.Member{self}, Rules: quorum.Majority(self.ID)}
	if err := configuration.Validate(); err != nil {
		return nil, membership.Refuse(membership.InvalidChange, "%v", err)
	}
	return configuration, nil
}

// Recover makes a fenced member the only voter of a new cluster, with its whole log and then one more command.
// It gives up whatever only the others held. It takes one Write, and repeating it is harmless.
func (c *Core) Recover(first *Configuration, command []byte) error {
	if done, err := c.MayRefound(first); done || err != nil {
		return err
	}
	if c.log.last().Index == 0 {
		return membership.Refuse(membership.InvalidChange, "member %s holds no data to recover", c.id)
	}
	c.refound(first.Cluster)
	c.appendEntry(Entry{Kind: EntryCommand, Data: command})
	c.appendEntry(Entry{Kind: EntryConfiguration, Configuration: first})
	c.loseLeader()
	return nil
}

// Restore makes a fenced or blank member the only voter of a new cluster, with a received snapshot in place of
// all that it held. The snapshot has the configuration of SoleVoter. Repeating it is harmless.
func (c *Core) Restore(snapshot *Snapshot) error {
	if done, err := c.MayRefound(snapshot.Configuration); done || err != nil {
		return err
	}
	if snapshot.Index <= c.log.last().Index {
		return membership.Refuse(membership.StaleBase, "the log has grown past the staged backup: stage it again")
	}
	c.refound(snapshot.Configuration.Cluster)
	c.install(snapshot)
	c.loseLeader()
	return nil
}

// MayRefound gives the refusal that Recover and Restore share, or reports that one of them is done already.
func (c *Core) MayRefound(first *Configuration) (done bool, err error) {
	switch {
	case first.Cluster == 0 || !first.Has(c.id):
		return false, membership.Refuse(membership.WrongNode, "member %s is not the one to go on as cluster %s", c.id, first.Cluster)
	case c.log.configuration().Cluster == first.Cluster:
		return true, nil
	case c.only != first.Cluster || c.cluster == first.Cluster && !c.fenced() && c.log.last().Index > 0:
		return false, membership.Refuse(membership.NotFenced, "member %s was not fenced for cluster %s", c.id, first.Cluster)
	case c.Installing():
		return false, membership.Refuse(membership.ChangeInFlight, "member %s is installing a snapshot", c.id)
	}
	return false, nil
}

// refound takes a ballot that nobody owns, as founding does.
func (c *Core) refound(cluster membership.ClusterID) {
	c.cluster, c.removed, c.removedAt = cluster, false, 0
	c.adopt(Ballot{Round: c.ballot.Round + 1})
	c.noteLeader()
}
