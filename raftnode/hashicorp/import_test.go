package hashicorp

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// oldMember is a member of a real hashicorp/raft cluster.
type oldMember struct {
	*raft.Raft
	Files
	journal *journal
	store   *raftboltdb.BoltStore
}

func (m *oldMember) stop() error { return errors.Join(m.Shutdown().Error(), m.store.Close()) }

// startOld gives the leader first.
func startOld(t *testing.T, size int) []*oldMember {
	var (
		members    []*oldMember
		transports []*raft.InmemTransport
		voters     raft.Configuration
	)
	for i := range size {
		address, transport := raft.NewInmemTransport("")
		for _, other := range transports {
			other.Connect(address, transport)
			transport.Connect(other.LocalAddr(), other)
		}
		transports = append(transports, transport)
		voters.Servers = append(voters.Servers, raft.Server{ID: raft.ServerID(fmt.Sprint(i)), Address: address})
	}
	for i, transport := range transports {
		m, config := &oldMember{Files: Files{Dir: t.TempDir()}, journal: new(journal)}, raft.DefaultConfig()
		config.LocalID, config.LogOutput, config.TrailingLogs, config.LeaderLeaseTimeout = voters.Servers[i].ID, io.Discard, 2, time.Second
		snapshots, err := raft.NewFileSnapshotStore(m.Dir, 2, io.Discard)
		must(t, err)
		m.store, err = raftboltdb.New(raftboltdb.Options{Path: filepath.Join(m.Dir, "raft.db"), NoSync: true})
		must(t, err)
		must(t, raft.BootstrapCluster(config, m.store, m.store, snapshots, transport, voters))
		m.Raft, err = raft.NewRaft(config, m.journal, m.store, m.store, snapshots, transport)
		must(t, err)
		t.Cleanup(func() { must(t, m.stop()) })
		members = append(members, m)
	}
	eventually(t, "one leads", func() bool {
		members = append(members[1:], members[0])
		return members[0].Barrier(0).Error() == nil
	})
	return members
}

// fingerprint covers names, contents and times of change.
func fingerprint(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path)
			found[path] = fmt.Sprint(info.ModTime(), sha256.Sum256(content))
		}
		return err
	}))
	return found
}

func expectRefusal(t *testing.T, source Source, want string) {
	t.Helper()
	if _, err := Import(io.Discard, new(journal), source); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestImport(t *testing.T) {
	t.Parallel()
	members := startOld(t, 3)
	leader, lagging := members[0], members[2]
	write := func(count int) {
		for i := range count {
			must(t, leader.ApplyLog(raft.Log{Data: fmt.Append(nil, i), Extensions: []byte("x")}, 0).Error())
		}
	}
	write(20)
	eventually(t, "a follower has the first writes", func() bool { return len(lagging.journal.read()) == 20 })
	must(t, lagging.stop())
	must(t, leader.Snapshot().Error())
	write(20)
	must(t, leader.Snapshot().Error())
	write(7)
	expectRefusal(t, Source{Voters: []Files{leader.Files}}, "still running")
	must(t, members[1].stop())
	expectError(t, raft.ErrLeadershipLost, leader.Apply([]byte("in doubt"), 0))
	must(t, leader.stop())
	acknowledged, before := leader.journal.read(), fingerprint(t, leader.Dir)

	var backup bytes.Buffer
	imported, err := Import(&backup, new(journal), Source{Voters: []Files{lagging.Files, leader.Files}})
	must(t, err)
	if imported.From.Dir != leader.Dir || imported.SnapshotIndex != acknowledged[39].Index || imported.Commands != 8 || imported.Index != leader.LastIndex() {
		t.Fatalf("it imported %+v", imported)
	}
	if !maps.Equal(before, fingerprint(t, leader.Dir)) {
		t.Error("the member's files have changed")
	}

	m := start(t)
	must(t, errors.Join(m.node.Stage(t.Context(), 7, m.describe(), &backup), m.node.Fence(7), m.node.Restore(t.Context(), 7)))
	<-m.LeaderCh()
	must(t, m.Apply([]byte("new"), 0).Error())
	if got := m.journal.read(); len(got) != 49 || !slices.Equal(got[:47], acknowledged) || got[47].Data != "in doubt" ||
		got[48].Index <= got[47].Index || got[48].Term <= got[47].Term {
		t.Fatalf("the old cluster had %v, and the new has %v", acknowledged, got)
	}

	alone := new(journal)
	_, err = Import(io.Discard, alone, Source{Voters: []Files{lagging.Files}, AllowMinority: true})
	if err != nil || !slices.Equal(alone.read(), acknowledged[:20]) {
		t.Errorf("a member with no snapshot gave %v, %v", alone.read(), err)
	}
	expectRefusal(t, Source{Voters: []Files{lagging.Files}}, "1 of 3 voters")
	expectRefusal(t, Source{Voters: []Files{lagging.Files, {Dir: lagging.Dir + "/."}}}, "twice")
	expectRefusal(t, Source{}, "no member")
	testDamage(t, leader.Dir)
}

func testDamage(t *testing.T, sound string) {
	overwrite := func(content string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(content), 0o600) }
	}
	for _, test := range []struct {
		pattern string
		damage  func(path string) error
		want    string
	}{
		{"snapshots/*/state.bin", overwrite("[]"), "checksum"},
		{"snapshots/*/meta.json", overwrite("{"), "JSON"},
		{"snapshots/*", os.RemoveAll, "log not found"},
		{"snapshots", os.RemoveAll, "no such file"},
		{"raft.db", os.Remove, "no such file"},
		{"raft.db", overwrite(""), "opening"},
		{"raft.db", overwrite(strings.Repeat("text", 10_000)), "opening"},
		{"raft.db", func(path string) error { return os.Truncate(path, int64(2*os.Getpagesize())) }, ""},
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(sound)))
		paths, err := filepath.Glob(filepath.Join(dir, test.pattern))
		must(t, err)
		for _, path := range paths {
			must(t, test.damage(path))
		}
		before := fingerprint(t, dir)
		expectRefusal(t, Source{Voters: []Files{{Dir: dir}}, AllowMinority: true}, test.want)
		if !maps.Equal(before, fingerprint(t, dir)) {
			t.Errorf("%s: the member's files have changed", test.pattern)
		}
	}
}
