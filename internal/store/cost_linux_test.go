package store

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"quorate.dev/quorate/internal/core"
)

// procNumber gives the number that follows the labels in a file of /proc/self.
func procNumber(t *testing.T, file string, labels ...string) int {
	data, err := os.ReadFile("/proc/self/" + file)
	if err != nil {
		t.Skipf("the kernel does not tell: %v", err)
	}
	text := string(data)
	for _, label := range labels {
		_, text, _ = strings.Cut(text, label)
	}
	number, err := strconv.Atoi(strings.Fields(text)[0])
	must(t, err)
	return number
}

func TestLargeCommitIsWrittenOnce(t *testing.T) {
	const commits, size = 20, smallAppend + 1
	s := open(t, t.TempDir())
	before := procNumber(t, "io", "wchar:")
	for index := uint64(1); index <= commits; index++ {
		appendEntries(t, s, commands(index, index, 1, size))
	}
	if written := procNumber(t, "io", "wchar:") - before; written > commits*size*3/2 {
		t.Errorf("storing %d bytes wrote %d", commits*size, written)
	}
}

func TestMappingStaysSmall(t *testing.T) {
	s := open(t, t.TempDir())
	appendEntries(t, s, commands(1, 100, 1, releaseBytes/50))
	_, err := readLog(s, 0)
	must(t, err)
	before := procNumber(t, "smaps", s.dir.join(logName), "\nRss:")
	must(t, s.Write(&core.Write{}))
	if after := procNumber(t, "smaps", s.dir.join(logName), "\nRss:"); before < releaseBytes>>10 || after > before/8 {
		t.Errorf("%d KiB were resident after reading, and %d after the next commit", before, after)
	}
}

func TestTheMappingIsReadAhead(t *testing.T) {
	check := func(when string, s *Store) {
		data, err := os.ReadFile("/proc/self/smaps")
		must(t, err)
		_, mapping, _ := strings.Cut(string(data), s.dir.join(logName))
		_, flags, _ := strings.Cut(mapping, "VmFlags:")
		if flags, _, _ = strings.Cut(flags, "\n"); !slices.Contains(strings.Fields(flags), "sr") {
			t.Errorf("%s, it has the flags %q", when, flags)
		}
	}
	s := open(t, t.TempDir())
	appendEntries(t, s, commands(1, 100, 1, releaseBytes/50))
	check("after it has grown", s)
	check("after opening", reopen(t, s))
}
