package kv

import (
	"bytes"
	"iter"
	"sort"
)

// span is a set of keys as etcd writes it. With no end it is one key; with the end "\x00" it is every key from
// that one on; otherwise it stops before the end.
type span struct{ key, end []byte }

var everyKey = span{end: []byte{0}}

func (p span) single() bool { return len(p.end) == 0 }
func (p span) open() bool   { return len(p.end) == 1 && p.end[0] == 0 }

// reaches reports whether the span holds a key that is known not to lie before it.
func (p span) reaches(key []byte) bool {
	if p.single() {
		return bytes.Equal(key, p.key)
	}
	return p.open() || bytes.Compare(key, p.end) < 0
}

func (p span) holds(key []byte) bool { return bytes.Compare(key, p.key) >= 0 && p.reaches(key) }

// get gives a key as it was at a revision, or nil.
func (s *state) get(key []byte, revision int64) record {
	e, live := s.live.Get(entry{latest: key})
	if !live && revision < s.revision {
		e, _ = s.deleted.Get(entry{latest: key})
	}
	return e.at(revision)
}

// records walks a span in the order of its keys, as it was at a revision.
func (s *state) records(p span, revision int64) iter.Seq[record] {
	return func(yield func(record) bool) {
		if !p.single() {
			s.walk(p, revision, yield)
		} else if r := s.get(p.key, revision); r != nil {
			yield(r)
		}
	}
}

// walk merges the live keys with those that have been deleted since the revision.
func (s *state) walk(p span, revision int64, yield func(record) bool) {
	live, deleted := s.live.Iter(), s.deleted.Iter()
	defer live.Release()
	defer deleted.Release()
	moreLive := live.Seek(entry{latest: p.key})
	moreDeleted := revision < s.revision && deleted.Seek(entry{latest: p.key})
	for moreLive || moreDeleted {
		var e entry
		if moreDeleted && (!moreLive || s.live.Less(deleted.Item(), live.Item())) {
			e = deleted.Item()
			moreDeleted = deleted.Next()
		} else {
			e = live.Item()
			moreLive = live.Next()
		}
		if !p.reaches(e.latest) {
			return
		}
		if r := e.at(revision); r != nil && !yield(r) {
			return
		}
	}
}

// count gives the number of keys in a span at a revision. Every page of a paged read asks for it, so it avoids
// walking the span: it counts the present keys by their positions, and undoes what has happened since.
func (s *state) count(p span, revision int64) int64 {
	present := 0
	switch {
	case p.open():
		present = s.live.Len() - s.position(p.key)
	case !p.single():
		present = max(0, s.position(p.end)-s.position(p.key))
	}
	since := s.history.after(revision)
	if p.single() || s.history.end-since > present {
		var count int64
		for range s.records(p, revision) {
			count++
		}
		return count
	}
	for position := since; position < s.history.end; position++ {
		switch r := s.history.at(position).record; {
		case r.version() > 1 || !p.holds(r):
		case r.deletion():
			present++
		default:
			present--
		}
	}
	return int64(present)
}

// position counts the live keys before a key.
func (s *state) position(key []byte) int {
	return sort.Search(s.live.Len(), func(i int) bool {
		e, _ := s.live.GetAt(i)
		return bytes.Compare(e.latest, key) >= 0
	})
}
