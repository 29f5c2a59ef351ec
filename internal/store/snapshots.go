package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"quorate.dev/quorate/internal/core"
)

const (
	// syncBytes bounds what a snapshot leaves unsynced, since the log's syncs can queue behind it.
	syncBytes = 4 << 20
	// maxReceived bounds the snapshots that are arriving, or waiting for their Install.
	maxReceived = 8
)

// storedSnapshot is a whole, synced snapshot file.
type storedSnapshot struct {
	core.Snapshot
	bytes int64
}

// SnapshotBytes gives the size of the newest snapshot's file, or 0.
func (s *Store) SnapshotBytes() int64 { return s.current.Load().bytes }

// SaveSnapshot stores what write produces, and gives the size of the file. If a newer snapshot is there by then,
// that one stays, and the call still succeeds.
func (s *Store) SaveSnapshot(meta core.Snapshot, write func(io.Writer) error) (bytes int64, err error) {
	path, bytes, err := s.writePartial(func(file io.Writer) error { return EncodeSnapshot(file, meta, write) })
	if err != nil {
		return 0, err
	}
	s.snapshotMu.Lock()
	defer s.snapshotMu.Unlock()
	if err := errors.Join(s.publish(path, storedSnapshot{meta, bytes}), removeIfPresent(path)); err != nil {
		return 0, err
	}
	return bytes, nil
}

// writePartial leaves a synced file under a temporary name, or nothing.
func (s *Store) writePartial(write func(io.Writer) error) (path string, bytes int64, err error) {
	if s.closed.Load() {
		return "", 0, ErrClosed
	}
	file, err := s.dir.createPartial()
	if err != nil {
		return "", 0, markFull(err)
	}
	out := &syncingWriter{file: file}
	if err = write(out); err == nil {
		err = markFull(file.Sync())
	}
	if err = errors.Join(err, markFull(file.Close())); err != nil {
		return "", 0, errors.Join(err, removeIfPresent(file.Name()))
	}
	return file.Name(), out.written, nil
}

type syncingWriter struct {
	file            *os.File
	written, synced int64
}

func (w *syncingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if w.written += int64(n); err == nil && w.written-w.synced >= syncBytes {
		w.synced, err = w.written, w.file.Sync()
	}
	return n, markFull(err)
}

// publish makes a file the current snapshot, unless it is no newer. The caller holds snapshotMu.
func (s *Store) publish(path string, snapshot storedSnapshot) error {
	if s.closed.Load() {
		return ErrClosed
	}
	if snapshot.Index <= s.current.Load().Index {
		return nil
	}
	if err := s.dir.publish(path, snapshotName); err != nil {
		return err
	}
	s.current.Store(&snapshot)
	return nil
}

type snapshotFile struct {
	*snapshotReader
	io.Closer
}

func openSnapshotFile(path string, v view) (*snapshotFile, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, corrupt("the snapshot is missing")
	} else if err != nil {
		return nil, err
	}
	reader, err := newSnapshotReader(file, v, ErrCorrupt)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &snapshotFile{reader, file}, nil
}

func verifySnapshotFile(path string) (*storedSnapshot, error) {
	file, err := openSnapshotFile(path, wholeFile)
	if err != nil {
		return nil, err
	}
	bytes, err := io.Copy(io.Discard, file)
	return &storedSnapshot{file.snapshot, bytes}, errors.Join(err, file.Close())
}

// openSnapshot takes no lock: the name always leads to a whole file, and an open file outlives its name.
func (s *Store) openSnapshot(v view) (*snapshotFile, error) {
	switch {
	case s.closed.Load():
		return nil, ErrClosed
	case s.current.Load().Index == 0:
		return nil, ErrNoSnapshot
	}
	return openSnapshotFile(s.dir.join(snapshotName), v)
}

// ReadSnapshot gives what the state machines wrote into the snapshot at the index. A read fails with ErrCorrupt
// before it would hand out a damaged byte.
func (s *Store) ReadSnapshot(index uint64) (io.ReadCloser, error) {
	file, err := s.openSnapshot(payloadOnly)
	if err != nil {
		return nil, err
	}
	if stored := file.snapshot.Index; stored != index {
		return nil, errors.Join(fmt.Errorf("%w: it is at index %d, not %d", ErrNoSnapshot, stored, index), file.Close())
	}
	return file, nil
}

// SendSnapshot gives the newest snapshot's file, for ReceiveSnapshot. It is verified as ReadSnapshot's is.
func (s *Store) SendSnapshot() (core.Snapshot, io.ReadCloser, error) {
	file, err := s.openSnapshot(wholeFile)
	if err != nil {
		return core.Snapshot{}, nil, err
	}
	return file.snapshot, file, nil
}
