package kv

import (
	"bytes"

	"github.com/tidwall/btree"
)

// neverCompacted is below revision 0 because etcd lets a first compaction name that revision.
const neverCompacted = -1

type tree = btree.BTreeG[entry]

// state is the content of a Store. It has no lock of its own.
type state struct {
	readOnly bool
	settings Settings
	// revision is that of the last change. Reads reach back to compacted.
	revision, compacted int64

	// A key is in at most one tree. Keeping the deleted ones apart lets a range be counted from positions.
	live, deleted *tree
	// hint is the path of the last search in live, which makes the change that follows it cheap.
	hint btree.PathHint
	// history has every event from revision compacted on, and earlier ones until they are swept.
	history history
	leases  leases
	urls    clientURLs

	// What the quota counts: the cost of the leases and the live keys' latest versions; that of all records ever
	// replaced and of all deletions; and how much of the latter has been compacted.
	// Members agree on liveBytes and garbage-freed.
	liveBytes, garbage, freed int64

	// Compaction takes effect at once, and the memory follows bit by bit: the events from swept up to sweepEnd
	// still hold some. Members differ in this, so no answer may depend on it.
	swept, sweepEnd int
}

func newState() *state {
	less := func(a, b entry) bool { return bytes.Compare(a.latest, b.latest) < 0 }
	return &state{
		settings:  Settings{}.withDefaults(),
		revision:  1,
		leases:    newLeases(),
		urls:      clientURLs{},
		compacted: neverCompacted,
		live:      btree.NewBTreeGOptions(less, btree.Options{NoLocks: true}),
		deleted:   btree.NewBTreeGOptions(less, btree.Options{NoLocks: true}),
	}
}

// view makes a read-only copy in constant time. Unless s is one already, that counts as a write to it.
func (s *state) view() *state {
	if s.readOnly {
		return s
	}
	view := *s
	view.readOnly = true
	view.live, view.deleted, view.leases = s.live.Copy(), s.deleted.Copy(), s.leases.copy()
	return &view
}

func (s *state) historyBytes() int64 { return s.garbage - s.freed }
func (s *state) usedBytes() int64    { return s.liveBytes + s.historyBytes() }

// slot is a key that was looked up in order to change it. It is good for one change.
type slot struct {
	entry
	// current is nil unless the key exists.
	current record
}

// find looks up a key for a change. It counts as a write to s.
func (s *state) find(key []byte) slot {
	if e, ok := s.live.GetHint(entry{latest: key}, &s.hint); ok {
		return slot{e, e.latest}
	}
	e, _ := s.deleted.Get(entry{latest: key})
	return slot{entry: e}
}

// add makes a record the latest version of its key.
func (s *state) add(at slot, r record) {
	if at.current != nil {
		s.liveBytes -= at.current.cost()
		s.garbage += at.current.cost()
	}
	if r.deletion() {
		s.live.DeleteHint(entry{latest: r}, &s.hint)
		s.deleted.Set(at.then(r))
		s.garbage += r.cost()
	} else {
		if at.current == nil && at.latest != nil {
			s.deleted.Delete(at.entry)
		}
		s.live.SetHint(at.then(r), &s.hint)
		s.liveBytes += r.cost()
	}
	s.leases.reattach(at.current, r)
	s.history.add(event{r, s.garbage})
	s.revision = r.modified()
}

// compact gives up the revisions before one.
func (s *state) compact(revision int64) {
	s.compacted = revision
	s.sweepEnd = s.history.after(revision)
	if s.sweepEnd > s.history.first {
		s.freed = s.history.at(s.sweepEnd - 1).garbage
	}
}

// sweep releases the memory behind some compacted events, and reports whether more are left.
func (s *state) sweep(events int) (more bool) {
	if s.swept == s.sweepEnd {
		return false
	}
	for end := min(s.swept+events, s.sweepEnd); s.swept < end; s.swept++ {
		// A creation replaces nothing.
		if r := s.history.at(s.swept).record; r.version() != 1 {
			s.trim(r.key())
		}
	}
	more = s.swept < s.sweepEnd
	if !more || s.swept-s.history.first >= chunkEvents {
		// The events of the compacted revision itself stay, as a watch may start there.
		s.history.dropBefore(min(s.swept, s.history.after(s.compacted-1)))
	}
	return more
}

func (s *state) trim(key []byte) {
	at := s.find(key)
	if at.latest == nil {
		return
	}
	switch trimmed := at.since(s.compacted); {
	case at.current == nil && at.latest.modified() <= s.compacted:
		s.deleted.Delete(at.entry)
	case trimmed.older == at.older:
	case at.current == nil:
		s.deleted.Set(trimmed)
	default:
		s.live.SetHint(trimmed, &s.hint)
	}
}
