// Package store is one member's data directory: its identity and log on raft-boltdb, with a journal in front, and its newest snapshot.
// docs/formats.md gives the layout.
//
// What a call has stored survives any crash. What is read is exactly what was stored, or the error is ErrCorrupt.
// All methods may be called from any goroutine.
package store

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"sync"
	"sync/atomic"

	"quorate.dev/quorate/internal/core"
)

// Store is an open data directory.
type Store struct {
	dir    *directory
	closed atomic.Bool

	// writeMu is held across a Write. failed is the error that ended writing.
	writeMu sync.Mutex
	failed  error
	log     *raftLog

	// snapshotMu guards staged and arriving, and is held to change current. A Write takes it only to install.
	snapshotMu sync.Mutex
	current    atomic.Pointer[storedSnapshot]
	staged     []*Received
	arriving   int

	reserveMu sync.Mutex
}

var _ core.Disk = (*Store)(nil)

// Identity gives the stored identity.
func (s *Store) Identity() core.Identity {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.head.identity()
}

// Snapshot describes the newest stored snapshot, and is zero if there is none.
func (s *Store) Snapshot() core.Snapshot { return s.current.Load().Snapshot }

// Entries yields the synced log from an index to its end; from its first entry if that is later.
// It never waits for a sync.
func (s *Store) Entries(from uint64) iter.Seq2[core.Entry, error] { return s.log.entries(from) }

// AppDir gives the directory that belongs to the program. It exists.
func (s *Store) AppDir() string { return s.dir.join(appName) }

// Write makes a group commit durable. After ErrFull, repeat the same Write until it succeeds.
// Any other error is final, and every later Write returns it.
func (s *Store) Write(w *core.Write) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.failed != nil {
		return s.failed
	}
	err := s.write(w)
	if errors.Is(err, ErrFull) {
		if err = s.makeRoom(w.Compact); err == nil {
			err = s.write(w)
		}
	}
	if !errors.Is(err, ErrFull) {
		s.failed = err
	}
	return err
}

func (s *Store) write(w *core.Write) error {
	if w.Identity != nil && w.Identity.ID != s.log.head.ID {
		return fmt.Errorf("the disk of member %s cannot take the identity of %s", s.log.head.ID, w.Identity.ID)
	}
	if err := checkStorable(w.Entries); err != nil {
		return err
	}
	if w.Install != nil {
		if w.Identity != nil && *w.Identity != s.log.head.identity() {
			if err := s.log.commit(change{identity: w.Identity, snapshot: s.Snapshot().Index}); err != nil {
				return err
			}
		}
		if err := s.install(w.Install.Position); err != nil {
			return err
		}
	}
	return s.log.commit(change{
		identity: w.Identity, dropAll: w.Install != nil, entries: w.Entries, compact: w.Compact,
		snapshot: s.Snapshot().Index,
	})
}

// makeRoom compacts ahead of a Write that did not fit, and deletes all the garbage that it can.
func (s *Store) makeRoom(compact uint64) error {
	for compact != 0 || s.log.lowestKey < s.log.head.FirstKey {
		before := s.log.lowestKey
		if err := s.log.commit(change{compact: compact, snapshot: s.Snapshot().Index}); err != nil {
			return err
		}
		if compact = 0; s.log.lowestKey == before {
			break
		}
	}
	return nil
}

// MarkCorrupt makes every later Open fail with ErrCorrupt and this reason.
func (s *Store) MarkCorrupt(reason string) error {
	if s.closed.Load() {
		return ErrClosed
	}
	file, err := os.OpenFile(s.dir.join(corruptName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return markFull(err)
	}
	// The name alone is the mark, and fits on a full disk where the reason does not.
	if _, err := file.WriteString(reason); err == nil {
		_ = file.Sync()
	}
	return errors.Join(file.Close(), s.dir.handle.Sync())
}

// Close waits for a Write in flight, discards received snapshots and releases the lock. Repeating it is harmless.
// Open snapshot readers stay valid.
func (s *Store) Close() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.snapshotMu.Lock()
	defer s.snapshotMu.Unlock()
	if s.closed.Swap(true) {
		return nil
	}
	s.failed = ErrClosed
	err := s.discard(func(*Received) bool { return true })
	return errors.Join(err, s.log.close(), unlockAndClose(s.dir.handle))
}
