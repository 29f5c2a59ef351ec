package kv

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"quorate.dev/quorate/raftnode"
)

// etcd files a version under its revision (8 bytes, big-endian), '_', its place in that revision, and for a
// deletion one more byte.
const etcdVersionKeyBytes = 17

var errCutShort = errors.New("it is cut short")

func isBolt(file *os.File) bool {
	const offset, magic = 16, 0xED0CDAED
	var found [4]byte
	_, err := file.ReadAt(found[:], offset)
	return err == nil && binary.LittleEndian.Uint32(found[:]) == magic
}

// convertEtcd gives etcd's present keys and leases as a backup. A restore compacts all history, so none is kept.
func convertEtcd(file *os.File, size int64) (io.ReadCloser, error) {
	if size%sectorBytes == sha256.Size {
		if err := checkSum(file, size); err != nil {
			return nil, err
		}
	}
	s := newState()
	if err := s.loadEtcd(file.Name(), size); errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errors.New("a running etcd holds it: stop that, or use `etcdctl snapshot save`")
	} else if err != nil {
		return nil, fmt.Errorf("%w, nor a whole snapshot of etcd: %w", raftnode.ErrBadBackup, err)
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	// One more, as a store keeps the events of its compacted revision.
	s.revision++
	s.compact(s.revision)
	reader, writer := io.Pipe()
	go func() {
		snapshots := map[string]raftnode.Snapshot{Name: raftnode.SnapshotFunc(s.save)}
		writer.CloseWithError(raftnode.WriteBackup(writer, uint64(s.revision), snapshots))
	}()
	return reader, nil
}

func (s *state) loadEtcd(path string, size int64) (err error) {
	if rest := size % sectorBytes; rest != 0 && rest != sha256.Size {
		return errCutShort
	}
	// bbolt maps the file, and trusts it.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("it is damaged: %v", fault)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > size {
			return errCutShort
		}
		keys, meta, leases := tx.Bucket([]byte("key")), tx.Bucket([]byte("meta")), tx.Bucket([]byte("lease"))
		if keys == nil || meta == nil || leases == nil {
			return errors.New("it is another program's database")
		}
		// Compaction may have removed the last change, if that was a deletion.
		if compacted := meta.Get([]byte("scheduledCompactRev")); len(compacted) >= 8 {
			s.revision = max(s.revision, int64(binary.BigEndian.Uint64(compacted)))
		}
		return errors.Join(keys.ForEach(s.loadEtcdVersion), leases.ForEach(s.loadEtcdLease))
	})
}

// loadEtcdVersion is given every version, oldest first.
func (s *state) loadEtcdVersion(place, data []byte) error {
	var kv mvccpb.KeyValue
	if err := proto.Unmarshal(data, &kv); err != nil || len(place) < etcdVersionKeyBytes || len(kv.Key) == 0 {
		return fmt.Errorf("the record at %x is damaged", place)
	}
	revision := int64(binary.BigEndian.Uint64(place))
	s.revision = max(s.revision, revision)
	switch {
	case len(place) > etcdVersionKeyBytes:
		s.live.Delete(entry{latest: kv.Key})
	case kv.ModRevision != revision || kv.Version < 1:
		return fmt.Errorf("the record at %x is damaged", place)
	case max(len(kv.Key), len(kv.Value)) > raftnode.MaxCommand:
		return fmt.Errorf("the key %.100q or its value is over %d bytes", kv.Key, raftnode.MaxCommand)
	default:
		s.live.Set(entry{latest: newRecord(kv.Key, kv.Value, stamp{kv.CreateRevision, revision, kv.Version, kv.Lease})})
	}
	return nil
}

func (s *state) loadEtcdLease(place, data []byte) error {
	// A stored lease begins with the same two fields: its id, and the time that it was granted.
	var stored pb.LeaseCheckpoint
	if err := proto.Unmarshal(data, &stored); err != nil || !validLease(stored.ID, max(stored.Remaining_TTL, leastTTL)) {
		return fmt.Errorf("the lease %x is damaged", place)
	}
	s.startLease(stored.ID, max(stored.Remaining_TTL, leastTTL), 0)
	return nil
}
