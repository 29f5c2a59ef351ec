package store

import (
	"errors"
	"hash/fnv"
	"io"
	"os"
)

// bbolt syncs a commit's pages, then writes the meta page that points to them, and syncs again. Here one sync covers
// both, so a loss of power can leave the meta page without all of its pages. The commit before is whole even then,
// since no commit writes to a page that its predecessor uses, and the scan finds any page that is missing.
//
// That must not be confused with damage to a commit that was acknowledged. So once the sync has returned, a mark in
// the meta page says that the commit is complete. Only one without the mark is ever undone.

const (
	metaBytes = 64
	// completeAt is where the mark is. It shares a sector with the rest, and bbolt zeroes it.
	completeAt  = pageHeader + metaBytes
	boltMagic   = 0xED0CDAED
	boltVersion = 2
)

// meta is one of the two pages that bbolt commits to in turn.
type meta struct {
	root, freelist, pages, transaction uint64
	complete                           bool
}

func metaOffset(transaction uint64) int64 { return int64(transaction%2) * pageSize }

func metaSum(b []byte) uint64 {
	sum := fnv.New64a()
	sum.Write(b[:56])
	return sum.Sum64()
}

// readMetas fails if either is damaged, since that may have been the newer; it then still gives the other.
// A crash cannot tear one: it lies within a sector.
func readMetas(file io.ReaderAt) (newer, older meta, damage error) {
	var b [metaBytes + 8]byte
	for page := range int64(2) {
		_, err := file.ReadAt(b[:], page*pageSize+pageHeader)
		if err != nil && !errors.Is(err, io.EOF) {
			return meta{}, meta{}, err
		}
		if err != nil || native.Uint64(b[56:]) != metaSum(b[:]) ||
			native.Uint32(b[0:]) != boltMagic || native.Uint32(b[4:]) != boltVersion || native.Uint32(b[8:]) != pageSize {
			damage = corrupt("meta page %d of the log is damaged", page)
			continue
		}
		older = meta{
			root: native.Uint64(b[16:]), freelist: native.Uint64(b[32:]),
			pages: native.Uint64(b[40:]), transaction: native.Uint64(b[48:]),
			// Any bit counts, so that no flipped one takes the mark away.
			complete: native.Uint64(b[metaBytes:]) != 0,
		}
		if older.transaction >= newer.transaction {
			newer, older = older, newer
		}
	}
	return newer, older, damage
}

// markComplete needs no sync of its own. The next commit says as much, and the kernel writes it out before long.
func markComplete(file io.WriterAt, transaction uint64) error {
	_, err := file.WriteAt([]byte("complete"), metaOffset(transaction)+completeAt)
	return err
}

// undoCommit makes the newer commit an empty one. Opening bbolt syncs that.
func undoCommit(path string) (err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	newer, older, err := readMetas(file)
	if err != nil {
		return err
	}
	b := make([]byte, metaBytes)
	if _, err := file.ReadAt(b, metaOffset(older.transaction)+pageHeader); err != nil {
		return err
	}
	native.PutUint64(b[48:], newer.transaction)
	native.PutUint64(b[56:], metaSum(b))
	_, err = file.WriteAt(b, metaOffset(newer.transaction)+pageHeader)
	return err
}
