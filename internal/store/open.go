package store

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"quorate.dev/quorate/internal/core"
)

// Options tune a Store. The zero value is ready for use.
type Options struct {
	// OnSync, if set, is told how long each commit of the log took, its syncs included.
	// It runs inside Open and Write.
	OnSync func(time.Duration)
	// MustExist refuses to make a new member.
	MustExist bool
}

// Open locks a data directory, verifies all of it, and finishes what a crash left half done. An empty or absent
// directory becomes a new member. Every error is an *OpenError.
func Open(dir string, options Options) (*Store, error) {
	if _, err := os.Stat(filepath.Join(dir, logName)); err != nil && options.MustExist {
		return nil, &OpenError{Dir: dir, Err: err}
	}
	locked, err := lockDirectory(dir)
	if err != nil {
		return nil, &OpenError{Dir: dir, Err: markFull(err)}
	}
	s := &Store{dir: locked, log: &raftLog{onSync: func(time.Duration) {}}}
	if options.OnSync != nil {
		s.log.onSync = options.OnSync
	}
	s.current.Store(&storedSnapshot{})
	if err = markFull(s.open()); err == nil {
		return s, nil
	}
	// A file system that copies on write needs room even to open.
	again := errors.Is(err, ErrFull) && s.ReleaseReserve()
	if err = errors.Join(err, s.Close()); again {
		return Open(dir, options)
	}
	return nil, &OpenError{Dir: dir, Identity: s.Identity(), Err: err}
}

func (s *Store) open() error {
	found, err := s.dir.list()
	if err != nil {
		return err
	}
	if err := s.verify(found); err != nil {
		return err
	}
	for _, name := range found.partial {
		if err := removeIfPresent(s.dir.join(name)); err != nil {
			return err
		}
	}
	if !found.log {
		if err := s.create(); err != nil {
			return err
		}
		if s.log.layout, err = scanLogFiles(s.dir); err != nil {
			return err
		}
	}
	if s.log.journal.file, err = os.OpenFile(s.dir.join(journalName), os.O_RDWR, 0); err != nil {
		return err
	}
	// A killed process may have left a rename or a commit that can be seen and is not durable. Opening bbolt syncs
	// its own file.
	if err := errors.Join(s.dir.handle.Sync(), s.log.journal.writeLastAgain(s.log.head.Generation, s.log.journaled)); err != nil {
		return err
	}
	if s.log.bolt, err = openBolt(s.dir.join(logName)); err != nil {
		return err
	}
	if err := s.reconcile(); err != nil {
		return err
	}
	return makeDirectory(s.AppDir())
}

// create makes the journal first: unused and without the log, it is what a crash left behind.
func (s *Store) create() error {
	path, _, err := s.writePartial(writeEmptyJournal)
	if err != nil {
		return err
	}
	if err := s.dir.publish(path, journalName); err != nil {
		return errors.Join(err, removeIfPresent(path))
	}
	return createLog(s.dir)
}

// verify reads everything and changes nothing. Reasons to leave the directory alone come before corruption,
// because a corrupt member's disk is thrown away.
func (s *Store) verify(found contents) error {
	var logErr, snapshotErr error
	if found.log {
		s.log.layout, logErr = scanLogFiles(s.dir)
	} else if found.snapshot || found.appData || s.journalWasUsed() {
		logErr = corrupt("the log is missing")
	}
	if err := found.foreign(); err != nil {
		return err
	}
	if found.snapshot && !errors.Is(logErr, ErrNewerFormat) {
		var snapshot *storedSnapshot
		if snapshot, snapshotErr = verifySnapshotFile(s.dir.join(snapshotName)); snapshotErr == nil {
			s.current.Store(snapshot)
		}
	}
	if errors.Is(snapshotErr, ErrNewerFormat) {
		return snapshotErr
	}
	switch covered, err := s.Snapshot().Index, cmp.Or(logErr, snapshotErr); {
	case err != nil:
		return err
	case found.markedCorrupt:
		reason, _ := os.ReadFile(s.dir.join(corruptName)) // The mark counts without its reason.
		return corrupt("an earlier run found: %.1000q", reason)
	case covered < s.log.head.Snapshot:
		return corrupt("the snapshot at index %d is missing", s.log.head.Snapshot)
	case len(s.log.spans) > 0 && s.log.spans[0].first-1 > covered:
		return corrupt("the log begins at index %d, and the snapshot ends at %d", s.log.spans[0].first, covered)
	}
	return nil
}

func (s *Store) journalWasUsed() bool {
	var unused bytes.Buffer
	data, err := os.ReadFile(s.dir.join(journalName))
	return errors.Join(err, writeEmptyJournal(&unused)) == nil && !bytes.Equal(data, unused.Bytes())
}

// reconcile drops a log that the snapshot has overtaken, and ties the head to bbolt's newest commit again.
func (s *Store) reconcile() error {
	snapshot := s.Snapshot()
	follows, err := s.logFollows(snapshot.Position)
	if err != nil {
		return err
	}
	err = s.log.commit(change{dropAll: !follows, snapshot: snapshot.Index})
	if !errors.Is(err, ErrFull) {
		return err
	}
	// The next commit stores this. Until then, every Open comes to the same end.
	if !follows {
		s.log.head.FirstKey, s.log.spans = s.log.head.NextKey, nil
	}
	return nil
}

func (s *Store) logFollows(snapshot core.Position) (bool, error) {
	for entry, err := range s.Entries(snapshot.Index) {
		return entry.Index > snapshot.Index || entry.Position == snapshot, err
	}
	return false, nil
}
