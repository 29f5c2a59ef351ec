//go:build !linux

package store

import "os"

func allocate(file *os.File, bytes int64) error { return writeZeros(file, bytes) }

func syncData(file *os.File) error { return file.Sync() }
