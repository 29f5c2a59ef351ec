package store

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
)

// A snapshot file is a row of chunks, each a length, that many bytes, and the checksum of all lengths and bytes
// so far. The first chunk names the format, the second describes the snapshot, and an empty one ends the file.
const (
	snapshotMagic  = "QUORSNAP"
	snapshotFormat = 1
	preambleBytes  = len(snapshotMagic) + 4
	chunkBytes     = 256 << 10
	lengthBytes    = 4
	maxDescription = wire.MaxConfiguration + 64
)

// snapshotWriter writes a snapshot file. It keeps its first error, so a state machine cannot hide one.
type snapshotWriter struct {
	out io.Writer
	// chunk is room for a length, and then the bytes that wait.
	chunk []byte
	sum   uint32
	err   error
}

func newSnapshotWriter(out io.Writer, description []byte) *snapshotWriter {
	w := &snapshotWriter{out: out, chunk: make([]byte, lengthBytes, lengthBytes+chunkBytes+sumBytes)}
	w.chunk = le.AppendUint32(append(w.chunk, snapshotMagic...), snapshotFormat)
	w.flush()
	w.chunk = append(w.chunk, description...)
	w.flush()
	return w
}

func (w *snapshotWriter) flush() {
	if w.err == nil {
		le.PutUint32(w.chunk, uint32(len(w.chunk)-lengthBytes))
		w.sum = wire.Checksum(w.sum, w.chunk)
		_, w.err = w.out.Write(le.AppendUint32(w.chunk, w.sum))
	}
	w.chunk = w.chunk[:lengthBytes]
}

func (w *snapshotWriter) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) && w.err == nil {
		n := min(len(p)-written, lengthBytes+chunkBytes-len(w.chunk))
		w.chunk = append(w.chunk, p[written:written+n]...)
		written += n
		if len(w.chunk) == lengthBytes+chunkBytes {
			w.flush()
		}
	}
	return written, w.err
}

func (w *snapshotWriter) finish() error {
	if len(w.chunk) > lengthBytes {
		w.flush()
	}
	w.flush()
	return w.err
}

// view says what a snapshotReader hands out.
type view bool

const (
	payloadOnly view = false
	wholeFile   view = true
)

// snapshotReader reads a snapshot file, and hands out no byte before it has verified that byte's chunk.
type snapshotReader struct {
	snapshot core.Snapshot

	in   io.Reader
	view view
	// damaged is what its errors match if the bytes are wrong.
	damaged error

	chunk, ready []byte
	sum          uint32
	err          error
}

func newSnapshotReader(in io.Reader, v view, damaged error) (*snapshotReader, error) {
	r := &snapshotReader{in: in, view: v, damaged: damaged}
	preamble, err := r.next(preambleBytes)
	if err != nil {
		return nil, err
	}
	if len(preamble) != preambleBytes || string(preamble[:len(snapshotMagic)]) != snapshotMagic {
		return nil, r.damage("it is not a snapshot file")
	}
	if format := le.Uint32(preamble[len(snapshotMagic):]); format > snapshotFormat {
		return nil, fmt.Errorf("%w: the snapshot has format %d, not %d", ErrNewerFormat, format, snapshotFormat)
	} else if format != snapshotFormat {
		return nil, r.damage("it has format 0")
	}
	start := slices.Clone(r.chunk)
	description, err := r.next(maxDescription)
	if err != nil {
		return nil, err
	}
	if r.snapshot, err = wire.DecodeSnapshot(description); err != nil {
		return nil, r.damage(err.Error())
	}
	if v == wholeFile {
		r.ready = append(start, r.chunk...)
	}
	return r, nil
}

func (r *snapshotReader) damage(what string) error {
	return fmt.Errorf("%w: snapshot: %s", r.damaged, what)
}

// fill adds to the chunk in steps, so that a false length allocates little.
func (r *snapshotReader) fill(n int) error {
	for n > 0 {
		have, step := len(r.chunk), min(n, chunkBytes+sumBytes)
		r.chunk = slices.Grow(r.chunk, step)[:have+step]
		if _, err := io.ReadFull(r.in, r.chunk[have:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return r.damage("it ends early")
		} else if err != nil {
			return err
		}
		n -= step
	}
	return nil
}

// next reads and verifies a chunk, and gives the bytes inside it.
func (r *snapshotReader) next(limit int) ([]byte, error) {
	r.chunk = r.chunk[:0]
	if err := r.fill(lengthBytes); err != nil {
		return nil, err
	}
	length := le.Uint32(r.chunk)
	if length > uint32(limit) {
		return nil, r.damage(fmt.Sprintf("a chunk claims %d bytes; the limit is %d", length, limit))
	}
	if err := r.fill(int(length) + sumBytes); err != nil {
		return nil, err
	}
	end := len(r.chunk) - sumBytes
	if r.sum = wire.Checksum(r.sum, r.chunk[:end]); r.sum != le.Uint32(r.chunk[end:]) {
		return nil, r.damage("the checksum of a chunk is wrong")
	}
	return r.chunk[lengthBytes:end], nil
}

// advance makes the next chunk ready. With the end marker it gives io.EOF.
func (r *snapshotReader) advance() error {
	inside, err := r.next(chunkBytes)
	if err != nil {
		return err
	}
	if len(inside) == 0 {
		if _, err = io.ReadFull(r.in, make([]byte, 1)); err == nil {
			return r.damage("bytes follow its end")
		} else if !errors.Is(err, io.EOF) {
			return err
		}
		err = io.EOF
	}
	if r.ready = inside; r.view == wholeFile {
		r.ready = r.chunk
	}
	return err
}

func (r *snapshotReader) Read(p []byte) (int, error) {
	if len(r.ready) == 0 && r.err == nil {
		r.err = r.advance()
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
