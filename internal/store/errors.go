package store

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"quorate.dev/quorate/internal/core"
)

// What can be wrong with a directory. Match them with errors.Is.
var (
	// ErrCorrupt: our own files are damaged, or have lost something.
	ErrCorrupt = errors.New("the data directory is corrupt")
	// ErrForeign: it holds files that are not ours. Nothing in it was changed.
	ErrForeign = errors.New("the data directory holds unknown files")
	// ErrNewerFormat: a later release wrote it. Nothing in it was changed.
	ErrNewerFormat = errors.New("the data is in a newer format than this release reads")
	// ErrLocked: it is open already, here or in another process.
	ErrLocked = errors.New("the data directory is in use by another node")
	// ErrFull: there was no room. Nothing was lost, and the same call may be repeated.
	ErrFull = errors.New("the disk is full")
	// ErrClosed: the store was closed.
	ErrClosed = errors.New("the store is closed")
	// ErrNoSnapshot: the snapshot was never stored, or a newer one has replaced it.
	ErrNoSnapshot = errors.New("no such snapshot is stored")
	// ErrBadStream: a received snapshot is damaged or cut short. It says nothing of our own files.
	ErrBadStream = errors.New("the received snapshot is unusable")
)

// OpenError is every error of Open.
type OpenError struct {
	Dir string
	// Identity is zero unless it could be read. Only its ids can be trusted.
	Identity core.Identity
	Err      error
}

func (e *OpenError) Error() string { return fmt.Sprintf("open %s: %v", e.Dir, e.Err) }

// Unwrap gives the cause.
func (e *OpenError) Unwrap() error { return e.Err }

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// markFull makes an error match ErrFull if a lack of room caused it. bbolt keeps only the text of some causes.
func markFull(err error) error {
	if err == nil || errors.Is(err, ErrFull) {
		return err
	}
	for _, cause := range []error{syscall.ENOSPC, syscall.EDQUOT} {
		if errors.Is(err, cause) || strings.HasSuffix(err.Error(), cause.Error()) {
			return fmt.Errorf("%w: %w", ErrFull, err)
		}
	}
	return err
}
