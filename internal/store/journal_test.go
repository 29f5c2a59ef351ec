package store

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"quorate.dev/quorate/internal/core"
)

// losePower gives a journal in which each sector that a write changed may have reached the disk or not.
func losePower(before, after []byte, random *rand.Rand) []byte {
	torn, odds := slices.Clone(after), 2+random.IntN(8)
	for at := 0; at < len(torn); at += sectorBytes {
		if random.IntN(odds) == 0 {
			copy(torn[at:at+sectorBytes], before[at:])
		}
	}
	return torn
}

func TestSmallAppendsReachBoltOnlyWhenTheJournalIsFull(t *testing.T) {
	s := open(t, t.TempDir())
	before, err := s.log.bolt.transaction()
	must(t, err)
	const last = 2*journalSectors + 100
	for index := uint64(1); index <= last; index++ {
		appendEntries(t, s, commands(index, index, 1, 300))
	}
	if after, err := s.log.bolt.transaction(); after != before+2 || err != nil {
		t.Errorf("%d transactions, %v", after-before, err)
	}
	wantLog(t, s, commands(1, last, 1, 300))
	wantLog(t, reopen(t, s), commands(1, last, 1, 300))
}

func TestALossOfPowerLeavesAnAppendWholeOrAbsent(t *testing.T) {
	s := used(t, t.TempDir())
	before, without := imageOf(t, s.dir.path), stateOf(t, s)
	appendEntries(t, s, commands(35, 37, 3, 600))
	after, with := imageOf(t, s.dir.path), stateOf(t, s)
	random, absent := rand.New(rand.NewPCG(3, 4)), 0
	for range 40 {
		files, want := maps.Clone(after), with
		if files[journalName] = losePower(before[journalName], after[journalName], random); !bytes.Equal(files[journalName], after[journalName]) {
			want, absent = without, absent+1
		}
		s := open(t, files.writeTo(t, t.TempDir()))
		// What is left of the torn record must not spoil the next.
		next := commands(36, 36, 4, 700)
		appendEntries(t, s, next)
		want.log = append(slices.DeleteFunc(slices.Clone(want.log), func(e core.Entry) bool { return e.Index >= 36 }), next...)
		if got := stateOf(t, reopen(t, s)); !reflect.DeepEqual(got, want) {
			t.Fatalf("it holds %v", positions(got.log))
		}
	}
	if absent == 0 || absent == 40 {
		t.Errorf("%d of 40 were torn", absent)
	}
}

func TestF3FlippedBitsInTheJournal(t *testing.T) {
	s := used(t, t.TempDir())
	data, generation := imageOf(t, s.dir.path)[journalName], s.log.head.Generation
	if records, err := readJournal(data, generation); len(records) < 3 || err != nil {
		t.Fatalf("%d records, %v", len(records), err)
	}
	// A bit of each byte of the records, and of the sectors after them.
	for at := range sectorBytes * (len(s.log.journaled) + 2) {
		bit := at*8 + at%7
		data[bit/8] ^= 1 << (bit % 8)
		if _, err := readJournal(data, generation); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("bit %d gave %v", bit, err)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
}

func TestAJournalThatDoesNotFitItsLog(t *testing.T) {
	s := used(t, t.TempDir())
	earlier := imageOf(t, s.dir.path)
	s = reopen(t, s)
	for index := uint64(36); index < 39; index++ {
		appendEntries(t, s, commands(index, index, 2, 20))
	}
	for name, edit := range map[string]func(image){
		"missing":        func(f image) { delete(f, journalName) },
		"cut short":      func(f image) { f[journalName] = f[journalName][:pageSize] },
		"a zeroed end":   func(f image) { clear(f[journalName][2*sectorBytes:]) },
		"a lost write":   func(f image) { copy(f[journalName][sectorBytes:], earlier[journalName][sectorBytes:2*sectorBytes]) },
		"a moved sector": func(f image) { copy(f[journalName][2*sectorBytes:], f[journalName][9*sectorBytes:][:sectorBytes]) },
		"an older log":   func(f image) { f[logName] = earlier[logName] },
	} {
		files := imageOf(t, s.dir.path)
		edit(files)
		if _, err := Open(files.writeTo(t, t.TempDir()), Options{}); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
