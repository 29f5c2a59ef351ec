package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
)

func encodeSnapshot(t failer, snapshot core.Snapshot, payload []byte) []byte {
	var file bytes.Buffer
	w := newSnapshotWriter(&file, wire.AppendSnapshot(nil, &snapshot))
	must(t, writing(payload)(w))
	must(t, w.finish())
	return file.Bytes()
}

func TestIdentityLivesOnTheDisk(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "not", "there"))
	identity := s.Identity()
	if other := open(t, t.TempDir()).Identity(); identity.ID == 0 || identity.ID == other.ID || identity.Cluster != 0 {
		t.Fatalf("two new members are %v and %v", identity, other)
	}
	identity.Cluster, identity.Ballot = 9, core.Ballot{Round: 3, Owner: 4}
	must(t, s.Write(&core.Write{Identity: &identity}))
	if got := reopen(t, s).Identity(); got != identity {
		t.Errorf("got %v, want %v", got, identity)
	}
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	s := open(t, dir)
	save(t, s, snapshotAt(1, 1), nil)
	must(t, s.MarkCorrupt("test"))
	for name, want := range map[string]fs.FileMode{
		".": 0o700, appName: 0o700, logName: 0o600, snapshotName: 0o600, corruptName: 0o600,
	} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", name, got, want)
		}
	}
}

func TestWriteIsOneTransaction(t *testing.T) {
	syncs := 0
	s := openWith(t, t.TempDir(), Options{OnSync: func(time.Duration) { syncs++ }})
	identity := s.Identity()
	identity.Ballot.Round = 2
	for name, w := range []core.Write{
		{Entries: commands(1, 1, 1, 10)},
		{Entries: commands(2, 900, 1, 1000)},
		{Identity: &identity, Entries: commands(500, 501, 2, 10)},
	} {
		syncs = 0
		must(t, s.Write(&w))
		if syncs != 1 {
			t.Errorf("write %d took %d transactions", name, syncs)
		}
	}
	wantLog(t, reopen(t, s), slices.Concat(commands(1, 1, 1, 10), commands(2, 499, 1, 1000), commands(500, 501, 2, 10)))
}

func TestLargestCommand(t *testing.T) {
	s, entries := open(t, t.TempDir()), commands(1, 1, 1, core.MaxCommand)
	appendEntries(t, s, entries)
	wantLog(t, reopen(t, s), entries)
}

func TestBadWriteStoresNothing(t *testing.T) {
	unknown := snapshotAt(9, 1)
	for name, w := range map[string]core.Write{
		"a gap":                   {Entries: commands(4, 4, 1, 1)},
		"out of order":            {Entries: append(commands(3, 3, 1, 1), commands(5, 5, 1, 1)...)},
		"index 0":                 {Entries: commands(0, 1, 1, 1)},
		"too large":               {Entries: commands(3, 3, 1, core.MaxCommand+1)},
		"no configuration":        {Entries: []core.Entry{{Position: position(3, 1), Kind: core.EntryConfiguration}}},
		"another member":          {Identity: &core.Identity{ID: 1}},
		"a snapshot not received": {Install: &unknown},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, t.TempDir())
			appendEntries(t, s, commands(1, 2, 1, 1))
			err := s.Write(&w)
			if err == nil || errors.Is(err, ErrCorrupt) {
				t.Fatalf("got %v", err)
			}
			if later := s.Write(&core.Write{}); !errors.Is(later, err) {
				t.Errorf("the next Write gave %v, want %v", later, err)
			}
			wantLog(t, reopen(t, s), commands(1, 2, 1, 1))
		})
	}
}

func TestCompactionGoesInChunks(t *testing.T) {
	s := open(t, t.TempDir())
	const last = reclaimKeys + 100
	for index := uint64(1); index <= last; index++ {
		appendEntries(t, s, commands(index, index, 1, 10))
	}
	save(t, s, snapshotAt(last, 1), nil)
	must(t, s.Write(&core.Write{Compact: last}))
	s2 := open(t, imageOf(t, s.dir.path).writeTo(t, t.TempDir()))
	if lowest, _ := s.log.bolt.db.FirstIndex(); lowest != 1+reclaimKeys {
		t.Errorf("one Write deleted the keys below %d", lowest)
	}
	must(t, s.Write(&core.Write{}))
	for _, s := range []*Store{s, s2} {
		wantLog(t, s, commands(last, last, 1, 10))
		if lowest, _ := s.log.bolt.db.FirstIndex(); lowest != s.log.head.FirstKey {
			t.Errorf("garbage is left from key %d to %d", lowest, s.log.head.FirstKey)
		}
	}
}

func TestLargeGarbageGoesInPieces(t *testing.T) {
	s := open(t, t.TempDir())
	appendEntries(t, s, commands(1, 7, 1, releaseBytes/2))
	save(t, s, snapshotAt(7, 1), nil)
	for _, want := range []uint64{3, 5, 7} {
		if must(t, s.Write(&core.Write{Compact: 7})); want == 3 {
			restarted := open(t, imageOf(t, s.dir.path).writeTo(t, t.TempDir()))
			if lowest, _ := restarted.log.bolt.db.FirstIndex(); lowest != 5 {
				t.Errorf("after a restart, bbolt begins at key %d", lowest)
			}
		}
		if lowest, _ := s.log.bolt.db.FirstIndex(); lowest != want {
			t.Errorf("bbolt begins at key %d, not %d", lowest, want)
		}
	}
}

func TestCompactedSpaceIsUsedAgain(t *testing.T) {
	s := open(t, t.TempDir())
	for index := uint64(1); index < 4000; index += 20 {
		must(t, s.Write(&core.Write{Entries: commands(index, index+19, 1, 5000), Compact: s.Snapshot().Index}))
		if index%200 == 1 {
			save(t, s, snapshotAt(index, 1), nil)
		}
	}
	m, _, err := readMetas(s.log.bolt.file)
	must(t, err)
	if used := m.pages * pageSize; used > 3<<20 {
		t.Errorf("20 MB, of which 1 MB are kept, take %d bytes", used)
	}
}

func TestReadsBesideWrites(t *testing.T) {
	s := open(t, t.TempDir())
	var readers sync.WaitGroup
	done := make(chan struct{})
	readers.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			// Reading from the very start races with compaction, which must never look like damage.
			got, err := readLog(s, 0)
			if errors.Is(err, ErrCorrupt) ||
				len(got) > 0 && !sameEntries(got, commands(got[0].Index, got[len(got)-1].Index, 1, 3000)) {
				t.Errorf("read %v, %v", positions(got), err)
				return
			}
		}
	})
	defer readers.Wait()
	defer close(done)
	for index := uint64(1); index < 600; index += 3 {
		must(t, s.Write(&core.Write{Entries: commands(index, index+2, 1, 3000), Compact: s.Snapshot().Index}))
		if index%30 == 1 {
			save(t, s, snapshotAt(index, 1), nil)
		}
	}
}

func TestClosed(t *testing.T) {
	s := open(t, t.TempDir())
	appendEntries(t, s, commands(1, 1, 1, 1))
	must(t, s.Close())
	_, readErr := readLog(s, 0)
	_, saveErr := s.SaveSnapshot(snapshotAt(1, 1), writing(nil))
	_, receiveErr := s.ReceiveSnapshot(bytes.NewReader(encodeSnapshot(t, snapshotAt(1, 1), nil)))
	_, _, sendErr := s.SendSnapshot()
	for i, err := range []error{s.Write(&core.Write{}), readErr, saveErr, receiveErr, sendErr, s.MarkCorrupt("")} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
