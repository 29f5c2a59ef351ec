package store

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"quorate.dev/quorate/internal/core"
)

const sector = 512

// unmarked gives the log as it was before its last sync returned.
func unmarked(t failer, log []byte) []byte {
	newer, _, err := readMetas(bytes.NewReader(log))
	must(t, err)
	log = slices.Clone(log)
	clear(log[metaOffset(newer.transaction)+completeAt:][:8])
	return log
}

// losePower gives a log in which each sector that one commit changed may have reached the disk or not.
func losePower(t failer, before, after []byte, random *rand.Rand) []byte {
	log := unmarked(t, after)
	before = append(slices.Clone(before), make([]byte, len(log)-len(before))...)
	// From one sector missing to nearly all, alone or as whole pages.
	odds, unit := 1+random.IntN(12), []int{sector, pageSize}[random.IntN(2)]
	for at := 0; at < len(log); at += unit {
		if random.IntN(odds+1) == 0 {
			copy(log[at:at+unit], before[at:])
		}
	}
	return log
}

func TestALossOfPowerLeavesTheCommitOrTheOneBefore(t *testing.T) {
	for name, write := range map[string]*core.Write{
		"a small append": {Entries: commands(36, 36, 2, 20)},
		"a large append": {Entries: commands(36, 40, 2, 9000)},
		"a new suffix":   {Entries: commands(33, 34, 3, 2000)},
		"a compaction":   {Compact: 20},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, used(t, dir).Close())
			var disks []image
			s := openWith(t, dir, Options{OnSync: func(time.Duration) { disks = append(disks, imageOf(t, dir)) }})
			save(t, s, snapshotAt(20, 1), nil)
			disks = []image{imageOf(t, dir)}
			must(t, s.Write(write))
			opened := func(files image) state {
				s := open(t, files.writeTo(t, t.TempDir()))
				must(t, s.Write(&core.Write{}))
				s = reopen(t, s)
				defer func() { must(t, s.Close()) }()
				return stateOf(t, s)
			}
			random, undone := rand.New(rand.NewPCG(3, 4)), 0
			for i := 1; i < len(disks); i++ {
				before, after := opened(disks[i-1]), opened(disks[i])
				for try := range 1000 {
					files := maps.Clone(disks[i])
					log := losePower(t, disks[i-1][logName], files[logName], random)
					found, err := scanLog(bytes.NewReader(log), int64(len(log)))
					must(t, err)
					if found.torn {
						undone++
					}
					// Opening costs syncs, so only a share of the files go on to bbolt.
					if files[logName] = log; try%50 == 0 {
						if got := opened(files); !reflect.DeepEqual(got, before) && !reflect.DeepEqual(got, after) {
							t.Fatalf("commit %d, try %d: it holds %v", i, try, positions(got.log))
						}
					}
				}
			}
			if undone == 0 {
				t.Error("no commit was torn")
			}
		})
	}
}

func TestACommitThatWasAcknowledgedIsNeverUndone(t *testing.T) {
	for _, restarted := range []bool{false, true} {
		s := used(t, t.TempDir())
		last := commands(36, 36, 2, 100)
		appendEntries(t, s, last)
		if restarted {
			// As if the mark had not reached the disk. The member may now acknowledge the entry again.
			files := imageOf(t, s.dir.path)
			files[logName] = unmarked(t, files[logName])
			s = open(t, files.writeTo(t, t.TempDir()))
		}
		files, data := imageOf(t, s.dir.path), last[0].Data
		files[logName] = bytes.ReplaceAll(files[logName], data, append([]byte{^data[0]}, data[1:]...))
		if _, err := Open(files.writeTo(t, t.TempDir()), Options{}); !errors.Is(err, ErrCorrupt) {
			t.Errorf("restarted: %v; got %v", restarted, err)
		}
	}
}
