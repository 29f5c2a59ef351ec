package certs

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

const year = 365 * 24 * time.Hour

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newCA() CA { return must(NewCA("ca", time.Now(), year)) }

// shake connects the two over loopback, and gives the server's view and either end's error.
func shake(server, client *tls.Config) (tls.ConnectionState, error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	near := tls.Client(must(net.Dial("tcp", listener.Addr().String())), client)
	far := tls.Server(must(listener.Accept()), server)
	check(listener.Close())
	dialed := make(chan error)
	go func() {
		_, err := io.ReadAll(near)
		_ = near.Close()
		dialed <- err
	}()
	err := far.Handshake()
	_ = far.Close()
	return far.ConnectionState(), cmp.Or(<-dialed, err)
}

func TestWhoMayConnectAndAsWhat(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	check(WriteDirectory(dir, []string{"demo.example", "localhost"}, time.Now()))
	check(WriteDirectory(other, nil, time.Now()))
	load := func(dir, name string) *Identity { return must(Load(filepath.Join(dir, name), nil)) }
	peerPort, clientPort := load(dir, PeerDir).PeerServer(), load(dir, ClientDir).ClientServer()
	user := func(name string, version uint16) *tls.Config {
		config := load(dir, UserDir).UserClient()
		config.ServerName, config.MinVersion, config.MaxVersion = name, version, version
		return config
	}
	anonymous, peerAsUser := user("localhost", tls.VersionTLS13), user("localhost", tls.VersionTLS13)
	anonymous.Certificates = nil
	peerAsUser.GetClientCertificate = load(dir, PeerDir).PeerClient().GetClientCertificate
	// The impostor would let anyone in, so it is the dialer that must refuse.
	impostor := func(dir, name string) *tls.Config {
		return &tls.Config{Certificates: load(dir, name).UserClient().Certificates}
	}

	for _, c := range []struct {
		name           string
		server, client *tls.Config
		ok             bool
		role           Role
	}{
		{"peer", peerPort, load(dir, PeerDir).PeerClient(), true, RolePeer},
		{"admin", peerPort, load(dir, AdminDir).PeerClient(), true, RoleAdmin},
		{"another cluster as a server", impostor(other, PeerDir), load(dir, AdminDir).PeerClient(), false, ""},
		{"an admin as a server", impostor(dir, AdminDir), load(dir, PeerDir).PeerClient(), false, ""},
		{"a server without the peer name", impostor(dir, ClientDir), load(dir, UserDir).PeerClient(), false, ""},
		{"user by name", clientPort, user("demo.example", tls.VersionTLS13), true, ""},
		{"user by IPv4 on TLS 1.2", clientPort, user("127.0.0.1", tls.VersionTLS12), true, ""},
		{"user by IPv6", clientPort, user("::1", tls.VersionTLS13), true, ""},
		{"user on TLS 1.1", clientPort, user("localhost", tls.VersionTLS11), false, ""},
		{"user by another name", clientPort, user("other.example", tls.VersionTLS13), false, ""},
		{"user with no certificate", clientPort, anonymous, false, ""},
		{"peer on the client port", clientPort, peerAsUser, false, ""},
	} {
		state, err := shake(c.server, c.client)
		role := CallerRole(peer.NewContext(t.Context(), &peer.Peer{AuthInfo: credentials.TLSInfo{State: state}}))
		if (err == nil) != c.ok || role != c.role {
			t.Errorf("%s: role %q, error %v", c.name, role, err)
		}
	}
}

func TestOnlyAVerifiedCertificateHasARole(t *testing.T) {
	admin := must(Parse(must(newCA().IssueAdmin(time.Now(), year)).Cert))
	both := *admin[0]
	both.Subject.Organization = []string{string(RoleAdmin), string(RolePeer)}
	for name, state := range map[string]tls.ConnectionState{
		"unverified": {PeerCertificates: admin},
		"two roles":  {VerifiedChains: [][]*x509.Certificate{{&both}}},
	} {
		if role := CallerRole(peer.NewContext(t.Context(), &peer.Peer{AuthInfo: credentials.TLSInfo{State: state}})); role != "" {
			t.Errorf("%s: role %q", name, role)
		}
	}
	if role := CallerRole(t.Context()); role != "" {
		t.Errorf("no caller: role %q", role)
	}
}

func TestACAIsRotatedWithNoRestart(t *testing.T) {
	old, fresh := newCA(), newCA()
	oldPair, freshPair := must(old.IssuePeer(time.Now(), year)), must(fresh.IssuePeer(time.Now(), year))
	both := slices.Concat(old.Cert, []byte("# the next one\n"), fresh.Cert)
	oldPeer, freshPeer := must(FromPEM(both, oldPair)), must(FromPEM(both, freshPair))

	dir := t.TempDir()
	check(WriteIdentity(dir, old.Cert, oldPair))
	var log bytes.Buffer
	node := must(Load(dir, slog.New(slog.NewTextHandler(&log, nil))))
	server, client := node.PeerServer(), node.PeerClient()

	for _, step := range []struct {
		name             string
		bundle           []byte
		pair             Pair
		oldOK, freshOK   bool
		presents         Pair
		warningsTillHere int
	}{
		{"at first", old.Cert, oldPair, true, false, oldPair, 0},
		{"both trusted", both, oldPair, true, true, oldPair, 0},
		{"bundle half written", both[:len(both)-100], oldPair, true, true, oldPair, 1},
		{"bundle empty", nil, oldPair, true, true, oldPair, 2},
		{"key not yet written", both, Pair{Cert: freshPair.Cert, Key: oldPair.Key}, true, true, oldPair, 3},
		{"new certificate", both, freshPair, true, true, freshPair, 3},
		{"old CA dropped", fresh.Cert, freshPair, false, true, freshPair, 3},
	} {
		check(WriteIdentity(dir, step.bundle, step.pair))
		for other, want := range map[*Identity]bool{oldPeer: step.oldOK, freshPeer: step.freshOK} {
			_, acceptErr := shake(server, other.PeerClient())
			state, dialErr := shake(other.PeerServer(), client)
			if (acceptErr == nil) != want || (dialErr == nil) != want {
				t.Fatalf("%s: accepting gave %v and dialing %v; want success: %v", step.name, acceptErr, dialErr, want)
			}
			if want && !state.PeerCertificates[0].Equal(must(Parse(step.presents.Cert))[0]) {
				t.Errorf("%s: it presents the wrong certificate", step.name)
			}
		}
		if got := strings.Count(log.String(), "\n"); got != step.warningsTillHere {
			t.Errorf("%s: the log is %q", step.name, log.String())
		}
	}
}

func TestABundleCutWithinACertificateIsAnError(t *testing.T) {
	first := newCA().Cert
	bundle := slices.Concat(first, newCA().Cert)
	for cut := range len(bundle) {
		// A block is whole without its last newline.
		whole := cut == len(first)-1 || cut == len(first) || cut == len(bundle)-1
		if _, err := Parse(bundle[:cut]); (err == nil) != whole {
			t.Errorf("cut at %d of %d: %v", cut, len(bundle), err)
		}
	}
}

func TestDates(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ca := must(NewCA("ca", now, year))
	for validFor, want := range map[time.Duration]time.Duration{time.Hour: time.Hour, 2 * year: year} {
		leaf := must(Parse(must(ca.IssueClient("user", now, validFor)).Cert))[0]
		if !leaf.NotBefore.Equal(now.Add(-Backdate)) || !leaf.NotAfter.Equal(now.Add(want)) {
			t.Errorf("asked for %s, got %s to %s", validFor, leaf.NotBefore, leaf.NotAfter)
		}
	}

	past := time.Now().Add(-year)
	ca = must(NewCA("ca", past, 2*year))
	expired, valid := must(FromPEM(ca.Cert, must(ca.IssuePeer(past, time.Hour)))), must(FromPEM(ca.Cert, must(ca.IssuePeer(past, 2*year))))
	for _, ends := range [][2]*Identity{{expired, valid}, {valid, expired}, {valid, valid}} {
		if _, err := shake(ends[0].PeerServer(), ends[1].PeerClient()); (err == nil) != (ends[0] == ends[1]) {
			t.Errorf("got %v", err)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	ca, now := newCA(), time.Now()
	leaf := must(ca.IssuePeer(now, year))
	errorOf := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"reading the CA":  errorOf(CA{}.IssuePeer(now, year)),
		"is not a CA":     errorOf(CA(leaf).IssueAdmin(now, year)),
		"the CA expired":  errorOf(ca.IssuePeer(now.Add(2*year), year)),
		"needs a name":    errorOf(ca.IssueServer(nil, now, year)),
		`"demo:2379" is`:  errorOf(ca.IssueServer([]string{"demo:2379"}, now, year)),
		"ca.crt: it hold": errorOf(FromPEM(nil, leaf)),
		"tls.key":         errorOf(FromPEM(ca.Cert, Pair{Cert: leaf.Cert, Key: ca.Key})),
		"no such file":    errorOf(Load(t.TempDir(), nil)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestWriteDirectoryNeverOverwrites(t *testing.T) {
	for _, name := range []string{PeerDir, AdminDir, ClientDir, UserDir} {
		dir := t.TempDir()
		key := filepath.Join(dir, name, KeyFile)
		check(os.Mkdir(filepath.Dir(key), 0o700))
		check(os.WriteFile(key, []byte("mine"), 0o600))
		if err := WriteDirectory(dir, nil, time.Now()); !errors.Is(err, fs.ErrExist) {
			t.Errorf("over %s: %v", name, err)
		}
		if len(must(os.ReadDir(dir))) != 1 || string(must(os.ReadFile(key))) != "mine" {
			t.Errorf("over %s: the directory changed", name)
		}
	}

	dir := filepath.Join(t.TempDir(), "new")
	check(WriteDirectory(dir, nil, time.Now()))
	if mode := must(os.Stat(filepath.Join(dir, AdminDir, KeyFile))).Mode(); mode.Perm() != 0o600 {
		t.Errorf("a key has mode %s", mode)
	}
}
