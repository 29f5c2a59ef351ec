package store

import (
	"errors"
	"os"
	"syscall"
)

func allocate(file *os.File, bytes int64) error {
	for {
		switch err := syscall.Fallocate(int(file.Fd()), 0, 0, bytes); {
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, errors.ErrUnsupported):
			return writeZeros(file, bytes)
		default:
			return err
		}
	}
}

// syncData leaves out the time of the last write, which would cost a commit of the file system's own journal.
func syncData(file *os.File) error { return syscall.Fdatasync(int(file.Fd())) }
