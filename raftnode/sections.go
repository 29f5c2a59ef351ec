package raftnode

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// A snapshot's payload is a head, a section for each machine, and a zero byte. The head is sectionsVersion and the
// fields of head as varints. A section is the machine's name after its length in one byte, the index of its last
// command as a varint, and its own bytes in pieces. Each piece follows its length as a varint, and an empty one
// ends the section.
const (
	sectionsVersion = 1
	pieceBytes      = 64 << 10
)

type section struct {
	name     string
	last     uint64
	snapshot Snapshot
}

type head struct {
	applicationVersion uint32
	// offset is that of machines. restoredAt is zero, or the index at which this backup replaces all state.
	offset, restoredAt uint64
}

func (h head) encode() []byte {
	encoded := []byte{sectionsVersion}
	for _, field := range []uint64{uint64(h.applicationVersion), h.offset, h.restoredAt} {
		encoded = binary.AppendUvarint(encoded, field)
	}
	return encoded
}

func readHead(source *bufio.Reader) (head, error) {
	version, err := source.ReadByte()
	if err == nil && version != sectionsVersion {
		return head{}, fmt.Errorf("its contents have format %d, and this program reads %d", version, sectionsVersion)
	}
	var fields [3]uint64
	for i := 0; i < len(fields) && err == nil; i++ {
		fields[i], err = binary.ReadUvarint(source)
	}
	return head{applicationVersion: uint32(min(fields[0], math.MaxUint32)), offset: fields[1], restoredAt: fields[2]}, err
}

// capture is the state of the machines at one entry.
type capture struct {
	head     head
	sections []section
}

func (c *capture) close() error {
	var err error
	for _, s := range c.sections {
		if closer, ok := s.snapshot.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}

func (c *capture) save(w io.Writer) error {
	// frame is what stands between one machine's pieces and the next's.
	frame := c.head.encode()
	for _, s := range c.sections {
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

// readSections reads to the end of the payload, however much of each section visit takes.
func readSections(r io.Reader, visit func(name string, last uint64, state io.Reader) error) error {
	source := bufio.NewReader(r)
	for {
		length, err := source.ReadByte()
		if err != nil {
			return err
		}
		if length == 0 {
			// The file's last checksum is read only now.
			if _, err := source.ReadByte(); !errors.Is(err, io.EOF) {
				return cmp.Or(err, errors.New("bytes follow its last section"))
			}
			return nil
		}
		name := make([]byte, length)
		if _, err := io.ReadFull(source, name); err != nil {
			return err
		}
		last, err := binary.ReadUvarint(source)
		if err != nil {
			return err
		}
		pieces := &pieceReader{source: source}
		if err := visit(string(name), last, pieces); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, pieces); err != nil {
			return err
		}
	}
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
