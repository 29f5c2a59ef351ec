package kv

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"quorate.dev/quorate/raftnode/membership"
)

// clientURLs says where each member serves clients. One is never changed once made.
type clientURLs map[uint64]string

// announcement is the body of a kindAnnounce command, as JSON.
type announcement struct {
	Member uint64 `json:"member"`
	URL    string `json:"url"`
	// Others are the members whose URLs are kept. One that is left out by mistake announces itself again.
	Others []uint64 `json:"others"`
}

func (s *state) applyAnnounce(body []byte) (any, error) {
	var a announcement
	if err := json.Unmarshal(body, &a); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	urls := clientURLs{a.Member: a.URL}
	for id, url := range s.urls {
		if id != a.Member && slices.Contains(a.Others, id) {
			urls[id] = url
		}
	}
	s.urls = urls
	return done{}, nil
}

// announce puts this member's client URL in the store, unless it is there. A failure is made up for next time.
func (s *Server) announce(ctx context.Context) {
	node := s.replica.node.Status()
	a := announcement{Member: uint64(node.ID), URL: s.ownURL(&node)}
	if a.URL == "" || s.replica.store.summary().urls[a.Member] == a.URL {
		return
	}
	for _, member := range node.Configuration.AllMembers() {
		a.Others = append(a.Others, uint64(member.ID))
	}
	if body, err := json.Marshal(a); err == nil {
		_, _ = propose[done](ctx, s.replica, append([]byte{commandFormat, kindAnnounce}, body...))
	}
}

// ownURL is empty until the server listens, and the node is a member.
func (s *Server) ownURL(node *membership.Status) string {
	member, isMember := node.Configuration.Member(node.ID)
	host, _, err := net.SplitHostPort(member.Address)
	switch listening := s.listening.Load(); {
	case !isMember || err != nil || listening == nil:
		return ""
	case s.options.MemberURL != "":
		return s.options.MemberURL
	default:
		if !listening.IP.IsUnspecified() {
			host = listening.IP.String()
		}
		return s.options.scheme() + net.JoinHostPort(host, fmt.Sprint(listening.Port))
	}
}

// clusterService is the part of etcd's Cluster service that changes nothing.
type clusterService struct {
	pb.UnimplementedClusterServer
	*Server
}

func (s clusterService) MemberList(ctx context.Context, request *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	if err := s.replica.awaitRead(ctx, !request.Linearizable); err != nil {
		return nil, err
	}
	node, urls := s.replica.node.Status(), s.replica.store.summary().urls
	// etcd gives no revision here.
	response := &pb.MemberListResponse{Header: s.replica.header(0)}
	for _, member := range node.Configuration.AllMembers() {
		own := urls[uint64(member.ID)]
		if member.ID == node.ID {
			own = s.ownURL(&node)
		}
		response.Members = append(response.Members, &pb.Member{
			ID: uint64(member.ID), Name: member.Name, IsLearner: !node.Configuration.IsVoter(member.ID),
			PeerURLs:   []string{s.options.scheme() + member.Address},
			ClientURLs: slices.DeleteFunc([]string{own, s.options.ServiceURL}, func(url string) bool { return url == "" }),
		})
	}
	return response, nil
}
