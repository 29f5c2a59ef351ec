package store

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"quorate.dev/quorate/internal/core"
)

const mountVariable = "QUORATE_TEST_MOUNT"

// smallDisk runs the calling test again in a mount namespace of its own, and there gives it a 4 MiB tmpfs.
// In the outer process it gives "".
func smallDisk(t *testing.T) string {
	if mount := os.Getenv(mountVariable); mount != "" {
		if err := syscall.Mount("tmpfs", mount, "tmpfs", 0, "size=4m"); err != nil {
			t.Skipf("cannot mount a tmpfs: %v", err)
		}
		return mount
	}
	flags := "-Urm"
	if os.Getuid() == 0 {
		flags = "-m"
	}
	if output, err := exec.Command("unshare", flags, "true").CombinedOutput(); err != nil {
		t.Skipf("a full disk needs a mount namespace, and unshare %s failed: %v %s", flags, err, output)
	}
	inner := exec.CommandContext(t.Context(), "unshare", flags, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	inner.Env = append(os.Environ(), mountVariable+"="+t.TempDir())
	switch output, err := inner.CombinedOutput(); {
	case err == nil && bytes.Contains(output, []byte("--- SKIP")):
		t.Skipf("%s", output)
	case err != nil || !bytes.Contains(output, []byte("--- PASS")):
		t.Fatalf("%v\n%s", err, output)
	}
	return ""
}

// fill takes all the room, and gives a function that hands back some bytes of it.
func fill(t *testing.T, mount string) (free func(bytes int64)) {
	path := filepath.Join(mount, "filler")
	if err := os.WriteFile(path, make([]byte, 8<<20), fileMode); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	return func(bytes int64) {
		info, err := os.Stat(path)
		must(t, err)
		must(t, os.Truncate(path, max(info.Size()-bytes, 0)))
	}
}

func wantFull(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrFull) || errors.Is(err, ErrCorrupt) {
		t.Fatalf("got %v, want %v", err, ErrFull)
	}
}

func TestF11WriteIsRetriedUntilItFits(t *testing.T) {
	mount := smallDisk(t)
	if mount == "" {
		return
	}
	s, snapshot := used(t, filepath.Join(mount, "data")), snapshotAt(50, 3)
	receive(t, s, encodeSnapshot(t, snapshot, []byte("installed")))
	identity := s.Identity()
	identity.Ballot.Round = 3
	free := fill(t, mount)
	w := &core.Write{Identity: &identity, Install: &snapshot, Entries: commands(51, 60, 3, 50_000), Compact: 50}
	tries := 0
	for err := s.Write(w); err != nil; err = s.Write(w) {
		wantFull(t, err)
		// A crash now would leave a sound directory.
		must(t, open(t, imageOf(t, s.dir.path).writeTo(t, t.TempDir())).Close())
		if tries++; tries > 100 {
			t.Fatal("it never fits")
		}
		free(5 * pageSize)
	}
	got := stateOf(t, reopen(t, s))
	if tries < 2 || got.identity != identity || got.payload != "installed" || !sameEntries(got.log, w.Entries) {
		t.Errorf("after %d tries it holds %v, %v and %v", tries, got.identity, got.snapshot.Position, positions(got.log))
	}
}

func TestF11CompactionMakesRoom(t *testing.T) {
	mount := smallDisk(t)
	if mount == "" {
		return
	}
	s := open(t, filepath.Join(mount, "data"))
	for index := uint64(1); index <= 100; index++ {
		appendToBolt(t, s, commands(index, index, 1, 10_000))
	}
	save(t, s, snapshotAt(100, 1), nil)
	fill(t, mount)
	w := &core.Write{Entries: commands(101, 130, 1, 10_000)}
	wantFull(t, s.Write(w))
	w.Compact = 100
	must(t, s.Write(w))
	wantLog(t, reopen(t, s), commands(100, 130, 1, 10_000))
}

func TestF11AVoteAndACompactionNeedNoRoomForTheJournal(t *testing.T) {
	mount := smallDisk(t)
	if mount == "" {
		return
	}
	s := open(t, filepath.Join(mount, "data"))
	for index := uint64(1); index <= 20; index++ {
		appendToBolt(t, s, commands(index, index, 1, 10_000))
	}
	for index := uint64(21); index <= 60; index++ {
		appendEntries(t, s, commands(index, index, 1, 10_000))
	}
	save(t, s, snapshotAt(25, 1), nil)
	identity := s.Identity()
	identity.Ballot.Round = 2
	free := fill(t, mount)
	must(t, s.Write(&core.Write{Identity: &identity, Compact: 25}))
	if lowest, _ := s.log.bolt.db.FirstIndex(); len(s.log.journaled) != 40 || lowest != headKey {
		t.Errorf("the journal has %d records, and bbolt begins at key %d", len(s.log.journaled), lowest)
	}
	crashed := stateOf(t, open(t, imageOf(t, s.dir.path).writeTo(t, t.TempDir())))
	if crashed.identity != identity || !sameEntries(crashed.log, commands(21, 60, 1, 10_000)) {
		t.Errorf("a crash leaves %v and %v", crashed.identity, positions(crashed.log))
	}
	free(1 << 20)
	appendEntries(t, s, commands(61, 61, 1, 10_000))
	wantLog(t, reopen(t, s), commands(25, 61, 1, 10_000))
}

func TestF11SnapshotsAndOpenOnAFullDisk(t *testing.T) {
	mount := smallDisk(t)
	if mount == "" {
		return
	}
	s, payload := used(t, filepath.Join(mount, "data")), noise(1, 2*chunkBytes)
	want := stateOf(t, s)
	free := fill(t, mount)
	_, err := s.SaveSnapshot(snapshotAt(20, 1), writing(payload))
	wantFull(t, err)
	_, err = s.ReceiveSnapshot(bytes.NewReader(encodeSnapshot(t, snapshotAt(20, 1), payload)))
	wantFull(t, err)
	wantPartials(t, s, 0)
	wantFull(t, s.Write(&core.Write{Entries: commands(36, 36, 2, 1<<20)}))

	s = reopen(t, s)
	wantLog(t, s, want.log)
	must(t, s.MarkCorrupt("no room for this"))
	must(t, s.Close())
	if _, err := Open(s.dir.path, Options{}); !errors.Is(err, ErrCorrupt) {
		t.Errorf("after MarkCorrupt, got %v", err)
	}

	for tries := 0; ; tries++ {
		if s, err = Open(filepath.Join(mount, "new"), Options{}); err == nil && tries > 0 {
			break
		}
		wantFull(t, err)
		free(pageSize)
	}
	// The new file has next to no free pages, and this log must be dropped.
	free(2 * pageSize)
	appendEntries(t, s, commands(1, 1, 1, 1))
	must(t, s.Close())
	free(1 << 20)
	must(t, os.WriteFile(s.dir.join(snapshotName), encodeSnapshot(t, snapshotAt(5, 2), nil), fileMode))
	free = fill(t, mount)
	s = reopen(t, s)
	wantLog(t, s, nil)
	free(1 << 20)
	appendEntries(t, s, commands(6, 6, 2, 1))
	wantLog(t, reopen(t, s), commands(6, 6, 2, 1))
}

func TestF11TheReserveGoesToTheLogAndComesBackWithRoomToSpare(t *testing.T) {
	mount := smallDisk(t)
	if mount == "" {
		return
	}
	const reserve = 1 << 20
	s := open(t, filepath.Join(mount, "data"))
	must(t, s.HoldReserve(reserve))
	free := fill(t, mount)
	s = reopen(t, s)
	must(t, s.HoldReserve(reserve))

	w := &core.Write{Entries: commands(1, 30, 1, 10_000)}
	wantFull(t, s.Write(w))
	if !s.ReleaseReserve() || s.ReleaseReserve() {
		t.Fatal("the reserve was not released exactly once")
	}
	must(t, s.Write(w))
	free(reserve / 2)
	wantFull(t, s.HoldReserve(reserve))
	free(reserve)
	must(t, s.HoldReserve(reserve))
}

func TestF11OpenTakesTheRoomOfTheReserve(t *testing.T) {
	mount := smallDisk(t)
	if mount == "" {
		return
	}
	dir := filepath.Join(mount, "data")
	must(t, os.Mkdir(dir, dirMode))
	must(t, os.WriteFile(filepath.Join(dir, reserveName), make([]byte, 2<<20), fileMode))
	fill(t, mount)
	if s := open(t, dir); s.ReleaseReserve() {
		t.Error("it opened on a full disk, and still holds the reserve")
	}
}
