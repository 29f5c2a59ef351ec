//go:build !linux

package store

import "os"

// releaseMapping leaves the mapped pages to the kernel, which takes them back when it needs them.
func releaseMapping(*os.File) {}
