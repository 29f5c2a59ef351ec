package kv

import (
	"net"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// configured is a node among other members.
type configured struct {
	*fakeNode
	id      membership.ID
	members []membership.Member
}

func (n configured) Status() membership.Status {
	status := n.fakeNode.Status()
	status.ID, status.Configuration = n.id, membership.Configuration{Members: n.members, Rules: quorum.Majority(1)}
	return status
}

func TestMemberListHasEachMembersURLAndTheServices(t *testing.T) {
	node := newFakeNode()
	members := []membership.Member{{ID: 1, Name: "a", Address: "a.peers:2380"}, {ID: 2, Name: "b", Address: "[::1]:2380"}, {ID: 3, Name: "c", Address: "c:1"}}
	start := func(id membership.ID, options Options, members []membership.Member) *Server {
		server := NewServer(node.store, configured{node, id, members}, options)
		t.Cleanup(func() { server.Shutdown(t.Context()) })
		server.listening.Store(&net.TCPAddr{IP: net.IPv6zero, Port: 2379})
		server.announce(t.Context())
		return server
	}
	start(3, Options{MemberURL: "http://elsewhere:1"}, members)
	start(2, Options{}, members)
	list := must(clusterService{Server: start(1, Options{ServiceURL: "http://all:2379"}, members)}.MemberList(t.Context(), &pb.MemberListRequest{}))(t)
	equal(t, "members", list.Members, []*pb.Member{
		{ID: 1, Name: "a", PeerURLs: []string{"http://a.peers:2380"}, ClientURLs: []string{"http://a.peers:2379", "http://all:2379"}},
		{ID: 2, Name: "b", PeerURLs: []string{"http://[::1]:2380"}, ClientURLs: []string{"http://[::1]:2379", "http://all:2379"}, IsLearner: true},
		{ID: 3, Name: "c", PeerURLs: []string{"http://c:1"}, ClientURLs: []string{"http://elsewhere:1", "http://all:2379"}, IsLearner: true},
	})
	start(1, Options{MemberURL: "http://moved:1"}, members[:1])
	equal(t, "URLs once the others have left", node.store.summary().urls, clientURLs{1: "http://moved:1"})
}

func TestOptionsAreChecked(t *testing.T) {
	for _, options := range []Options{{ServiceURL: "host:2379"}, {MemberURL: "https://host"}, {MemberURL: "%"}, {MaxConnectionAge: -1}} {
		if options.Validate() == nil {
			t.Errorf("%+v is accepted", options)
		}
	}
}
