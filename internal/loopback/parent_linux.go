package loopback

import "syscall"

// diesWithParent leaves no member behind when a test times out or is killed.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
