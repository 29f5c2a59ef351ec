package kv

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"quorate.dev/quorate/raftnode"
)

// etcd's clients take a snapshot to be whole sectors and then their SHA-256. So the Snapshot call sends a backup,
// zeros, the backup's length as a number, paddedMagic, and the sum.
const (
	sectorBytes = 512
	paddedMagic = "quorate1"
	footerBytes = 8 + len(paddedMagic)
)

// writePadded wraps a backup as etcd's clients expect.
func writePadded(w io.Writer, backup func(io.Writer) error) error {
	sum := sha256.New()
	summed := &countingWriter{Writer: io.MultiWriter(w, sum)}
	if err := backup(summed); err != nil {
		return err
	}
	zeros := make([]byte, -(summed.count+int64(footerBytes))&(sectorBytes-1))
	if _, err := summed.Write(append(appendNumbers(zeros, summed.count), paddedMagic...)); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

type countingWriter struct {
	io.Writer
	count int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count += int64(n)
	return n, err
}

// OpenBackup reads a file as a backup that a node can restore. The file may be a backup of any program, one that
// `etcdctl snapshot save` took from Quorate or from etcd, or the database of a stopped etcd (member/snap/db).
//
// It checks the whole file first. One that is damaged, cut short or of another kind gives raftnode.ErrBadBackup.
// etcd's keys are read into memory.
func OpenBackup(path string) (io.ReadCloser, error) {
	// Without the flag, a named pipe would wait for a writer before it could be refused.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	backup, err := openBackup(file)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return backup, nil
}

func openBackup(file *os.File) (io.ReadCloser, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: it is not a regular file", raftnode.ErrBadBackup)
	}
	size := info.Size()
	if isBolt(file) {
		return convertEtcd(file, size)
	}
	footer := make([]byte, footerBytes)
	if _, err := file.ReadAt(footer, size-sha256.Size-int64(footerBytes)); err == nil && string(footer[8:]) == paddedMagic {
		if err := checkSum(file, size); err != nil {
			return nil, err
		}
		size = int64(min(uint64(size), binary.LittleEndian.Uint64(footer)))
	}
	if _, err := raftnode.VerifyBackup(io.NewSectionReader(file, 0, size)); errors.Is(err, raftnode.ErrBadBackup) {
		return nil, fmt.Errorf("it is no snapshot of etcd, and %w", err)
	} else if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, 0, size), file}, nil
}

// checkSum compares a file with the SHA-256 at its end.
func checkSum(file *os.File, size int64) error {
	sum, want := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, size-sha256.Size)); err != nil {
		return err
	}
	if _, err := file.ReadAt(want, size-sha256.Size); err != nil {
		return err
	}
	if !bytes.Equal(sum.Sum(nil), want) {
		return fmt.Errorf("%w: the SHA-256 at its end is wrong", raftnode.ErrBadBackup)
	}
	return nil
}
