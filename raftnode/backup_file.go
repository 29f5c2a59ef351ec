package raftnode

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// SaveBackup stores the backup that write produces, with mode 0600. The path gets it only once it is synced and
// verified, so a failure leaves an earlier backup there as it was. A file that is not a backup is never replaced.
func SaveBackup(path string, write func(io.Writer) error) (BackupInfo, error) {
	if err := checkReplaceable(path); err != nil {
		return BackupInfo{}, err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return BackupInfo{}, err
	}
	defer func() { _ = dir.Close() }()
	file, err := os.CreateTemp(dir.Name(), ".quorate-backup-")
	if err != nil {
		return BackupInfo{}, err
	}
	var info BackupInfo
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		info, err = VerifyBackupFile(file.Name())
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return BackupInfo{}, errors.Join(err, os.Remove(file.Name()))
	}
	return info, dir.Sync()
}

// VerifyBackupFile is VerifyBackup for a file.
func VerifyBackupFile(path string) (BackupInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return BackupInfo{}, err
	}
	info, err := VerifyBackup(file)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return info, errors.Join(err, file.Close())
}

func checkReplaceable(path string) error {
	switch found, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !found.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case found.Size() == 0:
		return nil
	}
	if _, err := VerifyBackupFile(path); err != nil {
		return fmt.Errorf("only a backup is replaced, so choose another name: %w", err)
	}
	return nil
}
