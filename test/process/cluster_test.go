//go:build linux

package process

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/loopback"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	binaryVariable = "QUORATE_TEST_BINARY"
	// patience ends a wait that will never end. It is no measure of speed.
	patience = 90 * time.Second
)

// snapshotOften keeps snapshots and compaction going all the time.
var snapshotOften = []string{"--snapshot-after-bytes=32768", "--kv-keep-history=100ms"}

func TestMain(m *testing.M) {
	if os.Getenv(binaryVariable) == "" {
		dir, err := os.MkdirTemp("", "quorate-process-")
		if err != nil {
			panic(err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		binary := filepath.Join(dir, "raftnode")
		if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/raftnode").CombinedOutput(); err != nil {
			panic(string(output))
		}
		if err := os.Setenv(binaryVariable, binary); err != nil {
			panic(err)
		}
	}
	// etcd's client logs each call that fails, and many are meant to.
	if err := os.Setenv("ETCD_CLIENT_DEBUG", "fatal"); err != nil {
		panic(err)
	}
	m.Run()
}

type member = loopback.Member

type cluster struct {
	*loopback.Cluster
	t      testing.TB
	admins map[*member]*admin.Client
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var crashed = regexp.MustCompile(`(?m)^(panic:|fatal error:|WARNING: DATA RACE)|cannot go on`)

func newCluster(t testing.TB, flags ...string) *cluster {
	// Go caches a test's result until a file that it has looked at changes.
	for _, source := range []string{"../../cmd/raftnode", "../../raftnode/kv"} {
		_, err := os.ReadDir(source)
		must(t, err)
	}
	processes, err := loopback.New(os.Getenv(binaryVariable), t.TempDir(), flags...)
	must(t, err)
	c := &cluster{processes, t, map[*member]*admin.Client{}}
	t.Cleanup(func() {
		c.Close()
		for _, m := range c.Members {
			log, _ := os.ReadFile(m.LogFile) // One that never started has none.
			if at := crashed.FindIndex(log); at != nil {
				t.Errorf("%s crashed: %.3000s", m.Name, log[at[0]:])
			} else if t.Failed() {
				t.Logf("the log of %s ends:\n%s", m.Name, log[max(len(log)-2500, 0):])
			}
		}
	})
	return c
}

func founded(t testing.TB, size int, flags ...string) (*cluster, []*member) {
	c := newCluster(t, flags...)
	return c, c.bootstrap(c.blank(size)...)
}

func (c *cluster) bootstrap(members ...*member) []*member {
	c.t.Helper()
	c.run("bootstrap", loopback.PeerAddrs(members...)...)
	c.awaitReady(members...)
	return members
}

func (c *cluster) blank(count int) []*member {
	members := make([]*member, count)
	for i := range members {
		members[i] = c.NewMember()
	}
	c.start(members...)
	return members
}

// start returns once the members answer.
func (c *cluster) start(members ...*member) {
	c.t.Helper()
	for _, m := range members {
		must(c.t, m.Start())
	}
	for _, m := range members {
		c.awaitStatus(m, "an answer", func(membership.Status) bool { return true })
	}
}

func (c *cluster) wipe(m *member) {
	m.Kill()
	must(c.t, os.RemoveAll(m.DataDir))
}

func (c *cluster) run(command string, args ...string) string {
	c.t.Helper()
	output, err := c.Admin(c.t.Context(), append([]string{command}, args...)...)
	must(c.t, err)
	return output
}

// via makes the flag that leads a command to these members.
func via(members ...*member) string {
	return "--endpoints=" + strings.Join(loopback.PeerAddrs(members...), ",")
}

func names(members ...*member) (all []string) {
	for _, m := range members {
		all = append(all, m.Name)
	}
	return all
}

func without(members []*member, others ...*member) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return slices.Contains(others, m) })
}

func (c *cluster) tls(role string) *tls.Config {
	identity, err := certs.Load(filepath.Join(c.TLSDir, role), nil)
	must(c.t, err)
	return identity.PeerClient()
}

func (c *cluster) admin(m *member) *admin.Client {
	if c.admins[m] == nil {
		client, err := admin.Dial(m.PeerAddr, c.tls(certs.AdminDir))
		must(c.t, err)
		c.t.Cleanup(func() { _ = client.Close() })
		c.admins[m] = client
	}
	return c.admins[m]
}

func (c *cluster) context() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

// await polls until nothing is missing.
func (c *cluster) await(what string, missing func() error) {
	c.t.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := missing(); err == nil {
			return
		} else if time.Since(start) > patience {
			c.t.Fatalf("never saw %s: %v", what, err)
		}
	}
}

func unless(reached bool, format string, args ...any) error {
	if reached {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (c *cluster) awaitStatus(m *member, what string, reached func(membership.Status) bool) (status membership.Status) {
	c.t.Helper()
	ctx := c.context()
	c.await(what+" from "+m.Name, func() (err error) {
		if status, err = c.admin(m).Status(ctx); err != nil {
			return err
		}
		return unless(reached(status), "%+v", status)
	})
	return status
}

func (c *cluster) status(m *member) membership.Status {
	c.t.Helper()
	return c.awaitStatus(m, "an answer", func(membership.Status) bool { return true })
}

func (c *cluster) awaitReady(members ...*member) {
	c.t.Helper()
	for _, m := range members {
		status := c.awaitStatus(m, "readiness", func(s membership.Status) bool { return s.Ready || s.State == membership.Corrupt })
		if !status.Ready {
			c.t.Fatalf("%s is corrupt: %s", m.Name, status.Problem)
		}
	}
}

func target(status membership.Status) admin.Target {
	return admin.Target{Cluster: status.Cluster, Member: status.ID}
}

// leader waits until one of the members leads, with no change in flight.
func (c *cluster) leader(members ...*member) (leader *member, status membership.Status) {
	c.t.Helper()
	ctx := c.context()
	c.await("a settled leader", func() (err error) {
		for _, leader = range members {
			if status, err = c.admin(leader).Status(ctx); err == nil && status.Settled {
				status, err = c.admin(leader).Observe(ctx, target(status))
				return cmp.Or(err, unless(status.Settled, "it is busy"))
			}
		}
		return fmt.Errorf("the last says %+v, %w", status, err)
	})
	return leader, status
}

func (c *cluster) client(members ...*member) *clientv3.Client {
	client, err := c.Client(members...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// peakMemory gives the most that the process has had resident, in MiB.
func (c *cluster) peakMemory(m *member) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Process().Pid))
	must(c.t, err)
	var kib float64
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(line, &kib)
	must(c.t, err)
	return kib / 1024
}
