package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"quorate.dev/quorate/internal/core"
)

// used gives a store with a history: overridden records, garbage that was deleted, stale pages, a branch page.
// Its last transaction is an append, and the last three entries are in the journal.
func used(t failer, dir string) *Store {
	s := open(t, dir)
	identity := s.Identity()
	identity.Cluster, identity.Ballot = 0xC1, position(0, 2).Ballot
	must(t, s.Write(&core.Write{Identity: &identity, Entries: []core.Entry{
		{Position: position(1, 1), Kind: core.EntryConfiguration, Configuration: configuration},
	}}))
	for index := uint64(2); index < 30; index += 2 {
		appendToBolt(t, s, commands(index, index+1, 1, 300))
	}
	save(t, s, snapshotAt(9, 1), []byte("the state"))
	must(t, s.Write(&core.Write{Entries: commands(27, 29, 2, 3000), Compact: 9}))
	appendEntries(t, s, []core.Entry{
		{Position: position(30, 2), Kind: core.EntryBarrier},
		{Position: position(31, 2), Kind: core.EntryConfiguration, Configuration: configuration},
	})
	appendToBolt(t, s, commands(32, 32, 2, 20))
	for index := uint64(33); index < 36; index++ {
		appendEntries(t, s, commands(index, index, 2, 20))
	}
	return s
}

// appendToBolt is appendEntries when the journal is full.
func appendToBolt(t failer, s *Store, entries []core.Entry) {
	s.log.journal.free = 0
	appendEntries(t, s, entries)
}

func usedImage(t failer) (image, state) {
	s := used(t, tempDir(t))
	want := stateOf(t, s)
	must(t, s.Close())
	return imageOf(t, s.dir.path), want
}

// corruptOrRight opens a damaged directory. If that succeeds, it must hold what it did, and go on working.
func corruptOrRight(t *testing.T, dir string, want state) (caught bool) {
	t.Helper()
	s, err := Open(dir, Options{})
	if errors.Is(err, ErrCorrupt) {
		return true
	}
	must(t, err)
	if got := stateOf(t, s); !reflect.DeepEqual(got, want) {
		t.Fatalf("it opened with %v, %v and %v", got.identity, got.snapshot.Position, positions(got.log))
	}
	more := commands(36, 40, 2, 2000)
	save(t, s, snapshotAt(32, 2), nil)
	must(t, s.Write(&core.Write{Entries: more, Compact: 32}))
	s = reopen(t, s)
	wantLog(t, s, append(commands(32, 35, 2, 20), more...))
	must(t, s.Close())
	return false
}

// Every bit of the meta pages, and of each page's header and elements, and a sample of all the others.
func TestF3FlippedBitsInTheLog(t *testing.T) {
	files, want := usedImage(t)
	log := files[logName]
	clean, err := scanLog(bytes.NewReader(log), int64(len(log)))
	must(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	var bits []int
	for at := 0; at < len(log); at += pageSize {
		end := pageHeader + metaBytes
		if elements, _, ok := parsePage(log[at:]); ok {
			// The root page's values say where the buckets are.
			if end = pageHeader + len(elements)*elementBytes; len(elements) > 0 && elements[0].flags == bucketFlag {
				end += 64
			}
		} else if at >= 2*pageSize {
			end = 0
		}
		for bit := range end * 8 {
			bits = append(bits, at*8+bit)
		}
		for range 200 {
			bits = append(bits, at*8+random.IntN(pageSize*8))
		}
	}
	dir, caught, opened := t.TempDir(), 0, 0
	for _, bit := range bits {
		log[bit/8] ^= 1 << (bit % 8)
		found, err := scanLog(bytes.NewReader(log), int64(len(log)))
		if err == nil && !reflect.DeepEqual(found, clean) || err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatalf("bit %d of page %d: got %+v, %v", bit%(pageSize*8), bit/(pageSize*8), found.head, err)
		}
		if err != nil {
			caught++
		}
		// Opening costs syncs, so only a share of the files go on to bbolt.
		if random.IntN(40) == 0 {
			if opened++; corruptOrRight(t, files.writeTo(t, dir), want) != (err != nil) {
				t.Fatalf("bit %d: Open disagrees with the scan, which gave %v", bit, err)
			}
		}
		log[bit/8] ^= 1 << (bit % 8)
	}
	t.Logf("%d flips, %d of them caught, %d opened", len(bits), caught, opened)
	if caught == 0 || caught == len(bits) {
		t.Error("the flips should hit both bytes in use and free ones")
	}
}

// Freed pages are well formed and hold earlier commits. No pointer to one may bring such a commit back.
func TestPointersToStalePages(t *testing.T) {
	for name, lastly := range map[string]func(*Store) *Store{
		"an append":  func(s *Store) *Store { return s },
		"a restart":  func(s *Store) *Store { return reopen(t, s) },
		"a deletion": func(s *Store) *Store { compactTo(t, s, 20); return s },
		"an append after a deletion": func(s *Store) *Store {
			compactTo(t, s, 20)
			appendToBolt(t, s, commands(36, 36, 2, 1))
			return s
		},
	} {
		t.Run("after "+name, func(t *testing.T) {
			log := imageOf(t, lastly(used(t, t.TempDir())).dir.path)[logName]
			scan := func() (layout, error) { return scanLog(bytes.NewReader(log), int64(len(log))) }
			clean, err := scan()
			must(t, err)
			m, _, err := readMetas(bytes.NewReader(log))
			must(t, err)
			buckets, _, _ := parsePage(log[m.root*pageSize:])
			pointers := [][]byte{buckets[1].value[:8]}
			branch := log[native.Uint64(pointers[0])*pageSize:]
			for i := range int(native.Uint16(branch[10:])) {
				pointers = append(pointers, branch[pageHeader+i*elementBytes+8:][:8])
			}
			for _, pointer := range pointers {
				right := native.Uint64(pointer)
				for page := range m.pages {
					native.PutUint64(pointer, page)
					if found, err := scan(); !errors.Is(err, ErrCorrupt) && (err != nil || !reflect.DeepEqual(found, clean)) {
						t.Errorf("page %d for %d: got %+v, %v", page, right, found.head, err)
					}
				}
				native.PutUint64(pointer, right)
			}
		})
	}
}

func compactTo(t failer, s *Store, index uint64) {
	save(t, s, snapshotAt(index, 1), nil)
	must(t, s.Write(&core.Write{Compact: index}))
}

func TestTornLog(t *testing.T) {
	files, want := usedImage(t)
	log, dir, caught := files[logName], t.TempDir(), 0
	for at := 0; at < len(log); at += pageSize / 2 {
		for _, damaged := range [][]byte{
			log[:at],
			slices.Concat(log[:at], make([]byte, 512), log[at+512:]),
			slices.Concat(log[:at], noise(1, 512), log[at+512:]),
		} {
			if files[logName] = damaged; corruptOrRight(t, files.writeTo(t, dir), want) {
				caught++
			}
		}
	}
	if caught == 0 {
		t.Error("no damage was caught")
	}
}

func TestDamagedMetaPageIsNoFallback(t *testing.T) {
	for page := range 2 {
		files, want := usedImage(t)
		files[logName][page*pageSize+pageHeader+48] ^= 1
		_, err := Open(files.writeTo(t, t.TempDir()), Options{})
		if failure, _ := errors.AsType[*OpenError](err); !errors.Is(err, ErrCorrupt) || failure.Identity != want.identity {
			t.Errorf("meta page %d: got %#v", page, err)
		}
	}
}

func TestLostRecords(t *testing.T) {
	for name, key := range map[string]func(head) uint64{
		"the first":    func(h head) uint64 { return h.FirstKey },
		"a middle one": func(h head) uint64 { return h.FirstKey + 3 },
		"the last":     func(h head) uint64 { return h.NextKey - 1 },
		"the identity": func(head) uint64 { return headKey },
	} {
		s := used(t, t.TempDir())
		appendToBolt(t, s, commands(36, 36, 2, 1))
		lost := key(s.log.head)
		must(t, s.log.bolt.db.DeleteRange(lost, lost))
		if lost != headKey {
			// With a current head, nothing but the loss itself shows.
			must(t, s.Write(&core.Write{}))
			if _, err := readLog(s, 0); !errors.Is(err, ErrCorrupt) {
				t.Errorf("without %s, a read gave %v", name, err)
			}
		}
		must(t, s.Close())
		if _, err := Open(s.dir.path, Options{}); !errors.Is(err, ErrCorrupt) {
			t.Errorf("without %s, Open gave %v", name, err)
		}
	}
}

func TestDamageWhileOpen(t *testing.T) {
	overwrite := func(file *os.File, at int64, data []byte) error {
		_, err := file.WriteAt(data, at)
		return err
	}
	for name, test := range map[string]struct {
		damage     func(file *os.File, log []byte) error
		failsWrite bool
	}{
		"a flipped entry": {damage: func(file *os.File, log []byte) error {
			data := commands(12, 12, 1, 300)[0].Data
			return overwrite(file, 0, bytes.ReplaceAll(log, data, append([]byte{^data[0]}, data[1:]...)))
		}},
		"a changed key": {damage: func(file *os.File, log []byte) error {
			return overwrite(file, 0, bytes.ReplaceAll(log, binary.BigEndian.AppendUint64(nil, 12), make([]byte, 8)))
		}},
		"zeroed pages, so bbolt panics": {func(file *os.File, log []byte) error {
			return overwrite(file, 2*pageSize, make([]byte, len(log)-2*pageSize))
		}, true},
		"a shortened file, so the mapping faults": {func(file *os.File, _ []byte) error { return file.Truncate(2 * pageSize) }, true},
		"an emptied file":                         {func(file *os.File, _ []byte) error { return file.Truncate(0) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			for _, writeFirst := range []bool{false, test.failsWrite} {
				s := used(t, t.TempDir())
				must(t, test.damage(s.log.bolt.file, imageOf(t, s.dir.path)[logName]))
				if writeFirst {
					if err := s.Write(&core.Write{Entries: commands(36, 36, 2, smallAppend)}); !errors.Is(err, ErrCorrupt) {
						t.Errorf("a Write gave %v", err)
					}
				}
				if _, err := readLog(s, 0); !errors.Is(err, ErrCorrupt) {
					t.Errorf("a read gave %v", err)
				}
				must(t, s.Close())
				if _, err := Open(s.dir.path, Options{}); !errors.Is(err, ErrCorrupt) {
					t.Errorf("Open gave %v", err)
				}
			}
		})
	}
}
