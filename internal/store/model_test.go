package store

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"quorate.dev/quorate/internal/core"
)

// model is what a store must hold. Its log is never compacted: the store may lack the entries up to compacted.
type model struct {
	state
	compacted uint64
}

func (m model) last() uint64 {
	if len(m.log) == 0 {
		return m.snapshot.Index
	}
	return m.log[len(m.log)-1].Index
}

// opened gives the model after a restart.
func (m model) opened() model {
	if len(m.log) > 0 && m.log[0].Index != m.snapshot.Index+1 &&
		!slices.ContainsFunc(m.log, func(e core.Entry) bool { return e.Position == m.snapshot.Position }) {
		m.log = nil
	}
	return m
}

func (m model) matches(got state) bool {
	if gone := len(m.log) - len(got.log); gone > 0 && m.log[gone-1].Index <= m.compacted {
		m.log = m.log[gone:]
	}
	return got.identity == m.identity && reflect.DeepEqual(got.snapshot, m.snapshot) && got.payload == m.payload &&
		sameEntries(got.log, m.log)
}

// machine drives a store and its model side by side.
type machine struct {
	model
	dir   string
	store *Store
	round uint64
	// afterSync, if set, runs after each transaction.
	afterSync func()
}

func (m *machine) open(t *rapid.T) {
	m.store = openWith(t, m.dir, Options{OnSync: func(time.Duration) {
		if m.afterSync != nil {
			m.afterSync()
		}
	}})
}

func (m *machine) drawEntries(t *rapid.T, first uint64) []core.Entry {
	size := rapid.SampledFrom([]int{0, 20, 20, 700, 3000}).Draw(t, "size")
	if rapid.IntRange(0, 99).Draw(t, "several records") == 50 {
		size = recordBytes / 3
	}
	entries := commands(first, first+rapid.Uint64Range(0, 5).Draw(t, "more"), m.round, size)
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 1:
		entries[0] = core.Entry{Position: entries[0].Position, Kind: core.EntryBarrier}
	case 2:
		entries[0] = core.Entry{Position: entries[0].Position, Kind: core.EntryConfiguration, Configuration: configuration}
	}
	return entries
}

// drawSnapshot gives a newer snapshot that is in the log, conflicts with it, or is past its end.
func (m *machine) drawSnapshot(t *rapid.T) (core.Snapshot, string) {
	index := rapid.Uint64Range(m.snapshot.Index+1, max(m.last(), m.snapshot.Index)+2).Draw(t, "snapshot")
	m.round++
	round := m.round
	if i := slices.IndexFunc(m.log, func(e core.Entry) bool { return e.Index == index }); i >= 0 &&
		rapid.IntRange(0, 3).Draw(t, "conflict") < 3 {
		round = m.log[i].Ballot.Round
	}
	return snapshotAt(index, round), string(noise(index, rapid.SampledFrom([]int{0, 9}).Draw(t, "payload")))
}

// drawWrite applies a Write to the model, and gives the model before it and after each of its parts.
func (m *machine) drawWrite(t *rapid.T) (*core.Write, []model) {
	w, steps := &core.Write{}, []model{m.model}
	if rapid.Bool().Draw(t, "identity") {
		m.round++
		identity := core.Identity{ID: m.identity.ID, Cluster: 5, Ballot: position(0, m.round).Ballot}
		w.Identity, m.identity = &identity, identity
		steps = append(steps, m.model)
	}
	if rapid.IntRange(0, 7).Draw(t, "install") == 7 {
		snapshot, payload := m.drawSnapshot(t)
		receive(t, m.store, encodeSnapshot(t, snapshot, []byte(payload)))
		w.Install, m.snapshot, m.payload = &snapshot, snapshot, payload
		steps = append(steps, m.model)
		m.log = nil
		steps = append(steps, m.model)
	}
	if rapid.IntRange(0, 5).Draw(t, "entries") < 5 {
		first := m.last() + 1
		if first > m.snapshot.Index && rapid.IntRange(0, 2).Draw(t, "truncate") == 2 {
			first = rapid.Uint64Range(m.snapshot.Index+1, first).Draw(t, "first")
			m.round++
		}
		w.Entries = m.drawEntries(t, first)
		m.log = append(slices.DeleteFunc(slices.Clone(m.log), func(e core.Entry) bool { return e.Index >= first }), w.Entries...)
		steps = append(steps, m.model)
	}
	w.Compact = m.snapshot.Index - rapid.Uint64Range(0, m.snapshot.Index).Draw(t, "retain")
	m.compacted = max(m.compacted, w.Compact)
	return w, append(steps, m.model)
}

func (m *machine) write(t *rapid.T) {
	w, _ := m.drawWrite(t)
	for range rapid.IntRange(1, 2).Draw(t, "times") {
		must(t, m.store.Write(w))
	}
}

// crash stops a Write at each of its commits, and also within each: before bbolt's meta page was written, or with part
// of a record in the journal. Each such disk must open as a prefix of the Write. One of them carries on.
func (m *machine) crash(t *rapid.T) {
	w, steps := m.drawWrite(t)
	disks := []image{imageOf(t, m.dir)}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "sectors"), 0))
	m.afterSync = func() {
		after := imageOf(t, m.dir)
		torn := maps.Clone(after)
		torn[logName] = slices.Concat(disks[len(disks)-1][logName][:2*pageSize], after[logName][2*pageSize:])
		torn[journalName] = losePower(disks[len(disks)-1][journalName], after[journalName], random)
		disks = append(disks, torn, after)
	}
	must(t, m.store.Write(w))
	m.afterSync = nil
	must(t, m.store.Close())

	survivor := rapid.IntRange(0, len(disks)-1).Draw(t, "survivor")
	for i, disk := range disks {
		if i == len(disks)-1 {
			steps = steps[len(steps)-1:]
		}
		s := open(t, disk.writeTo(t, tempDir(t)))
		got := stateOf(t, s)
		must(t, s.Close())
		step := slices.IndexFunc(steps, func(step model) bool { return step.opened().matches(got) })
		if step < 0 {
			t.Fatalf("crash %d of %d left %v, %v and %v", i, len(disks), got.identity, got.snapshot.Position, positions(got.log))
		}
		if steps = steps[step:]; i == survivor {
			m.model, m.dir = steps[0].opened(), s.dir.path
		}
	}
	m.open(t)
}

func (m *machine) save(t *rapid.T) {
	m.snapshot, m.payload = m.drawSnapshot(t)
	save(t, m.store, m.snapshot, []byte(m.payload))
}

func (m *machine) restart(t *rapid.T) {
	must(t, m.store.Close())
	m.open(t)
	m.model = m.opened()
}

func (m *machine) check(t *rapid.T) {
	got := stateOf(t, m.store)
	if !m.matches(got) {
		t.Fatalf("the store holds %v, %v and %v; want %v, %v and %v",
			got.identity, got.snapshot.Position, positions(got.log), m.identity, m.snapshot.Position, positions(m.log))
	}
	from := rapid.Uint64Range(0, m.last()+2).Draw(t, "from")
	tail, err := readLog(m.store, from)
	must(t, err)
	if !sameEntries(tail, slices.DeleteFunc(got.log, func(e core.Entry) bool { return e.Index < from })) {
		t.Fatalf("the log from %d is %v", from, positions(tail))
	}
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{dir: tempDir(t), round: 1}
		m.open(t)
		m.identity = m.store.Identity()
		t.Repeat(map[string]func(*rapid.T){
			"write 1": m.write, "write 2": m.write, "write 3": m.write, "write 4": m.write,
			"crash": m.crash, "save": m.save, "restart": m.restart, "": m.check,
		})
	})
}
