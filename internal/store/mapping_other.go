//go:build !linux

package store

import "os"

// adviseMapping leaves the mapped pages to the kernel, which takes them back when it needs them.
func adviseMapping(*os.File) {}
