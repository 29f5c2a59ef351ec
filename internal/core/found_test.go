package core

import "testing"

func TestAFounderThatKeptItsBallotAndLostItsFirstEntryIsFoundedAgain(t *testing.T) {
	c := blank(t, "a")
	c.crash("a")
	c.node("a").disk.identity = Identity{ID: id("a"), Cluster: testCluster, Ballot: Ballot{Round: 2, Owner: id("a")}}
	c.start("a")
	c.must(c.node("a").Found(testCluster, members("a"), majority("a")))
	c.leaderAmong("a", timeout)
	c.expect(c.node("a").Status().Ballot.Round == 3, "its ballot goes on from the stored one")
}
