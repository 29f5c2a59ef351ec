package etcd

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/loopback"
)

var raftnodeBinary string

func TestMain(m *testing.M) {
	// Clusters change on purpose, and the client would log every retry.
	if err := os.Setenv("ETCD_CLIENT_DEBUG", "error"); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "quorate-etcd-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	raftnodeBinary = filepath.Join(dir, "raftnode")
	if output, err := exec.Command("go", "build", "-o", raftnodeBinary, "quorate.dev/quorate/cmd/raftnode").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	m.Run()
}

// cluster starts with three members. Two more have their addresses already, so that clients can be given all five.
type cluster struct {
	*loopback.Cluster
	t       *testing.T
	members []*loopback.Member
}

func blankCluster(t *testing.T, flags ...string) *cluster {
	c := &cluster{Cluster: must(loopback.New(raftnodeBinary, t.TempDir(), flags...))(t), t: t}
	t.Cleanup(func() {
		c.Close()
		for _, m := range c.Members {
			showIfFailed(t, m.LogFile)
		}
	})
	c.members = must(c.Start(3))(t)
	c.NewMember()
	c.NewMember()
	return c
}

func newCluster(t *testing.T, flags ...string) *cluster {
	c := blankCluster(t, flags...)
	must(c.Admin(t.Context(), append([]string{"bootstrap"}, loopback.PeerAddrs(c.members...)...)...))(t)
	c.awaitServing(c.members...)
	return c
}

func (c *cluster) change(command string, members ...*loopback.Member) {
	c.t.Helper()
	args := []string{command, "-e", strings.Join(loopback.PeerAddrs(c.members...), ",")}
	must(c.Admin(c.t.Context(), append(args, loopback.PeerAddrs(members...)...)...))(c.t)
}

func (c *cluster) client(members ...*loopback.Member) *clientv3.Client {
	client := must(c.Client(members...))(c.t)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (c *cluster) awaitServing(members ...*loopback.Member) {
	c.t.Helper()
	for _, m := range members {
		eventually(c.t, m.Name+" serves", func() bool { return accepts(m.ClientAddr) })
	}
}

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

func (c *cluster) leader() (leader *loopback.Member) {
	c.t.Helper()
	client := c.client(c.members...)
	eventually(c.t, "a member leads", func() bool {
		for _, m := range c.members {
			ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
			status, err := client.Status(ctx, m.ClientAddr)
			cancel()
			if err == nil && status.Leader == status.Header.MemberId {
				leader = m
			}
		}
		return leader != nil
	})
	ok(c.t, client.Close())
	return leader
}

func (c *cluster) others(but ...*loopback.Member) []*loopback.Member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *loopback.Member) bool { return slices.Contains(but, m) })
}

// churn goes from three members to five, to three without the leader, and restarts each. It waits for the clients
// to get on after every step.
func (c *cluster) churn(getOn func()) {
	getOn()
	joining := c.Members[3:]
	for _, m := range joining {
		ok(c.t, m.Start())
	}
	c.change("add", joining...)
	c.change("voters", c.Members...)
	c.members = slices.Clone(c.Members)
	c.awaitServing(joining...)
	getOn()

	leader := c.leader()
	leaving := []*loopback.Member{leader, c.others(leader)[0]}
	c.change("voters", c.others(leaving...)...)
	c.members = c.others(leaving...)
	for _, m := range leaving {
		ok(c.t, m.Stop())
	}
	c.change("remove", leaving...)
	getOn()

	for _, m := range c.members {
		ok(c.t, m.Stop())
		getOn()
		ok(c.t, m.Start())
		c.awaitServing(m)
	}
	getOn()
}

// crash kills these members at once, and starts them again.
func (c *cluster) crash(members ...*loopback.Member) {
	for _, m := range members {
		m.Kill()
	}
	for _, m := range members {
		ok(c.t, m.Start())
	}
	c.awaitServing(members...)
}

func (c *cluster) userFile(name string) string { return filepath.Join(c.TLSDir, certs.UserDir, name) }

func urls(members ...*loopback.Member) string {
	var list []string
	for _, m := range members {
		list = append(list, "https://"+m.ClientAddr)
	}
	return strings.Join(list, ",")
}

// spare gives an address on the cluster's own loopback host, at a port that no member has.
func (c *cluster) spare(n int) (host, port string) {
	first := netip.MustParseAddrPort(c.Members[0].ClientAddr)
	return first.Addr().String(), fmt.Sprint(int(first.Port()) - 1 - n)
}

// rises gives a function that waits until a counter has risen by so much.
func rises(t *testing.T, counter *atomic.Int64, by int64) func() {
	return func() {
		t.Helper()
		target := counter.Load() + by
		eventually(t, "the clients get on", func() bool { return t.Failed() || counter.Load() >= target })
	}
}

// program finds one of the programs that `make test` provides.
func program(t *testing.T, name string) string {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	path, err := exec.LookPath(filepath.Join(assets, name))
	if assets == "" || err != nil {
		t.Skipf("needs %s in $KUBEBUILDER_ASSETS, which `make test` sets", name)
	}
	return path
}

// background runs a command, whose context is the test's, until the test ends.
func background(t *testing.T, command *exec.Cmd) {
	log := must(os.Create(filepath.Join(t.TempDir(), filepath.Base(command.Path)+".log")))(t)
	command.Stdout, command.Stderr = log, log
	ok(t, command.Start())
	t.Cleanup(func() {
		_ = command.Wait()
		ok(t, log.Close())
		showIfFailed(t, log.Name())
	})
}

func showIfFailed(t *testing.T, path string) {
	if text, err := os.ReadFile(path); err == nil && t.Failed() {
		t.Logf("the end of %s:\n%s", filepath.Base(path), text[max(0, len(text)-(32<<10)):])
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		ok(t, err)
		return value
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for timeout := time.After(3 * time.Minute); !condition(); {
		select {
		case <-ticker.C:
		case <-timeout:
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// paced calls a function again and again, with a pause, until the function that it gives is called.
func paced(t *testing.T, step func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ctx.Err() == nil && !t.Failed() {
			step()
			select {
			case <-ctx.Done():
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	stop = func() { cancel(); <-ended }
	t.Cleanup(stop)
	return stop
}
