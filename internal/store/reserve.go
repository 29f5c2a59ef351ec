package store

import (
	"errors"
	"os"
	"syscall"
)

// HoldReserve sets so many bytes aside in a file, for ReleaseReserve to give to the log when the disk fills. It
// gives ErrFull unless it holds them already, or as many again would be left.
func (s *Store) HoldReserve(bytes int64) error {
	s.reserveMu.Lock()
	defer s.reserveMu.Unlock()
	path := s.dir.join(reserveName)
	if held, err := os.Stat(path); err != nil || held.Size() < bytes {
		var disk syscall.Statfs_t
		if err := syscall.Statfs(s.dir.path, &disk); err != nil {
			return err
		}
		// A file system with no limit has no blocks.
		if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < 2*uint64(bytes) {
			return errors.Join(ErrFull, removeIfPresent(path))
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return markFull(err)
	}
	if err := errors.Join(markFull(allocate(file, bytes)), markFull(file.Close())); err != nil {
		return errors.Join(err, removeIfPresent(path))
	}
	return nil
}

// ReleaseReserve gives up what HoldReserve set aside, and reports whether there was any.
func (s *Store) ReleaseReserve() bool {
	s.reserveMu.Lock()
	defer s.reserveMu.Unlock()
	return os.Remove(s.dir.join(reserveName)) == nil
}

func writeZeros(file *os.File, bytes int64) error {
	_, err := file.Write(make([]byte, bytes))
	return err
}
