package raftnode_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	clusterID = membership.ClusterID(0xc1)
	machine   = "journal"
)

// journal keeps every command, so that a lost, repeated or reordered one shows.
type journal struct {
	mu              sync.Mutex
	lines           []string
	restores        int
	recovered, last uint64
}

var errPoison = errors.New("poisoned")

func (j *journal) Apply(command raftnode.Command) (any, error) {
	if string(command.Data) == "poison" {
		return nil, errPoison
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines, j.last = append(j.lines, string(command.Data)), command.Index
	return len(j.lines), nil
}

func (j *journal) Snapshot() (raftnode.Snapshot, error) {
	lines := j.read()
	return raftnode.SnapshotFunc(func(w io.Writer) error { return json.NewEncoder(w).Encode(lines) }), nil
}

func (j *journal) Restore(r io.Reader) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = nil
	j.restores++
	return json.NewDecoder(r).Decode(&j.lines)
}

func (*journal) CheckSnapshot(r io.Reader) error { return new(journal).Restore(r) }

func (j *journal) HandleCall(_ context.Context, request []byte) ([]byte, error) {
	if len(request) == 0 {
		return nil, errors.New("nothing was asked")
	}
	return fmt.Appendf(nil, "%s from %p", request, j), nil
}

func (j *journal) Recovered(index uint64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recovered = index
	return nil
}

func (j *journal) read() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

type member struct {
	*raftnode.Node
	config  raftnode.Config
	journal *journal
}

func (m *member) id() membership.ID { return m.Status().ID }

func (m *member) describe() membership.Member {
	return membership.Member{ID: m.id(), Name: m.config.Name, Address: m.PeerAddr().String()}
}

type cluster struct {
	t       *testing.T
	ctx     context.Context
	tune    func(*raftnode.Config)
	members []*member
}

func newCluster(t *testing.T, tune func(*raftnode.Config)) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &cluster{t: t, ctx: ctx, tune: tune}
}

func founded(t *testing.T, size int, tune func(*raftnode.Config)) *cluster {
	c := newCluster(t, tune)
	founders := c.blank(size)
	for _, m := range founders {
		must(t, m.Found(c.ctx, clusterID, describe(founders), majority(founders)))
	}
	c.awaitReady(founders...)
	return c
}

func (c *cluster) config() raftnode.Config {
	config := raftnode.Config{
		Name: fmt.Sprintf("m%d", len(c.members)), DataDir: filepath.Join(c.t.TempDir(), "data"), Insecure: true,
		PeerAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(c.t.Output(), nil)),
	}
	if c.tune != nil {
		c.tune(&config)
	}
	return config
}

func (c *cluster) blank(count int) []*member {
	for range count {
		m := &member{config: c.config()}
		c.start(m)
		c.members = append(c.members, m)
	}
	return slices.Clone(c.members[len(c.members)-count:])
}

// start takes a new port each time, because the old one may have gone to someone else, and tells the others.
func (c *cluster) start(m *member) {
	c.t.Helper()
	config := m.config
	if config.Machines == nil {
		m.journal = &journal{}
		config.Machines = map[string]raftnode.StateMachine{machine: m.journal}
	}
	node, err := raftnode.Start(config)
	must(c.t, err)
	m.Node = node
	c.t.Cleanup(func() { stopAtOnce(node) })
	c.introduce(m, c.members...)
}

func (c *cluster) introduce(m *member, others ...*member) {
	c.t.Helper()
	addresses := map[membership.ID]string{}
	for _, other := range others {
		addresses[other.id()] = other.PeerAddr().String()
	}
	must(c.t, c.dial(m).Introduce(c.ctx, admin.Target{Cluster: m.Status().Cluster, Member: m.id()}, addresses))
}

func (c *cluster) dial(m *member) *admin.Client {
	client, err := admin.Dial(m.PeerAddr().String(), nil)
	must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

func stopAtOnce(node *raftnode.Node) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = node.Shutdown(ended)
}

func (c *cluster) await(what string, reached func() bool) {
	c.t.Helper()
	for !reached() {
		select {
		case <-c.ctx.Done():
			c.t.Fatalf("never saw: %s", what)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (c *cluster) awaitReady(members ...*member) {
	c.t.Helper()
	for _, m := range members {
		c.await(m.config.Name+" ready", func() bool { return m.Status().Ready })
	}
}

func (c *cluster) leader() *member {
	c.t.Helper()
	var leader *member
	c.await("a settled leader", func() bool {
		i := slices.IndexFunc(c.members, func(m *member) bool { return m.Status().Settled })
		if i >= 0 {
			leader = c.members[i]
		}
		return i >= 0
	})
	return leader
}

func (c *cluster) followers() []*member {
	leader := c.leader()
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m == leader })
}

// reconfigure asks again after each refusal, as the operator does.
func (c *cluster) reconfigure(members, voters []*member) {
	c.t.Helper()
	c.await("the change committed", func() bool {
		leader := c.leader()
		outcome, err := leader.Change(c.ctx, membership.Change{
			Base: leader.Status().ConfigurationIndex, Members: describe(members), Rules: majority(voters),
		})
		if membership.ReasonOf(err) == membership.InvalidChange {
			c.t.Fatal(err)
		}
		return outcome == membership.Committed
	})
}

func (c *cluster) lead(m *member) {
	c.t.Helper()
	c.await(m.config.Name+" leading", func() bool { return c.leader().Transfer(c.ctx, m.id()) == nil && c.leader() == m })
}

func (c *cluster) write(m *member, lines ...string) {
	c.t.Helper()
	for _, line := range lines {
		_, err := m.Propose(c.ctx, machine, []byte(line))
		must(c.t, err)
	}
}

func (c *cluster) expect(want []string, members ...*member) {
	c.t.Helper()
	for _, m := range members {
		must(c.t, m.Read(c.ctx))
		if got := m.journal.read(); !slices.Equal(got, want) {
			c.t.Fatalf("%s holds %d lines, want %d:\n%.500q\n%.500q", m.config.Name, len(got), len(want), got, want)
		}
	}
}

// keepWriting writes through a member until the function that it gives is called, which gives what was written.
// Any failed write fails the test.
func (c *cluster) keepWriting(m *member) func() []string {
	var written []string
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for last := false; !last; {
			select {
			case <-stop:
				last = true
			default:
			}
			line := fmt.Sprint(m.config.Name, "-", len(written))
			if _, err := m.Propose(c.ctx, machine, []byte(line)); err != nil {
				c.t.Errorf("writing %s: %v", line, err)
				return
			}
			written = append(written, line)
		}
	}()
	finish := sync.OnceValue(func() []string { close(stop); <-stopped; return written })
	c.t.Cleanup(func() { finish() })
	return finish
}

func describe(members []*member) []membership.Member {
	var described []membership.Member
	for _, m := range members {
		described = append(described, m.describe())
	}
	return described
}

func majority(voters []*member) quorum.Rules {
	var ids []membership.ID
	for _, m := range voters {
		ids = append(ids, m.id())
	}
	return quorum.Majority(ids...)
}

func numbered(count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf("%0200d", i)
	}
	return lines
}

func snapshotOften(config *raftnode.Config) { config.SnapshotAfterBytes = 4 << 10 }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
