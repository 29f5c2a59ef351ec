package store

import (
	"fmt"
	"io"
	"testing"

	"quorate.dev/quorate/internal/core"
)

func BenchmarkWrite(b *testing.B) {
	for _, batch := range []struct{ entries, size int }{{1, 256}, {16, 256}, {256, 256}, {4096, 256}, {1, 100_000}} {
		b.Run(fmt.Sprintf("%dx%dB", batch.entries, batch.size), func(b *testing.B) {
			s, entries := open(b, b.TempDir()), commands(1, uint64(batch.entries), 1, batch.size)
			between := uint64(32 << 20 / entries[0].Size())
			b.SetBytes(int64(batch.entries * batch.size))
			b.ReportAllocs()
			last := uint64(0)
			for b.Loop() {
				for i := range entries {
					last++
					entries[i].Index = last
				}
				must(b, s.Write(&core.Write{Entries: entries, Compact: s.Snapshot().Index}))
				if last-s.Snapshot().Index > between {
					save(b, s, snapshotAt(last, 1), nil)
				}
			}
			b.ReportMetric(float64(last)/b.Elapsed().Seconds(), "entries/s")
		})
	}
}

func BenchmarkRead(b *testing.B) {
	const entries, size = 100_000, 256
	s := open(b, b.TempDir())
	appendEntries(b, s, commands(1, entries, 1, size))
	b.Run("Entries", func(b *testing.B) {
		b.SetBytes(entries * size)
		for b.Loop() {
			for _, err := range s.Entries(0) {
				if err != nil {
					b.Fatal(err)
				}
			}
		}
	})
	must(b, s.Close())
	b.Run("Open", func(b *testing.B) {
		b.SetBytes(entries * size)
		for b.Loop() {
			must(b, open(b, s.dir.path).Close())
		}
	})
}

func BenchmarkSnapshot(b *testing.B) {
	s, payload := open(b, b.TempDir()), noise(1, 32<<20)
	save(b, s, snapshotAt(1, 1), payload)
	b.Run("Save", func(b *testing.B) {
		b.SetBytes(int64(len(payload)))
		for b.Loop() {
			save(b, s, snapshotAt(s.Snapshot().Index+1, 1), payload)
		}
	})
	b.Run("Read", func(b *testing.B) {
		b.SetBytes(int64(len(payload)))
		for b.Loop() {
			reader, err := s.ReadSnapshot(s.Snapshot().Index)
			must(b, err)
			_, err = io.Copy(io.Discard, reader)
			must(b, err)
			must(b, reader.Close())
		}
	})
}
