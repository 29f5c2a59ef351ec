package store

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"quorate.dev/quorate/internal/core"
)

// Received is a verified snapshot that waits on the disk for a Write to install it.
type Received struct {
	Snapshot core.Snapshot

	store *Store
	path  string
	bytes int64
}

// ReceiveSnapshot reads a snapshot file to the end of r, verifies it and stages it. Damage is ErrBadStream.
func (s *Store) ReceiveSnapshot(r io.Reader) (*Received, error) {
	return s.stage(func() (*Received, error) { return s.receive(r) })
}

// StageSnapshot stages what write produces, as if it had been received.
func (s *Store) StageSnapshot(meta core.Snapshot, write func(io.Writer) error) (*Received, error) {
	return s.stage(func() (*Received, error) {
		path, bytes, err := s.writePartial(func(file io.Writer) error { return EncodeSnapshot(file, meta, write) })
		return &Received{Snapshot: meta, store: s, path: path, bytes: bytes}, err
	})
}

func (s *Store) stage(store func() (*Received, error)) (*Received, error) {
	s.snapshotMu.Lock()
	waiting := s.arriving + len(s.staged)
	if waiting >= maxReceived {
		s.snapshotMu.Unlock()
		return nil, fmt.Errorf("%d received snapshots are waiting already", waiting)
	}
	s.arriving++
	s.snapshotMu.Unlock()

	received, err := store()

	s.snapshotMu.Lock()
	defer s.snapshotMu.Unlock()
	s.arriving--
	if err != nil {
		return nil, err
	}
	if s.closed.Load() {
		return nil, errors.Join(ErrClosed, removeIfPresent(received.path))
	}
	s.staged = append(s.staged, received)
	return received, nil
}

func (s *Store) receive(r io.Reader) (*Received, error) {
	reader, err := newSnapshotReader(r, wholeFile, ErrBadStream)
	if errors.Is(err, ErrNewerFormat) {
		return nil, fmt.Errorf("%w: %s", ErrBadStream, err.Error()) // It is not our directory that is newer.
	} else if err != nil {
		return nil, err
	}
	path, bytes, err := s.writePartial(func(file io.Writer) error {
		_, err := io.CopyBuffer(file, reader, make([]byte, lengthBytes+chunkBytes+sumBytes))
		return err
	})
	return &Received{Snapshot: reader.snapshot, store: s, path: path, bytes: bytes}, err
}

// Discard removes the file. It does nothing once the snapshot is installed or discarded. A file that it fails to
// remove goes at the next Open.
func (r *Received) Discard() {
	r.store.snapshotMu.Lock()
	defer r.store.snapshotMu.Unlock()
	_ = r.store.discard(func(other *Received) bool { return other == r })
}

// discard removes staged snapshots. The caller holds snapshotMu.
func (s *Store) discard(which func(*Received) bool) (err error) {
	s.staged = slices.DeleteFunc(s.staged, func(r *Received) bool {
		if !which(r) {
			return false
		}
		err = errors.Join(err, removeIfPresent(r.path))
		return true
	})
	return err
}

// install publishes a staged snapshot, and removes those that it makes useless. Repeating it is harmless.
func (s *Store) install(at core.Position) error {
	s.snapshotMu.Lock()
	defer s.snapshotMu.Unlock()
	if s.current.Load().Index < at.Index {
		i := slices.IndexFunc(s.staged, func(r *Received) bool { return r.Snapshot.Position == at })
		if i < 0 {
			return fmt.Errorf("%w: none was received at index %d, ballot %s", ErrNoSnapshot, at.Index, at.Ballot)
		}
		if err := s.publish(s.staged[i].path, storedSnapshot{s.staged[i].Snapshot, s.staged[i].bytes}); err != nil {
			return err
		}
	}
	return s.discard(func(r *Received) bool { return r.Snapshot.Index <= at.Index })
}
