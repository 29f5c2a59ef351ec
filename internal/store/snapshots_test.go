package store

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"

	"quorate.dev/quorate/internal/core"
)

func wantPartials(t failer, s *Store, want int) {
	t.Helper()
	partials, err := filepath.Glob(s.dir.join(partialPrefix + "*"))
	must(t, err)
	if len(partials) != want {
		t.Fatalf("the partial files are %v, want %d", partials, want)
	}
}

func TestSnapshotTravels(t *testing.T) {
	for _, size := range []int{0, 1, chunkBytes - 1, chunkBytes, chunkBytes + 1, syncBytes + 5} {
		from, to, payload := open(t, t.TempDir()), open(t, t.TempDir()), noise(1, size)
		saved, err := from.SaveSnapshot(snapshotAt(7, 2), writing(payload))
		must(t, err)
		snapshot, stream, err := from.SendSnapshot()
		file, err := drain(stream, err)
		must(t, err)
		if !bytes.Equal(file, imageOf(t, from.dir.path)[snapshotName]) {
			t.Fatalf("%d bytes: the stream is not the file", size)
		}
		received, err := to.ReceiveSnapshot(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(file))))
		must(t, err)
		if to.Snapshot().Index != 0 || !reflect.DeepEqual(received.Snapshot, snapshot) {
			t.Fatalf("%d bytes: staged %v, current %v", size, received.Snapshot, to.Snapshot())
		}
		must(t, to.Write(&core.Write{Install: &snapshot}))
		received.Discard()
		for _, s := range []*Store{from, to, nil} {
			if s == nil {
				s = reopen(t, to)
			}
			got := stateOf(t, s)
			if got.payload != string(payload) || !reflect.DeepEqual(got.snapshot, snapshotAt(7, 2)) ||
				s.SnapshotBytes() != saved || saved != int64(len(file)) {
				t.Errorf("%d bytes: got %v with %d bytes in a file of %d", size, got.snapshot, len(got.payload), s.SnapshotBytes())
			}
			wantPartials(t, s, 0)
		}
	}
}

func TestSaveLosesARaceWithInstall(t *testing.T) {
	s, newer := open(t, t.TempDir()), snapshotAt(9, 2)
	_, err := s.SaveSnapshot(snapshotAt(5, 1), func(io.Writer) error {
		receive(t, s, encodeSnapshot(t, newer, []byte("newer")))
		return s.Write(&core.Write{Install: &newer})
	})
	must(t, err)
	wantPartials(t, s, 0)
	if got := stateOf(t, reopen(t, s)); got.payload != "newer" {
		t.Errorf("the snapshot is %v", got.snapshot)
	}
}

func TestReaderOutlivesItsSnapshot(t *testing.T) {
	s, payload := open(t, t.TempDir()), noise(1, 3*chunkBytes)
	if _, _, err := s.SendSnapshot(); !errors.Is(err, ErrNoSnapshot) {
		t.Errorf("with no snapshot, got %v", err)
	}
	save(t, s, snapshotAt(1, 1), payload)
	reader, err := s.ReadSnapshot(1)
	save(t, s, snapshotAt(2, 1), nil)
	if got, err := drain(reader, err); err != nil || !bytes.Equal(got, payload) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	if _, err := s.ReadSnapshot(1); !errors.Is(err, ErrNoSnapshot) {
		t.Errorf("once it is replaced, got %v", err)
	}
}

func TestF12FailedSaveLeavesNothing(t *testing.T) {
	s, failure := open(t, t.TempDir()), errors.New("the machine failed")
	save(t, s, snapshotAt(1, 1), []byte("kept"))
	if _, err := s.SaveSnapshot(snapshotAt(2, 1), func(w io.Writer) error {
		return errors.Join(writing(noise(1, 2*chunkBytes))(w), failure)
	}); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if _, err := s.SaveSnapshot(core.Snapshot{Position: position(3, 1)}, writing(nil)); err == nil {
		t.Error("it saved a snapshot with no configuration")
	}
	if _, err := s.SaveSnapshot(snapshotAt(4, 1), func(io.Writer) error { return s.Close() }); !errors.Is(err, ErrClosed) {
		t.Errorf("across Close, got %v", err)
	}
	wantPartials(t, s, 0)
	if got := stateOf(t, reopen(t, s)); got.payload != "kept" {
		t.Errorf("the snapshot is %v", got.snapshot)
	}
}

func TestReceivedSnapshotsAreBounded(t *testing.T) {
	s := open(t, t.TempDir())
	var all []*Received
	for i := range uint64(maxReceived) {
		all = append(all, receive(t, s, encodeSnapshot(t, snapshotAt(i+1, 1), nil)))
	}
	file := encodeSnapshot(t, snapshotAt(99, 1), nil)
	if _, err := s.ReceiveSnapshot(bytes.NewReader(file)); err == nil {
		t.Error("it took one too many")
	}
	all[maxReceived-1].Discard()
	wantPartials(t, s, maxReceived-1)
	receive(t, s, file)
	must(t, s.Write(&core.Write{Install: &all[2].Snapshot}))
	wantPartials(t, s, maxReceived-3)
	must(t, s.Close())
	wantPartials(t, s, 0)
}

func TestF3DamagedSnapshot(t *testing.T) {
	s, payload := open(t, t.TempDir()), noise(1, 2*chunkBytes+10)
	save(t, s, snapshotAt(3, 1), payload)
	small, large := encodeSnapshot(t, snapshotAt(3, 1), payload[:10]), encodeSnapshot(t, snapshotAt(3, 1), payload)
	const chunk = lengthBytes + chunkBytes + sumBytes
	start := len(small) - 10 - 2*(lengthBytes+sumBytes)
	header, first, second, rest := large[:start], large[start:][:chunk], large[start+chunk:][:chunk], large[start+2*chunk:]
	damaged := [][]byte{
		slices.Concat(header, second, first, rest),
		slices.Concat(header, first, rest),
		slices.Concat(header, first, second),
		slices.Concat(header, first, second[:99], []byte{^second[99]}, second[100:], rest),
		slices.Concat(large, []byte{0}),
	}
	for at := range small {
		damaged = append(damaged, small[:at], slices.Concat(small[:at], []byte{small[at] ^ 1<<(at%8)}, small[at+1:]))
	}
	for i, file := range damaged {
		if _, err := s.ReceiveSnapshot(bytes.NewReader(file)); !errors.Is(err, ErrBadStream) || errors.Is(err, ErrCorrupt) {
			t.Fatalf("damage %d: receiving gave %v", i, err)
		}
		must(t, os.WriteFile(s.dir.join(snapshotName), file, fileMode))
		if got, err := drain(s.ReadSnapshot(3)); !errors.Is(err, ErrCorrupt) || !bytes.HasPrefix(payload, got) {
			t.Fatalf("damage %d: reading gave %d bytes, %v", i, len(got), err)
		}
		_, stream, err := s.SendSnapshot()
		if got, err := drain(stream, err); !errors.Is(err, ErrCorrupt) || !bytes.HasPrefix(small, got) && !bytes.HasPrefix(large, got) {
			t.Fatalf("damage %d: sending gave %d bytes, %v", i, len(got), err)
		}
		if _, err := verifySnapshotFile(s.dir.join(snapshotName)); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("damage %d: verifying gave %v", i, err)
		}
	}
	wantPartials(t, s, 0)
}

func TestStreamErrorsAreNotOurs(t *testing.T) {
	s, broken := open(t, t.TempDir()), errors.New("the connection broke")
	file := encodeSnapshot(t, snapshotAt(1, 1), noise(1, 100))
	if _, err := s.ReceiveSnapshot(io.MultiReader(bytes.NewReader(file[:len(file)-50]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	if _, err := s.ReceiveSnapshot(bytes.NewReader(newerSnapshotFile())); !errors.Is(err, ErrBadStream) || errors.Is(err, ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
	wantPartials(t, s, 0)
}
