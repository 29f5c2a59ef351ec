package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The names in a data directory.
const (
	logName       = "quorate.db"
	journalName   = "quorate.journal"
	snapshotName  = "quorate.snapshot"
	corruptName   = "quorate.corrupt"
	partialPrefix = "quorate.partial-"
	fencePrefix   = "quorate.fence-"
	reserveName   = "quorate.reserve"
	appName       = "app"
	copyName      = "quorate.before-recovery"

	fileMode = 0o600
	dirMode  = 0o700
)

// directory is a data directory that we hold the lock of. The lock is on the directory itself, so taking it
// changes nothing and needs no room.
type directory struct {
	path   string
	handle *os.File
}

func lockDirectory(path string) (*directory, error) {
	if err := makeDirectory(path); err != nil {
		return nil, err
	}
	handle, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, errors.Join(err, handle.Close())
	}
	return &directory{path: path, handle: handle}, nil
}

// makeDirectory is os.MkdirAll, made durable.
func makeDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDirectory(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDirectory(filepath.Dir(path))
}

func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// unlockAndClose does not leave the lock to Close: a mapping, or a child between fork and exec, would keep it.
func unlockAndClose(file *os.File) error {
	return errors.Join(syscall.Flock(int(file.Fd()), syscall.LOCK_UN), file.Close())
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func (d *directory) createPartial() (*os.File, error) { return os.CreateTemp(d.path, partialPrefix) }

// publish gives a synced file its lasting name.
func (d *directory) publish(partial, name string) error {
	if err := os.Rename(partial, d.join(name)); err != nil {
		return markFull(err)
	}
	return d.handle.Sync()
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// contents is what a directory holds.
type contents struct {
	log, snapshot, markedCorrupt, appData bool
	partial, fences, unknown              []string
}

func (d *directory) list() (contents, error) {
	var found contents
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return found, err
	}
	for _, entry := range entries {
		_, _, fence := parseFence(entry.Name())
		switch name, regular := entry.Name(), entry.Type().IsRegular(); {
		case name == "lost+found", name == copyName && entry.IsDir(), (name == reserveName || name == journalName) && regular:
		case name == logName && regular:
			found.log = true
		case name == snapshotName && regular:
			found.snapshot = true
		case name == corruptName && regular:
			found.markedCorrupt = true
		case strings.HasPrefix(name, partialPrefix) && regular:
			found.partial = append(found.partial, name)
		case fence && regular:
			found.fences = append(found.fences, name)
		case name == appName && entry.IsDir():
			inside, err := os.ReadDir(d.join(name))
			if err != nil {
				return found, err
			}
			found.appData = len(inside) > 0
		default:
			found.unknown = append(found.unknown, name)
		}
	}
	return found, nil
}

func (c contents) foreign() error {
	if len(c.unknown) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %d, such as %q", ErrForeign, len(c.unknown), c.unknown[0])
}
