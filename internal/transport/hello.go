package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	// oldestProtocol is the lowest version that this build still speaks.
	oldestProtocol = 1
	helloHeader    = "quorate-hello-bin"
)

// hello opens every stream and call, as a header. A stream's acceptor answers with its own, as the first frame.
// It is JSON, so that any two versions can read each other's.
type hello struct {
	// Oldest and Newest are the protocol versions that the sender speaks.
	Oldest  uint32               `json:"oldest"`
	Newest  uint32               `json:"newest"`
	Cluster membership.ClusterID `json:"cluster"`
	From    core.ID              `json:"from"`
	To      core.ID              `json:"to"`
	// Boot is random for each start of the sender.
	Boot uint64 `json:"boot,string"`
	// Silence is how long the sender waits for a pulse. Members' timeouts differ during a rollout.
	Silence time.Duration `json:"silenceNanos"`
	// Address is the sender's peer port. An empty host stands for the connection's source.
	Address    string `json:"address"`
	Advertises string `json:"advertises,omitempty"`
	// Ended is set in an answer, and the stream then ends, if the sender has left the caller's cluster by a forced
	// recovery or a restore. Cluster is where it went.
	Ended membership.ClusterID `json:"ended,omitempty"`
}

func (t *Transport) hello(cluster membership.ClusterID, to core.ID) hello {
	return hello{
		Oldest: oldestProtocol, Newest: core.ProtocolVersion,
		Cluster: cluster, From: t.config.ID, To: to, Boot: t.boot, Silence: t.limits.silence,
		Address: t.address, Advertises: t.config.Advertises,
	}
}

func (h hello) encode() []byte {
	text, _ := json.Marshal(h) // Numbers and strings always encode.
	return text
}

func (h hello) attach(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs(helloHeader, string(h.encode())))
}

func decodeHello(text []byte) (hello, error) {
	var h hello
	if err := json.Unmarshal(text, &h); err != nil {
		return h, fmt.Errorf("malformed hello: %w", err)
	}
	switch {
	case h.Oldest > core.ProtocolVersion || h.Newest < oldestProtocol:
		return h, fmt.Errorf("member %s speaks protocol versions %d to %d, which miss %d to %d",
			h.From, h.Oldest, h.Newest, oldestProtocol, core.ProtocolVersion)
	case len(h.Address) > membership.MaxText || len(h.Advertises) > membership.MaxText:
		return h, fmt.Errorf("an address of member %s is longer than %d bytes", h.From, membership.MaxText)
	}
	return h, nil
}

// admit checks a caller's hello, and changes nothing.
func (t *Transport) admit(ctx context.Context) (hello, error) {
	headers := metadata.ValueFromIncomingContext(ctx, helloHeader)
	if len(headers) != 1 {
		return hello{}, refuse("the call has no hello")
	}
	h, err := decodeHello([]byte(headers[0]))
	switch {
	case err != nil:
		return h, refuse("%v", err)
	case t.config.ID == 0:
		return h, refuse("this node serves no peers")
	case h.To != t.config.ID:
		return h, refuse("this is member %s, not %s", t.config.ID, h.To)
	case h.From == 0 || h.From == t.config.ID || h.Cluster == 0:
		return h, refuse("member %s of cluster %s cannot be a peer", h.From, h.Cluster)
	}
	h.Address = completeAddress(ctx, h.Address)
	return h, t.checkCluster(h.Cluster)
}

// farewell gives the answer for a caller whose cluster this member has left for its successor.
func (t *Transport) farewell(theirs hello) (answer hello, ok bool) {
	if theirs.To != t.config.ID || theirs.Cluster == 0 || !t.handler.HasLeft(theirs.Cluster) {
		return hello{}, false
	}
	answer = t.hello(t.config.Cluster(), theirs.From)
	answer.Ended = theirs.Cluster
	return answer, true
}

// checkCluster lets any cluster address a blank node.
func (t *Transport) checkCluster(theirs membership.ClusterID) error {
	if own := t.config.Cluster(); own != 0 && own != theirs {
		return refuse("this member is in cluster %s, not %s", own, theirs)
	}
	return nil
}

func refuse(format string, args ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, args...)
}

func ownAddress(config Config) string {
	host, port, err := net.SplitHostPort(config.Listening.String())
	if err != nil {
		return ""
	}
	host = cmp.Or(config.AdvertiseHost, host)
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		host = ""
	}
	return net.JoinHostPort(host, port)
}

// completeAddress fills an empty host with the caller's IP. It gives "" for what is no address.
func completeAddress(ctx context.Context, told string) string {
	host, port, err := net.SplitHostPort(told)
	if caller, ok := peer.FromContext(ctx); ok && err == nil && host == "" {
		host, _, err = net.SplitHostPort(caller.Addr.String())
	}
	if err != nil || host == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}
