package store

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
)

func wantDamage(t *testing.T, err error) {
	if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNewerFormat) {
		t.Fatalf("an error of another kind: %v", err)
	}
}

func FuzzLogFile(f *testing.F) {
	files, _ := usedImage(f)
	log := files[logName]
	f.Add(uint32(0), []byte{})
	f.Add(uint32(3*pageSize+8), []byte{1, 0, 2, 0})
	f.Fuzz(func(t *testing.T, at uint32, patch []byte) {
		damaged := slices.Clone(log)
		copy(damaged[at%uint32(len(log)):], patch)
		found, err := scanLog(bytes.NewReader(damaged), int64(len(damaged)))
		if err != nil {
			wantDamage(t, err)
		} else if found.last != 32 {
			t.Fatalf("the log ends at %d", found.last)
		}
	})
}

func FuzzJournal(f *testing.F) {
	var empty bytes.Buffer
	must(f, writeEmptyJournal(&empty))
	f.Add(uint8(0), uint32(0), uint32(700), []byte("a record"))
	f.Fuzz(func(t *testing.T, number uint8, start, length uint32, payload []byte) {
		data := slices.Clone(empty.Bytes())
		s := sector{1, start, length, payload[:min(len(payload), sectorPayload)]}
		copy(data[int(number)*sectorBytes:], s.appendTo(nil, int(number)))
		if records, err := readJournal(data, 1); err != nil {
			wantDamage(t, err)
		} else if len(records) > 0 && len(records[0]) != int(length) {
			t.Fatalf("a record of %d bytes", len(records[0]))
		}
	})
}

// The checksums are added here, so that the fuzzer gets past them.
func FuzzRecord(f *testing.F) {
	data, _, _ := encodeRecord(1, 0, commands(1, 3, 1, 5))
	f.Add(data[:len(data)-sumBytes])
	f.Fuzz(func(t *testing.T, body []byte) {
		data, _ := seal(1, slices.Clone(body))
		if r, err := decodeRecord(1, data); err != nil {
			wantDamage(t, err)
		} else {
			must(t, checkStorable(r.entries))
		}
		if _, err := decodeRecord(2, data); err == nil {
			t.Fatal("it passed under another key")
		}
	})
}

func FuzzHead(f *testing.F) {
	data := (&head{Format: logFormat, ID: 1}).encode()
	f.Add(data[:len(data)-sumBytes])
	f.Fuzz(func(t *testing.T, body []byte) {
		data, _ := seal(headKey, slices.Clone(body))
		if h, err := decodeHead(data); err != nil {
			wantDamage(t, err)
		} else if !bytes.Equal(h.encode(), data) {
			t.Fatalf("%+v encodes differently", h)
		}
	})
}

func FuzzSnapshotFile(f *testing.F) {
	f.Add(encodeSnapshot(f, snapshotAt(1, 1), []byte("payload")))
	f.Add(newerSnapshotFile())
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := newSnapshotReader(bytes.NewReader(file), wholeFile, ErrCorrupt)
		var got []byte
		if err == nil {
			got, err = io.ReadAll(r)
		}
		if err != nil {
			wantDamage(t, err)
		} else if !bytes.Equal(got, file) {
			t.Fatal("it handed out other bytes than the file's")
		}
	})
}
