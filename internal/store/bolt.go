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
	db   *raftboltdb.BoltStore
	file *os.File // bbolt's own
	// touched counts bytes towards releaseBytes.
	touched atomic.Int64

	// A panic can leave bbolt's locks held, so it is never called again after one.
	panicked atomic.Pointer[error]
}

func openBolt(path string) (*boltFile, error) {
	b := &boltFile{}
	options := &bbolt.Options{
		Timeout:        time.Millisecond,
		PageSize:       pageSize,
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
		NoStatistics:   true,
		OpenFile: func(name string, flag int, mode os.FileMode) (file *os.File, err error) {
			b.file, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
			return b.file, err
		},
	}
	err := b.guard(func() (err error) {
		b.db, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options, MsgpackUseNewTimeFormat: true})
		return err
	})
	switch {
	case err == nil:
		adviseMapping(b.file)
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
	if err := b.guard(func() error { return change(before + 1) }); err != nil {
		// If the meta page was written and its sync failed, nobody knows which commit the disk holds.
		if after, metaErr := b.transaction(); metaErr != nil || after != before {
			return errors.Join(err, metaErr)
		}
		return markFull(err)
	}
	if b.touched.Load() >= releaseBytes {
		b.touched.Store(0)
		adviseMapping(b.file)
	}
	return nil
}

func (b *boltFile) close() error {
	if b.panicked.Load() != nil {
		return unlockAndClose(b.file)
	}
	return b.db.Close()
}
