package store

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// releaseMapping takes the file's pages out of the process's resident memory, which would otherwise grow to the
// size of the log. They stay in the page cache. It is only advice, so failures are ignored.
//
// raft-boltdb hides the mapping's address, so ask the kernel. bbolt moves it only while it commits or closes,
// which must not happen meanwhile.
func releaseMapping(file *os.File) {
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
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}
