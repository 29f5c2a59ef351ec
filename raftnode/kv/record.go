package kv

import (
	"encoding/binary"
	"slices"
	"sort"
)

// record is one version of one key, and never changes once made. It is a single allocation that the garbage
// collector need not scan: the slice is the key, and its capacity goes on over the stamp and the value. So a bare
// key can stand for a record in a search. Snapshots store these bytes as they are.
type record []byte

// stamp is what a record says besides its key and value. Version 0 marks a deletion.
type stamp struct{ created, modified, version, lease int64 }

const (
	stampSize = 32
	// recordOverhead is what the quota charges for a record beyond its key and value: its stamp, and its places
	// in the tree and the history. It decides which writes succeed, so it is part of the command format.
	recordOverhead = 128
)

func newRecord(key, value []byte, s stamp) record {
	data := append(make([]byte, 0, len(key)+stampSize+len(value)), key...)
	data = appendNumbers(data, s.created, s.modified, s.version, s.lease)
	return append(data, value...)[:len(key)]
}

func (r record) field(n int) int64 { return int64(binary.LittleEndian.Uint64(r[len(r)+8*n : cap(r)])) }

func (r record) key() []byte     { return r[:len(r):len(r)] }
func (r record) created() int64  { return r.field(0) }
func (r record) modified() int64 { return r.field(1) }
func (r record) version() int64  { return r.field(2) }
func (r record) lease() int64    { return r.field(3) }
func (r record) value() []byte   { return r[len(r)+stampSize : cap(r)] }
func (r record) deletion() bool  { return r.version() == 0 }
func (r record) cost() int64     { return cost(r, r.value()) }

func cost(key, value []byte) int64 { return int64(len(key) + len(value) + recordOverhead) }

// entry is every kept version of one key.
type entry struct {
	latest record
	// older is oldest first, and nil for most keys. Views share its array, so it is only appended to or replaced.
	older *[]record
}

func (e entry) earlier() []record {
	if e.older == nil {
		return nil
	}
	return *e.older
}

// then adds a version.
func (e entry) then(r record) entry {
	if e.latest == nil {
		return entry{latest: r}
	}
	older := append(e.earlier(), e.latest)
	return entry{r, &older}
}

// earlierUpTo counts the earlier versions that were written by a revision.
func (e entry) earlierUpTo(revision int64) int {
	earlier := e.earlier()
	return sort.Search(len(earlier), func(i int) bool { return earlier[i].modified() > revision })
}

// at gives the key as it was at a revision, or nil if it did not exist.
func (e entry) at(revision int64) record {
	r := e.latest
	if r != nil && r.modified() > revision {
		n := e.earlierUpTo(revision)
		if n == 0 {
			return nil
		}
		r = e.earlier()[n-1]
	}
	if r == nil || r.deletion() {
		return nil
	}
	return r
}

// since drops the earlier versions that no read at the revision or after it can see.
func (e entry) since(revision int64) entry {
	if e.latest.modified() <= revision {
		return entry{latest: e.latest}
	}
	n := e.earlierUpTo(revision)
	if n > 0 && !e.earlier()[n-1].deletion() {
		n--
	}
	if n == 0 {
		return e
	}
	older := slices.Clone(e.earlier()[n:])
	return entry{e.latest, &older}
}
