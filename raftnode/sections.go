package raftnode

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// A snapshot's payload is sectionsVersion, a section for each machine that has had a command, and a zero byte.
// A section is the machine's name after its length in one byte, the index of its last command as a varint, and
// its own bytes in pieces. Each piece follows its length as a varint, and an empty one ends the section.
const (
	sectionsVersion = 1
	pieceBytes      = 64 << 10
)

type section struct {
	name     string
	last     uint64
	snapshot Snapshot
}

// capture is the state of every machine at one entry.
type capture []section

// capture gives what it has so far even with an error, so that it can be closed.
func (all machines) capture() (capture, error) {
	var captured capture
	for _, name := range slices.Sorted(maps.Keys(all)) {
		// An unused machine stays out, so that members without it can still restore during a rollout.
		if m := all[name]; m.last > 0 {
			snapshot, err := m.Snapshot()
			if err != nil {
				return captured, fmt.Errorf("state machine %q: %w", name, err)
			}
			captured = append(captured, section{name, m.last, snapshot})
		}
	}
	return captured, nil
}

func (c capture) close() error {
	var err error
	for _, s := range c {
		if closer, ok := s.snapshot.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}

func (c capture) save(w io.Writer) error {
	// frame is what stands between one machine's pieces and the next's.
	frame := []byte{sectionsVersion}
	for _, s := range c {
		frame = binary.AppendUvarint(append(append(frame, byte(len(s.name))), s.name...), s.last)
		if _, err := w.Write(frame); err != nil {
			return err
		}
		pieces := bufio.NewWriterSize(pieceWriter{w}, pieceBytes)
		if err := s.snapshot.Save(pieces); err != nil {
			return fmt.Errorf("state machine %q: %w", s.name, err)
		}
		if err := pieces.Flush(); err != nil {
			return err
		}
		frame = []byte{0}
	}
	_, err := w.Write(append(frame, 0))
	return err
}

func (all machines) restore(r io.Reader) error {
	source := bufio.NewReader(r)
	version, err := source.ReadByte()
	if err != nil {
		return err
	}
	if version != sectionsVersion {
		return fmt.Errorf("its contents have format %d, and this program reads %d", version, sectionsVersion)
	}
	for {
		length, err := source.ReadByte()
		if err != nil || length == 0 {
			return err
		}
		name := make([]byte, length)
		if _, err := io.ReadFull(source, name); err != nil {
			return err
		}
		if err := all.restoreSection(name, source); err != nil {
			return err
		}
	}
}

func (all machines) restoreSection(name []byte, source *bufio.Reader) error {
	m, err := all.named(name)
	if err != nil {
		return err
	}
	last, err := binary.ReadUvarint(source)
	if err != nil {
		return err
	}
	pieces := &pieceReader{source: source}
	if last > m.last {
		if err := m.Restore(pieces); err != nil {
			return fmt.Errorf("state machine %q: %w", name, err)
		}
		m.last = last
	}
	_, err = io.Copy(io.Discard, pieces)
	return err
}

type pieceWriter struct {
	sink io.Writer
}

func (w pieceWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if _, err := w.sink.Write(binary.AppendUvarint(nil, uint64(len(p)))); err != nil {
		return 0, err
	}
	return w.sink.Write(p)
}

type pieceReader struct {
	source *bufio.Reader
	left   uint64
	ended  bool
}

func (r *pieceReader) Read(p []byte) (int, error) {
	var (
		n   int
		err error
	)
	if r.left == 0 && !r.ended {
		r.left, err = binary.ReadUvarint(r.source)
		r.ended = r.left == 0 && err == nil
	}
	if r.ended {
		return 0, io.EOF
	}
	if err == nil {
		n, err = r.source.Read(p[:min(uint64(len(p)), r.left)])
		r.left -= uint64(n)
	}
	if errors.Is(err, io.EOF) {
		// Only an empty piece ends a section.
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
