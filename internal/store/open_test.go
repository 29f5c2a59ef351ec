package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/internal/wire"
)

func newerSnapshotFile() []byte {
	chunk := le.AppendUint32(append(le.AppendUint32(nil, uint32(preambleBytes)), snapshotMagic...), snapshotFormat+1)
	return append(le.AppendUint32(chunk, wire.Checksum(0, chunk)), "whatever it holds"...)
}

func TestRefusedDirectoryIsUntouched(t *testing.T) {
	newer := used(t, t.TempDir())
	data, _ := seal(headKey, append(le.AppendUint32(nil, logFormat+1), "whatever it holds"...))
	must(t, newer.log.bolt.db.StoreLog(&raft.Log{Index: headKey, Data: data}))
	newerLog := imageOf(t, newer.dir.path)[logName]

	for name, test := range map[string]struct {
		edit     func(image)
		want     error
		knowsIDs bool
	}{
		"an unknown file":             {func(f image) { f["notes"] = nil }, ErrForeign, true},
		"only an unknown directory":   {func(f image) { clear(f); f["member/wal"] = nil }, ErrForeign, false},
		"unknown beside damage":       {func(f image) { f["notes"], f[logName] = nil, nil }, ErrForeign, false},
		"a file for app":              {func(f image) { f[appName] = nil }, ErrForeign, true},
		"a newer log":                 {func(f image) { f[logName] = newerLog }, ErrNewerFormat, false},
		"a newer snapshot":            {func(f image) { f[snapshotName] = newerSnapshotFile() }, ErrNewerFormat, true},
		"newer beside damage":         {func(f image) { f[snapshotName], f[logName] = newerSnapshotFile(), nil }, ErrNewerFormat, false},
		"an empty log file":           {func(f image) { f[logName] = nil }, ErrCorrupt, false},
		"a snapshot and no log":       {func(f image) { delete(f, logName) }, ErrCorrupt, false},
		"a used journal and no log":   {func(f image) { delete(f, logName); delete(f, snapshotName) }, ErrCorrupt, false},
		"app data and no log":         {func(f image) { clear(f); f["app/state"] = nil }, ErrCorrupt, false},
		"no snapshot":                 {func(f image) { delete(f, snapshotName) }, ErrCorrupt, true},
		"a snapshot before the log":   {func(f image) { f[snapshotName] = encodeSnapshot(t, snapshotAt(2, 1), nil) }, ErrCorrupt, true},
		"a snapshot with no end":      {func(f image) { f[snapshotName] = f[snapshotName][:len(f[snapshotName])-8] }, ErrCorrupt, true},
		"a mark that lost its reason": {func(f image) { f[corruptName] = nil }, ErrCorrupt, true},
	} {
		t.Run(name, func(t *testing.T) {
			files, held := usedImage(t)
			test.edit(files)
			files[partialPrefix+"1"] = []byte("stays too")
			dir := files.writeTo(t, t.TempDir())
			before, err := os.ReadDir(dir)
			must(t, err)
			for range 2 {
				_, err := Open(dir, Options{})
				for _, kind := range []error{ErrForeign, ErrNewerFormat, ErrCorrupt, ErrLocked} {
					if errors.Is(err, kind) != errors.Is(test.want, kind) {
						t.Fatalf("got %v, want %v", err, test.want)
					}
				}
				if failure, _ := errors.AsType[*OpenError](err); (failure.Identity == held.identity) != test.knowsIDs {
					t.Errorf("it gave the identity %v", failure.Identity)
				}
			}
			after, err := os.ReadDir(dir)
			must(t, err)
			if len(after) != len(before) || !maps.EqualFunc(imageOf(t, dir), files, bytes.Equal) {
				t.Error("the directory has changed")
			}
		})
	}
}

func TestLeftoversOfAFirstStart(t *testing.T) {
	var unused bytes.Buffer
	must(t, writeEmptyJournal(&unused))
	dir := image{journalName: unused.Bytes(), partialPrefix + "1": noise(1, 5000), "lost+found/1": nil}.writeTo(t, t.TempDir())
	open(t, dir)
	if got := slices.Sorted(maps.Keys(imageOf(t, dir))); !slices.Equal(got, []string{"lost+found/1", logName, journalName}) {
		t.Errorf("the directory holds %v", got)
	}
}

func TestRepeatedCrashesInsideOpen(t *testing.T) {
	files, want := usedImage(t)
	dir := files.writeTo(t, t.TempDir())
	for range 3 {
		bolt, err := openBolt(dir + "/" + logName)
		must(t, err)
		must(t, bolt.close())
	}
	if corruptOrRight(t, dir, want) {
		t.Error("it counts as corrupt")
	}
}

func TestLock(t *testing.T) {
	s := open(t, t.TempDir())
	if _, err := Open(s.dir.path, Options{}); !errors.Is(err, ErrLocked) {
		t.Fatalf("got %v", err)
	}
	if _, err := openBolt(s.dir.join(logName)); !errors.Is(err, ErrLocked) {
		t.Fatalf("bbolt's own lock gave %v", err)
	}
	reopen(t, s)
}

func TestMarkCorrupt(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.MarkCorrupt("rolled back"))
	must(t, s.Close())
	if _, err := Open(s.dir.path, Options{}); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), "rolled back") {
		t.Errorf("got %v", err)
	}
}

// The files hold what used wrote in the first release. They are never written again.
func TestFormat1(t *testing.T) {
	files := image{}
	for _, name := range []string{logName, journalName, snapshotName} {
		compressed, err := os.ReadFile("testdata/format1/" + name + ".gz")
		must(t, err)
		files[name], err = drain(gzip.NewReader(bytes.NewReader(compressed)))
		must(t, err)
	}
	today, want := usedImage(t)
	want.identity.ID = 0x89cb2b47ec723452
	if got := stateOf(t, open(t, files.writeTo(t, t.TempDir()))); !reflect.DeepEqual(got, want) {
		t.Errorf("it holds %v, %v and %v", got.identity, got.snapshot.Position, positions(got.log))
	}
	if !bytes.Equal(today[snapshotName], files[snapshotName]) {
		t.Error("snapshots are no longer written in format 1")
	}
}
