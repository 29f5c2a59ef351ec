// Package wire turns the core's entries, snapshot descriptions and messages into bytes and back, for peers
// and for the disk. docs/formats.md gives the layout.
//
// Every byte is under a checksum. A decoder takes any input, and allocates in proportion to it. The Data of a
// decoded entry shares the input's memory, so the input must not be changed or reused.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"quorate.dev/quorate/internal/core"
)

// ErrMalformed is matched by every error of a decoder.
var ErrMalformed = errors.New("malformed data")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum continues a CRC-32C, which starts from 0.
func Checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// seal appends the checksum of everything from start on.
func seal(dst []byte, start int) []byte {
	return binary.LittleEndian.AppendUint32(dst, Checksum(0, dst[start:]))
}

func appendBytes(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

func appendBallot(dst []byte, b core.Ballot) []byte {
	return binary.LittleEndian.AppendUint64(binary.AppendUvarint(dst, b.Round), uint64(b.Owner))
}

func appendPosition(dst []byte, p core.Position) []byte {
	return appendBallot(binary.AppendUvarint(dst, p.Index), p.Ballot)
}

func appendOrigin(dst []byte, o core.Origin) []byte {
	return binary.AppendUvarint(binary.LittleEndian.AppendUint64(dst, o.Boot), o.Sequence)
}

// reader keeps its first error, and gives zeros from then on.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
	}
	r.rest = nil
}

// take caps what it returns, so that appending to it cannot overwrite what follows.
func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail("it ends early")
	}
	if n == 0 || r.err != nil {
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) fixed32() uint32 {
	if b := r.take(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (r *reader) fixed64() uint64 {
	if b := r.take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (r *reader) uvarint() uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail("a number is cut short or too large")
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *reader) bytes() []byte { return r.take(r.uvarint()) }

func (r *reader) ballot() core.Ballot {
	return core.Ballot{Round: r.uvarint(), Owner: core.ID(r.fixed64())}
}

func (r *reader) position() core.Position {
	return core.Position{Index: r.uvarint(), Ballot: r.ballot()}
}

func (r *reader) origin() core.Origin {
	return core.Origin{Boot: r.fixed64(), Sequence: r.uvarint()}
}

// unseal checks the checksum of what was read since r.rest was start.
func (r *reader) unseal(start []byte, what string) {
	if sum := Checksum(0, start[:len(start)-len(r.rest)]); r.fixed32() != sum {
		r.fail("the checksum of %s is wrong", what)
	}
}
