package store

import (
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"go.uber.org/goleak"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func tempDir(t failer) string {
	dir, err := os.MkdirTemp("", "store")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func open(t failer, dir string) *Store { return openWith(t, dir, Options{}) }

func openWith(t failer, dir string, options Options) *Store {
	t.Helper()
	s, err := Open(dir, options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func reopen(t failer, s *Store) *Store {
	t.Helper()
	must(t, s.Close())
	return open(t, s.dir.path)
}

var configuration = &core.Configuration{
	Members: []membership.Member{{ID: 1, Name: "a", Address: "a:2380"}},
	Rules:   quorum.Majority(1),
}

func position(index, round uint64) core.Position {
	return core.Position{Index: index, Ballot: core.Ballot{Round: round, Owner: 1}}
}

func noise(seed uint64, size int) []byte {
	if size == 0 {
		return nil
	}
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte(le.AppendUint64(make([]byte, 24), seed))).Read(data)
	return data
}

// commands gives the entries from first to last, each with data of its own.
func commands(first, last, round uint64, size int) []core.Entry {
	var entries []core.Entry
	for index := first; index <= last; index++ {
		entries = append(entries, core.Entry{
			Position: position(index, round), Kind: core.EntryCommand,
			Origin: core.Origin{Boot: 7, Sequence: index}, Data: noise(index<<16|round, size),
		})
	}
	return entries
}

func appendEntries(t failer, s *Store, entries []core.Entry) {
	t.Helper()
	must(t, s.Write(&core.Write{Entries: entries}))
}

func snapshotAt(index, round uint64) core.Snapshot {
	return core.Snapshot{Position: position(index, round), Configuration: configuration, ConfigurationIndex: 1}
}

func writing(payload []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(payload)
		return err
	}
}

func save(t failer, s *Store, snapshot core.Snapshot, payload []byte) {
	t.Helper()
	_, err := s.SaveSnapshot(snapshot, writing(payload))
	must(t, err)
}

func receive(t failer, s *Store, file []byte) *Received {
	t.Helper()
	received, err := s.ReceiveSnapshot(bytes.NewReader(file))
	must(t, err)
	return received
}

func drain(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	if closeErr := r.Close(); err == nil {
		err = closeErr
	}
	return data, err
}

func readLog(s *Store, from uint64) (entries []core.Entry, _ error) {
	for entry, err := range s.Entries(from) {
		if err != nil {
			return entries, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func sameEntries(a, b []core.Entry) bool { return len(a)+len(b) == 0 || reflect.DeepEqual(a, b) }

func wantLog(t failer, s *Store, want []core.Entry) {
	t.Helper()
	got, err := readLog(s, 0)
	must(t, err)
	if !sameEntries(got, want) {
		t.Fatalf("the log is %v, want %v", positions(got), positions(want))
	}
}

func positions(entries []core.Entry) (all []core.Position) {
	for _, entry := range entries {
		all = append(all, entry.Position)
	}
	return all
}

// state is all that a store shows.
type state struct {
	identity core.Identity
	snapshot core.Snapshot
	payload  string
	log      []core.Entry
}

func stateOf(t failer, s *Store) state {
	t.Helper()
	log, err := readLog(s, 0)
	must(t, err)
	found := state{identity: s.Identity(), snapshot: s.Snapshot(), log: log}
	if found.snapshot.Index != 0 {
		payload, err := drain(s.ReadSnapshot(found.snapshot.Index))
		must(t, err)
		found.payload = string(payload)
	}
	return found
}

// image is the files of a directory, by their paths within it.
type image map[string][]byte

func imageOf(t failer, dir string) image {
	files := image{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return files
}

func (files image) writeTo(t failer, dir string) string {
	for name, data := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), dirMode))
		must(t, os.WriteFile(path, data, fileMode))
	}
	return dir
}
