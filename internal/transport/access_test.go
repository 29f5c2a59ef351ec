package transport

import (
	"context"
	"crypto/tls"
	"io"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/admin/adminpb"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func newTrust(t testing.TB) (dir string) {
	dir = t.TempDir()
	must(t, certs.WriteDirectory(dir, nil, time.Now()))
	return dir
}

func load(t testing.TB, dir, name string) *certs.Identity {
	identity, err := certs.Load(filepath.Join(dir, name), nil)
	must(t, err)
	return identity
}

func secured(t testing.TB, dir string) func(*node) {
	return func(n *node) { n.config.TLS = load(t, dir, certs.PeerDir) }
}

// willing is an admin backend that agrees to everything.
type willing struct{ admin.Backend }

func (willing) Status(context.Context) (membership.Status, error) { return membership.Status{}, nil }
func (willing) Watch(context.Context) iter.Seq2[membership.Status, error] {
	return func(yield func(membership.Status, error) bool) { yield(membership.Status{}, nil) }
}
func (willing) Observe(context.Context, admin.Target) (membership.Status, error) {
	return membership.Status{}, nil
}
func (willing) Found(context.Context, admin.Target, []membership.Member, quorum.Rules) error {
	return nil
}
func (willing) Change(context.Context, admin.Target, membership.Change) (membership.Outcome, error) {
	return membership.Committed, nil
}
func (willing) Transfer(context.Context, admin.Target, core.ID) error             { return nil }
func (willing) Introduce(context.Context, admin.Target, map[core.ID]string) error { return nil }
func (willing) Backup(_ context.Context, _ admin.Target, w io.Writer) error {
	_, err := io.WriteString(w, "backup")
	return err
}
func (willing) Stage(context.Context, admin.Target, membership.ClusterID, membership.Member, io.Reader) error {
	return nil
}
func (willing) Fence(context.Context, admin.Target, membership.ClusterID) error { return nil }
func (willing) Recover(context.Context, admin.Target, membership.ClusterID, membership.Member) error {
	return nil
}
func (willing) Restore(context.Context, admin.Target, membership.ClusterID) error { return nil }

// try calls any method with a first message that it accepts, and gives the error of the first answer.
func try(ctx context.Context, conn *grpc.ClientConn, method string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method, grpc.ForceCodecV2(codec{}))
	if err != nil {
		return err
	}
	var request frame
	if method == callMethod {
		request = frame{0}
	}
	// If these fail, RecvMsg says why.
	_, _ = stream.SendMsg(request), stream.CloseSend()
	return stream.RecvMsg(new(frame))
}

func dial(t *testing.T, address string, security credentials.TransportCredentials) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return conn
}

func TestEachCertificateOpensOnlyItsMethods(t *testing.T) {
	ours, theirs := newTrust(t), newTrust(t)
	caller := start(t, 1)
	n := start(t, 2, secured(t, ours), func(n *node) {
		n.backend = willing{}
		n.onCall = func(context.Context, string, []byte) ([]byte, error) { return nil, nil }
	})
	// Every caller trusts the node, so that it is the node that refuses.
	presenting := func(dir, name string) credentials.TransportCredentials {
		config := load(t, ours, certs.AdminDir).PeerClient()
		config.GetClientCertificate = nil
		if name != "" {
			config.GetClientCertificate = load(t, dir, name).PeerClient().GetClientCertificate
		}
		return credentials.NewTLS(config)
	}
	old := load(t, ours, certs.AdminDir).PeerClient()
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12

	for _, c := range []struct {
		name     string
		security credentials.TransportCredentials
		opens    string
	}{
		{"peer", presenting(ours, certs.PeerDir), "Messages Snapshot Call Status Watch"},
		{"admin", presenting(ours, certs.AdminDir), "Status Watch Observe Found Change Transfer Introduce Backup Stage Fence Recover Restore"},
		{"no TLS", insecure.NewCredentials(), ""},
		{"TLS 1.2", credentials.NewTLS(old), ""},
		{"no certificate", presenting("", ""), ""},
		{"another cluster's peer", presenting(theirs, certs.PeerDir), ""},
		{"another cluster's admin", presenting(theirs, certs.AdminDir), ""},
		{"a client", presenting(ours, certs.UserDir), ""},
		{"the client port's server", presenting(ours, certs.ClientDir), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			conn, tried := dial(t, n.at, c.security), 0
			for service, info := range n.Server().GetServiceInfo() {
				for _, method := range info.Methods {
					tried++
					want := codes.PermissionDenied
					if c.opens == "" {
						want = codes.Unavailable
					} else if strings.Contains(c.opens, method.Name) {
						want = codes.OK
					}
					err := try(caller.hello(cluster, 2).attach(t.Context()), conn, "/"+service+"/"+method.Name)
					if status.Code(err) != want {
						t.Errorf("%s gave %v; want %s", method.Name, err, want)
					}
				}
			}
			if tried < 15 {
				t.Errorf("tried %d methods", tried)
			}
		})
	}
}

func TestWhatIsNotNamedIsClosed(t *testing.T) {
	for _, role := range []certs.Role{certs.RolePeer, certs.RoleAdmin, ""} {
		if opens(role, "/etcdserverpb.KV/Put") {
			t.Errorf("role %q opens a service that was added to the server", role)
		}
	}
	if opens("", adminpb.Admin_Status_FullMethodName) {
		t.Error("a certificate with no role opens Status")
	}
}

func TestAMismatchIsRefusedAndTouchesNothing(t *testing.T) {
	caller, n := start(t, 1), start(t, 2)
	conn := dial(t, n.at, insecure.NewCredentials())
	edited := func(edit func(*hello)) context.Context {
		h := caller.hello(cluster, 2)
		edit(&h)
		return h.attach(t.Context())
	}
	for _, c := range []struct {
		ctx  context.Context
		want string
	}{
		{edited(func(h *hello) { h.To = 3 }), "this is member 0000000000000002"},
		{edited(func(h *hello) { h.Cluster++ }), "is in cluster 00000000000000c1"},
		{edited(func(h *hello) { h.Cluster = 0 }), "cannot be a peer"},
		{edited(func(h *hello) { h.From = 0 }), "cannot be a peer"},
		{edited(func(h *hello) { h.From = 2 }), "cannot be a peer"},
		{edited(func(h *hello) { h.Oldest, h.Newest = core.ProtocolVersion+1, core.ProtocolVersion+2 }), "protocol versions"},
		{edited(func(h *hello) { h.Oldest, h.Newest = 0, oldestProtocol-1 }), "protocol versions"},
		{edited(func(h *hello) { h.Advertises = strings.Repeat("a", 513) }), "longer than"},
		{metadata.AppendToOutgoingContext(t.Context(), helloHeader, "{"), "malformed hello"},
		{t.Context(), "no hello"},
	} {
		for _, method := range []string{messagesMethod, snapshotMethod, callMethod} {
			if err := try(c.ctx, conn, method); status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s gave %v; want %q", method, err, c.want)
			}
		}
	}
	if n.known() != 0 {
		t.Error("a refused caller was remembered")
	}
	must(t, try(edited(func(h *hello) { h.Newest += 5 }), conn, messagesMethod))
}

func TestAMismatchCountsAsDisconnected(t *testing.T) {
	ours := secured(t, newTrust(t))
	for name, wrong := range map[string]*node{
		"another member":          start(t, 3, ours),
		"another blank node":      start(t, 3, ours, blank),
		"a node with no id":       start(t, 0, ours, blank),
		"another cluster":         start(t, 2, ours, func(n *node) { n.cluster.Add(1) }),
		"another cluster's trust": start(t, 2, secured(t, newTrust(t))),
		"no TLS":                  start(t, 2),
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, 1, ours)
			a.peerAt(2, wrong.at)
			a.Send(heartbeat(2, 1))
			if a.awaitEvents(t, 2, "down"); len(wrong.received()) != 0 || wrong.known() != 0 {
				t.Error("the wrong node was touched")
			}
		})
	}
}

func TestOnlyTheMemberThatWasDialedTellsOfASuccession(t *testing.T) {
	moved := func(left membership.ClusterID) func(*node) {
		return func(n *node) { n.cluster.Add(1); n.left = left }
	}
	for name, c := range map[string]struct {
		peer *node
		want *[2]membership.ClusterID
	}{
		"it left ours":        {start(t, 2, moved(cluster)), &[2]membership.ClusterID{cluster, cluster + 1}},
		"it left another":     {start(t, 2, moved(cluster+7)), nil},
		"another member left": {start(t, 3, moved(cluster)), nil},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, 1)
			a.peerAt(2, c.peer.at)
			a.Send(heartbeat(2, 1))
			a.awaitEvents(t, 2, "down")
			if got := a.succession.Load(); !reflect.DeepEqual(got, c.want) || c.peer.known() != 0 {
				t.Errorf("it heard %v, and the peer knows %d", got, c.peer.known())
			}
		})
	}
}

func TestABlankNodeThatJoinsOneClusterDropsAnother(t *testing.T) {
	a, b := start(t, 1), start(t, 2, blank)
	a.join(t, b)
	b.cluster.Store(uint64(cluster) + 1)
	a.Send(heartbeat(2, 1))
	if a.awaitEvents(t, 2, "up", "down"); len(b.received()) != 0 {
		t.Error("a message of the other cluster got through")
	}
}

func TestBothEndsTakeUpNewCertificates(t *testing.T) {
	dirs := []string{newTrust(t), newTrust(t)}
	a, b := start(t, 1, secured(t, dirs[0])), start(t, 2, secured(t, dirs[1]))
	a.peerAt(2, b.at)
	a.awaitEvents(t, 2, "down")

	fresh := os.DirFS(filepath.Join(newTrust(t), certs.PeerDir))
	for _, dir := range dirs {
		dir = filepath.Join(dir, certs.PeerDir)
		must(t, os.RemoveAll(dir))
		must(t, os.CopyFS(dir, fresh))
	}
	a.awaitEvents(t, 2, "down", "up")
}

func TestAHugeAdminRequestIsNotDecoded(t *testing.T) {
	n := start(t, 1, func(n *node) { n.backend = willing{} })
	client, err := admin.Dial(n.at, nil)
	must(t, err)
	defer func() { must(t, client.Close()) }()
	members := []membership.Member{{Name: strings.Repeat("a", maxAdminRequest)}}
	if err := client.Found(t.Context(), admin.Target{}, members, quorum.Rules{}); err == nil || !strings.Contains(err.Error(), "the limit is 1048576") {
		t.Errorf("got %v", err)
	}
	must(t, client.Found(t.Context(), admin.Target{}, nil, quorum.Rules{}))
}
