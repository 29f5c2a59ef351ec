package store

import (
	"errors"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// releaseBytes is how much may pass through the mapping before its pages are handed back.
const releaseBytes = 4 << 20

// boltFile is raft-boltdb with its failures sorted into ErrFull, ErrCorrupt and fatal ones.
// One goroutine at a time may change or close it, while any number read.
type boltFile struct {
	db     *raftboltdb.BoltStore
	file   *os.File // bbolt's own
	onSync func(time.Duration)
	// touched counts bytes towards releaseBytes.
	touched atomic.Int64

	// A panic can leave bbolt's locks held, so it is never called again after one.
	panicked atomic.Pointer[error]
}

func openBolt(path string, onSync func(time.Duration)) (*boltFile, error) {
	b := &boltFile{onSync: onSync}
	options := &bbolt.Options{
		Timeout:        time.Millisecond,
		PageSize:       pageSize,
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
		NoStatistics:   true,
		OpenFile: func(name string, flag int, mode os.FileMode) (file *os.File, err error) {
			if b.file, err = os.OpenFile(name, flag&^os.O_CREATE, mode); err != nil {
				return nil, err
			}
			// Opening commits, and no commit may begin before the last is durable.
			if err := b.file.Sync(); err != nil {
				return nil, errors.Join(err, b.file.Close())
			}
			return b.file, nil
		},
	}
	// meta.go says why one sync for each commit, made here, is enough.
	err := b.guard(func() (err error) {
		b.db, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options, NoSync: true, MsgpackUseNewTimeFormat: true})
		return err
	})
	switch {
	case err == nil:
		opening, err := b.transaction()
		if err == nil {
			err = b.sync(opening)
		}
		if err != nil {
			return nil, errors.Join(err, b.close())
		}
		return b, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrLocked
	case b.panicked.Load() != nil:
		return nil, errors.Join(err, b.close())
	}
	return nil, err
}

// guard turns a panic, or a fault in the mapping, into ErrCorrupt.
func (b *boltFile) guard(call func() error) (err error) {
	if earlier := b.panicked.Load(); earlier != nil {
		return *earlier
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			failure := corrupt("bbolt failed on the log: %v", cause)
			b.panicked.Store(&failure)
			err = failure
		}
	}()
	return call()
}

// transaction gives the number of the last commit.
func (b *boltFile) transaction() (uint64, error) {
	newer, _, err := readMetas(b.file)
	return newer.transaction, err
}

func (b *boltFile) get(key uint64) ([]byte, error) {
	var stored raft.Log
	err := b.guard(func() error { return b.db.GetLog(key, &stored) })
	switch {
	case errors.Is(err, bolterrors.ErrDatabaseNotOpen):
		return nil, ErrClosed
	case err != nil && !errors.Is(err, ErrCorrupt):
		// It reads memory, so the fault is in the bytes.
		return nil, corrupt("log record %d: %v", key, err)
	}
	b.touched.Add(int64(len(stored.Data)))
	return stored.Data, err
}

// put stores records and their head in one transaction.
func (b *boltFile) put(records []*raft.Log, h *head) error {
	b.touched.Add(4 * pageSize) // The way down the tree.
	for _, r := range records {
		b.touched.Add(int64(len(r.Data)))
	}
	return b.commit(func(transaction uint64) error {
		h.Transaction = transaction
		return b.db.StoreLogs(append(records, &raft.Log{Index: headKey, Data: h.encode()}))
	})
}

func (b *boltFile) deleteBelow(key uint64) error {
	b.touched.Add(releaseBytes)
	return b.commit(func(uint64) error { return b.db.DeleteRange(0, key-1) })
}

func (b *boltFile) commit(change func(transaction uint64) error) error {
	before, err := b.transaction()
	if err != nil {
		return err
	}
	start := time.Now()
	if err := b.guard(func() error { return change(before + 1) }); err != nil {
		// If the meta page was written, nobody knows which commit the disk holds.
		if after, metaErr := b.transaction(); metaErr != nil || after != before {
			return errors.Join(err, metaErr)
		}
		return markFull(err)
	}
	if err := b.sync(before + 1); err != nil {
		return err
	}
	if b.onSync != nil {
		b.onSync(time.Since(start))
	}
	if b.touched.Load() >= releaseBytes {
		b.touched.Store(0)
		releaseMapping(b.file)
	}
	return nil
}

// sync never gives ErrFull: what a failed sync has left on the disk is unknown.
func (b *boltFile) sync(transaction uint64) error {
	if err := b.db.Sync(); err != nil {
		return err
	}
	// A file system that copies on write may have no room for the mark. The commit stands without it.
	if err := markComplete(b.file, transaction); !errors.Is(markFull(err), ErrFull) {
		return err
	}
	return nil
}

func (b *boltFile) close() error {
	if b.panicked.Load() != nil {
		return unlockAndClose(b.file)
	}
	return b.db.Close()
}
