package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
)

// EncodeSnapshot writes a snapshot file around what write produces.
func EncodeSnapshot(file io.Writer, meta core.Snapshot, write func(io.Writer) error) error {
	description := wire.AppendSnapshot(nil, &meta)
	if _, err := wire.DecodeSnapshot(description); err != nil {
		return fmt.Errorf("snapshot %d cannot be stored: %w", meta.Index, err)
	}
	w := newSnapshotWriter(file, description)
	if err := write(w); err != nil && w.err == nil {
		return err
	}
	return w.finish()
}

// DecodeSnapshot reads a snapshot file from outside. Its payload gives io.EOF only once the whole file has proved
// sound, and damage matches the error given.
func DecodeSnapshot(file io.Reader, damaged error) (core.Snapshot, io.Reader, error) {
	reader, err := newSnapshotReader(file, payloadOnly, damaged)
	if err != nil {
		return core.Snapshot{}, nil, err
	}
	return reader.snapshot, reader, nil
}

// KeepCopy copies the log, the journal and the snapshot into a subdirectory, which is itself a data directory. It replaces an
// earlier copy.
func (s *Store) KeepCopy() error {
	// With these held, the files belong together.
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.snapshotMu.Lock()
	defer s.snapshotMu.Unlock()
	if s.closed.Load() {
		return ErrClosed
	}
	if err := s.copyFiles(s.dir.join(copyName)); err != nil {
		return errors.Join(markFull(err), s.DropCopy())
	}
	return nil
}

func (s *Store) copyFiles(dir string) error {
	if err := errors.Join(s.DropCopy(), makeDirectory(dir)); err != nil {
		return err
	}
	// A snapshot's file is never changed, so a link serves, and takes no room.
	if err := os.Link(s.dir.join(snapshotName), filepath.Join(dir, snapshotName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The log comes last, and makes it a member's. It is not read through a handle of its own: closing that could
	// release bbolt's lock on some file systems.
	for _, source := range []*os.File{s.log.journal.file, s.log.bolt.file} {
		path, _, err := s.writePartial(func(file io.Writer) error {
			_, err := io.Copy(file, io.NewSectionReader(source, 0, 1<<62))
			return err
		})
		if err != nil {
			return err
		}
		if err := os.Rename(path, filepath.Join(dir, filepath.Base(source.Name()))); err != nil {
			return errors.Join(err, removeIfPresent(path))
		}
	}
	return syncDirectory(dir)
}

// DropCopy removes what KeepCopy kept, if anything.
func (s *Store) DropCopy() error { return os.RemoveAll(s.dir.join(copyName)) }
