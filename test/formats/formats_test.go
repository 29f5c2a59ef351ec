// Package formats checks that this version reads what released ones stored: a data directory and a backup, each
// with the key-value store, a job and a hashicorp/raft FSM.
//
// A stored fixture is never changed. When a format changes, add one: go test ./test/formats -write NAME.
package formats

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/hashicorp"
	"quorate.dev/quorate/raftnode/job"
	"quorate.dev/quorate/raftnode/kv"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

var write = flag.String("write", "", "store a new fixture under this `name` in testdata")

const (
	founded, recovered, restored membership.ClusterID = 1, 2, 3

	lease   = 7
	jobName = "report"
)

// The first of these is in a fixture's snapshot, and the second in its log, after a forced recovery.
var words = []string{"early", "late"}

func TestStoredDirectoriesAndBackupsAreRead(t *testing.T) {
	if *write != "" {
		writeFixture(t, filepath.Join("testdata", *write))
	}
	fixtures, err := os.ReadDir("testdata")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, fixture := range fixtures {
		stored := filepath.Join("testdata", fixture.Name())
		t.Run(fixture.Name()+"/directory", func(t *testing.T) {
			archive, err := zip.OpenReader(filepath.Join(stored, "directory.zip"))
			must(t, err)
			dir := t.TempDir()
			must(t, os.CopyFS(dir, archive))
			must(t, archive.Close())
			m := start(t, dir, 0)
			if s := m.Status(); s.Cluster != recovered || s.Snapshot == 0 || s.ConfigurationIndex <= s.Snapshot {
				t.Fatalf("it opens as %+v", s)
			}
			m.expectEverything()
		})
		t.Run(fixture.Name()+"/backup", func(t *testing.T) {
			backup, err := os.ReadFile(filepath.Join(stored, "backup"))
			must(t, err)
			m := start(t, t.TempDir(), 0)
			must(t, m.Stage(m.ctx, restored, m.self(), bytes.NewReader(backup)))
			must(t, m.Fence(restored))
			must(t, m.Restore(m.ctx, restored))
			m.expectEverything()
		})
	}
}

func (m *member) expectEverything() {
	t := m.t
	must(t, m.Read(m.ctx))
	if got := m.fsm.read(); !slices.Equal(got, words) {
		t.Errorf("the FSM holds %q", got)
	}
	for _, word := range words {
		got, err := pb.NewKVClient(m.client).Range(m.ctx, &pb.RangeRequest{Key: []byte(word)})
		must(t, err)
		if len(got.Kvs) != 1 || string(got.Kvs[0].Value) != strings.ToUpper(word) || got.Kvs[0].Lease != lease ||
			got.Header.Revision < time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() {
			t.Errorf("key %s: %v", word, got)
		}
	}
	if got, _ := m.jobs.Status(jobName); !got.Open || got.Attempts != 2 || got.Holder != "fixture" || string(got.Checkpoint) != "late" {
		t.Errorf("the job: %+v", got)
	}
}

func writeFixture(t *testing.T, stored string) {
	must(t, os.Mkdir(stored, 0o755))
	dir := t.TempDir()
	m := start(t, dir, 32<<10)
	must(t, m.Found(m.ctx, founded, []membership.Member{m.self()}, quorum.Majority(m.self().ID)))
	_, err := pb.NewLeaseClient(m.client).LeaseGrant(m.ctx, &pb.LeaseGrantRequest{ID: lease, TTL: 3600})
	must(t, err)
	m.storeEverywhere(words[0])
	_, err = pb.NewKVClient(m.client).Put(m.ctx, &pb.PutRequest{Key: []byte("filler"), Value: make([]byte, 32<<10)})
	must(t, err)
	m.await(func(s membership.Status) bool { return s.Snapshot > 0 })
	must(t, m.Fence(recovered))
	must(t, m.Recover(m.ctx, recovered, m.self()))
	m.storeEverywhere(words[1])
	_, err = raftnode.SaveBackup(filepath.Join(stored, "backup"), func(w io.Writer) error { return m.Backup(m.ctx, w) })
	must(t, err)
	must(t, m.Shutdown(m.ctx))

	// The first is only room, and the second an earlier directory.
	must(t, os.RemoveAll(filepath.Join(dir, "quorate.reserve")))
	must(t, os.RemoveAll(filepath.Join(dir, "quorate.before-recovery")))
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	must(t, archive.AddFS(os.DirFS(dir)))
	must(t, archive.Close())
	must(t, os.WriteFile(filepath.Join(stored, "directory.zip"), zipped.Bytes(), 0o644))
}

func (m *member) storeEverywhere(word string) {
	m.await(func(s membership.Status) bool { return s.Settled })
	_, err := pb.NewKVClient(m.client).Put(m.ctx, &pb.PutRequest{Key: []byte(word), Value: []byte(strings.ToUpper(word)), Lease: lease})
	must(m.t, err)
	r, err := hashicorp.NewRaft(m.Node)
	must(m.t, err)
	must(m.t, r.Apply([]byte(word), 0).Error())
	ctx, stop := context.WithCancel(m.ctx)
	m.attempt = func(run *job.Run) error { defer stop(); return run.Checkpoint(ctx, []byte(word)) }
	must(m.t, m.jobs.Serve(ctx, m.Node))
}

type member struct {
	*raftnode.Node
	t       *testing.T
	ctx     context.Context
	client  *grpc.ClientConn
	fsm     *list
	jobs    *job.Scheduler
	attempt func(*job.Run) error
}

func start(t *testing.T, dir string, snapshotAfter int) *member {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	m, store := &member{t: t, ctx: ctx, fsm: &list{}}, kv.NewStore()
	var err error
	m.jobs, err = job.New(job.Job{
		Name: jobName, Every: 10 * time.Millisecond, Func: func(_ context.Context, run *job.Run) error { return m.attempt(run) },
	})
	must(t, err)
	m.Node, err = raftnode.Start(raftnode.Config{
		Name: "fixture", DataDir: dir, PeerAddr: "127.0.0.1:0", Insecure: true, SnapshotAfterBytes: snapshotAfter,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Machines: map[string]raftnode.StateMachine{
			kv.Name: store, job.MachineName: m.jobs.Machine(), hashicorp.MachineName: hashicorp.NewMachine(m.fsm),
		},
	})
	must(t, err)
	t.Cleanup(func() { must(t, m.Shutdown(ctx)) })
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	must(t, err)
	server := kv.NewServer(store, m.Node, kv.Options{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Shutdown(ctx) })
	m.client, err = grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = m.client.Close() })
	return m
}

func (m *member) self() membership.Member {
	return membership.Member{ID: m.Status().ID, Name: "fixture", Address: m.PeerAddr().String()}
}

// await ends with the test's context, which then fails the next call.
func (m *member) await(reached func(membership.Status) bool) {
	m.Watch(m.ctx)(func(s membership.Status) bool { return !reached(s) })
}

// list is an FSM that keeps every command.
type list struct {
	mu    sync.Mutex
	words []string
}

func (l *list) read() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.words)
}

func (l *list) Apply(log *raft.Log) any {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.words = append(l.words, string(log.Data))
	return nil
}

func (l *list) Snapshot() (raft.FSMSnapshot, error) { return &list{words: l.read()}, nil }

func (l *list) Persist(sink raft.SnapshotSink) error { return json.NewEncoder(sink).Encode(l.words) }

func (*list) Release() {}

func (l *list) Restore(r io.ReadCloser) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return json.NewDecoder(r).Decode(&l.words)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
