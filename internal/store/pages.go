package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"math"
)

// This file reads bbolt's pages without bbolt. bbolt trusts them: given damage, it falls back to an older commit
// in silence, recurses until the stack ends, or panics in a goroutine of its own. So it is given only a file
// that has passed these checks.

const (
	pageSize     = 4096
	pageHeader   = 16 // id 8, flags 2, count 2, overflow 4
	elementBytes = 16 // leaf: flags 4, offset 4, key size 4, value size 4; branch: offset 4, key size 4, page 8
	bucketHeader = 16 // root page 8, sequence 8
	metaBytes    = 64
	branchFlag   = 1
	leafFlag     = 2
	bucketFlag   = 1
	boltMagic    = 0xED0CDAED
	boltVersion  = 2
	noFreelist   = math.MaxUint64
	maxTreeDepth = 64
	logsBucket   = "logs"
)

var native = binary.NativeEndian

// meta is one of the two pages that bbolt commits to in turn.
type meta struct {
	root, freelist, pages, transaction uint64
}

// readMetas fails if either is damaged, since that may have been the newer; it then still gives the other.
// A crash cannot tear one: it lies within a sector.
func readMetas(file io.ReaderAt) (newer, older meta, damage error) {
	var b [metaBytes]byte
	for page := range int64(2) {
		_, err := file.ReadAt(b[:], page*pageSize+pageHeader)
		if err != nil && !errors.Is(err, io.EOF) {
			return meta{}, meta{}, err
		}
		sum := fnv.New64a()
		sum.Write(b[:56])
		if err != nil || native.Uint64(b[56:]) != sum.Sum64() ||
			native.Uint32(b[0:]) != boltMagic || native.Uint32(b[4:]) != boltVersion || native.Uint32(b[8:]) != pageSize {
			damage = corrupt("meta page %d of the log is damaged", page)
			continue
		}
		older = meta{
			root: native.Uint64(b[16:]), freelist: native.Uint64(b[32:]),
			pages: native.Uint64(b[40:]), transaction: native.Uint64(b[48:]),
		}
		if older.transaction >= newer.transaction {
			newer, older = older, newer
		}
	}
	return newer, older, damage
}

// element is a key with its value in a leaf, or with its child in a branch.
type element struct {
	key, value []byte
	flags      uint32
	child      uint64
}

type visitor func(element) error

type tree struct {
	file io.ReaderAt
	used []bool
}

// walkLog checks every page in use, and visits the keys of raft-boltdb's log from the highest down.
func walkLog(file io.ReaderAt, size int64, m meta, visit visitor) error {
	if m.pages > uint64(size)/pageSize {
		return corrupt("the log has %d bytes, and should have %d pages", size, m.pages)
	}
	if m.freelist != noFreelist {
		return corrupt("the log was written with other settings")
	}
	t := tree{file: file, used: make([]bool, m.pages)}
	return t.walk(m.root, nil, nil, 0, func(bucket element) error {
		if bucket.flags != bucketFlag || len(bucket.value) < bucketHeader {
			return corrupt("a bucket of the log is damaged")
		}
		visitValue := func(e element) error {
			switch {
			case e.flags != 0:
				return corrupt("a value in the log has flags %#x", e.flags)
			case string(bucket.key) != logsBucket:
				return nil
			}
			return visit(e)
		}
		if root := native.Uint64(bucket.value); root != 0 {
			return t.walk(root, nil, nil, 0, visitValue)
		}
		inline := bucket.value[bucketHeader:]
		if len(inline) < pageHeader || native.Uint16(inline[8:]) != leafFlag {
			return corrupt("an inline bucket of the log is damaged")
		}
		return t.walkPage(inline, nil, nil, 0, visitValue)
	})
}

// walk visits a subtree, whose keys must be at least low and, unless high is nil, less than high.
func (t *tree) walk(id uint64, low, high []byte, depth int, visit visitor) error {
	if id < 2 || id >= uint64(len(t.used)) || depth > maxTreeDepth {
		return corrupt("the log points to page %d, which cannot be in use", id)
	}
	page := make([]byte, pageSize)
	if _, err := t.file.ReadAt(page, int64(id)*pageSize); err != nil {
		return err
	}
	overflow := uint64(native.Uint32(page[12:]))
	if native.Uint64(page) != id || id+overflow >= uint64(len(t.used)) {
		return corrupt("the header of page %d of the log is damaged", id)
	}
	for i := id; i <= id+overflow; i++ {
		if t.used[i] {
			return corrupt("page %d of the log is used twice", i)
		}
		t.used[i] = true
	}
	if overflow > 0 {
		page = append(page, make([]byte, overflow*pageSize)...)
		if _, err := t.file.ReadAt(page[pageSize:], int64(id+1)*pageSize); err != nil {
			return err
		}
	}
	return t.walkPage(page, low, high, depth, visit)
}

func (t *tree) walkPage(page, low, high []byte, depth int, visit visitor) error {
	elements, leaf, ok := parsePage(page)
	if !ok || len(elements) == 0 && (depth > 0 || !leaf) {
		return corrupt("page %d of the log is damaged", native.Uint64(page))
	}
	for i := len(elements) - 1; i >= 0; i-- {
		e := elements[i]
		var err error
		switch {
		// bbolt finds a page in its parent by its first key, so those must be equal.
		case high != nil && bytes.Compare(e.key, high) >= 0, i == 0 && low != nil && !bytes.Equal(e.key, low):
			err = corrupt("the keys in page %d of the log are out of order", native.Uint64(page))
		case leaf:
			err = visit(e)
		default:
			err = t.walk(e.child, e.key, high, depth+1, visit)
		}
		if err != nil {
			return err
		}
		high = e.key
	}
	return nil
}

// parsePage insists that keys and values follow the elements with no gap, which a wrong count or size breaks.
func parsePage(page []byte) (elements []element, leaf, ok bool) {
	flags, count := native.Uint16(page[8:]), uint64(native.Uint16(page[10:]))
	leaf = flags == leafFlag
	next := pageHeader + count*elementBytes
	if !leaf && flags != branchFlag || next > uint64(len(page)) {
		return nil, false, false
	}
	elements = make([]element, count)
	for i := range elements {
		at := pageHeader + uint64(i)*elementBytes
		field := func(n uint64) uint64 { return uint64(native.Uint32(page[at+4*n:])) }
		var offset, keySize, valueSize uint64
		if leaf {
			elements[i].flags, offset, keySize, valueSize = uint32(field(0)), field(1), field(2), field(3)
		} else {
			offset, keySize, elements[i].child = field(0), field(1), native.Uint64(page[at+8:])
		}
		end := next + keySize + valueSize
		if at+offset != next || keySize == 0 || end > uint64(len(page)) {
			return nil, false, false
		}
		elements[i].key, elements[i].value = page[next:next+keySize], page[next+keySize:end]
		next = end
	}
	return elements, leaf, true
}
