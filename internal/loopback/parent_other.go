//go:build !linux

package loopback

import "syscall"

// diesWithParent has no counterpart here.
func diesWithParent() *syscall.SysProcAttr { return nil }
