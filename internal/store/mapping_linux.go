package store

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// adviseMapping tells the kernel two things about bbolt's mapping of the file. It is only advice, so failures are ignored.
//
//   - Take its pages out of the process's resident memory, which would otherwise grow to the size of the log. They
//     stay in the page cache.
//   - Read ahead. bbolt turns that off with each new mapping, and a log that has left the page cache then comes back
//     a page at a time, while everything else waits.
//
// raft-boltdb hides the mapping's address, so ask the kernel. bbolt moves it only while it commits or closes,
// which must not happen meanwhile.
func adviseMapping(file *os.File) {
	path, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	if err != nil {
		return
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return
	}
	for line := range strings.Lines(string(maps)) {
		if at := strings.IndexByte(line, '/'); at < 0 || line[at:] != path+"\n" {
			continue
		}
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x r--s", &start, &end); err == nil {
			for _, advice := range []uintptr{syscall.MADV_DONTNEED, syscall.MADV_SEQUENTIAL} {
				_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, advice)
			}
		}
	}
}
