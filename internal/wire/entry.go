package wire

import (
	"encoding/binary"

	"quorate.dev/quorate/internal/core"
)

const (
	// hasOrigin shares a byte with the entry's kind.
	hasOrigin = 0x80
	// smallestEntry is a kind, a position, an empty payload and a checksum.
	smallestEntry = 1 + 10 + 1 + 4
)

// AppendEntry appends one entry and its checksum.
func AppendEntry(dst []byte, e *core.Entry) []byte {
	start := len(dst)
	if e.Origin == (core.Origin{}) {
		dst = appendPosition(append(dst, byte(e.Kind)), e.Position)
	} else {
		dst = appendPosition(append(dst, byte(e.Kind)|hasOrigin), e.Position)
		dst = appendOrigin(dst, e.Origin)
	}
	if e.Kind == core.EntryConfiguration {
		return seal(appendConfiguration(dst, e.Configuration), start)
	}
	return seal(appendBytes(dst, e.Data), start)
}

// DecodeEntry reads one entry from the front of the data, and gives what follows it.
func DecodeEntry(data []byte) (entry core.Entry, rest []byte, err error) {
	r := reader{rest: data}
	if r.entry(&entry); r.err != nil {
		return core.Entry{}, nil, r.err
	}
	return entry, r.rest, nil
}

func (r *reader) entry(e *core.Entry) {
	start := r.rest
	kind := r.byte()
	e.Kind = core.EntryKind(kind &^ hasOrigin)
	e.Position = r.position()
	if kind&hasOrigin != 0 {
		e.Origin = r.origin()
	}
	payload := r.bytes()
	r.unseal(start, "an entry")
	switch {
	case r.err != nil:
	case e.Kind == core.EntryCommand && len(payload) > core.MaxCommand:
		r.fail("entry %d holds %d bytes; the limit is %d", e.Index, len(payload), core.MaxCommand)
	case e.Kind == core.EntryCommand:
		e.Data = payload
	case e.Kind != core.EntryBarrier && e.Kind != core.EntryConfiguration:
		r.fail("entry %d is of unknown kind %d", e.Index, e.Kind)
	case kind&hasOrigin != 0:
		r.fail("entry %d has an origin and is not a command", e.Index)
	case e.Kind == core.EntryConfiguration:
		e.Configuration = r.configuration(payload)
	case len(payload) != 0:
		r.fail("entry %d is a barrier that holds data", e.Index)
	}
}

// AppendSnapshot appends the description of a snapshot, and its checksum.
func AppendSnapshot(dst []byte, s *core.Snapshot) []byte {
	start := len(dst)
	dst = binary.AppendUvarint(appendPosition(dst, s.Position), s.ConfigurationIndex)
	return seal(appendConfiguration(dst, s.Configuration), start)
}

// DecodeSnapshot reads exactly what AppendSnapshot wrote. The zero Snapshot is never stored or sent, and is refused.
func DecodeSnapshot(data []byte) (core.Snapshot, error) {
	r := reader{rest: data}
	snapshot := r.snapshot()
	if len(r.rest) != 0 {
		r.fail("%d bytes follow the description of a snapshot", len(r.rest))
	}
	if r.err != nil {
		return core.Snapshot{}, r.err
	}
	return *snapshot, nil
}

func (r *reader) snapshot() *core.Snapshot {
	start := r.rest
	s := &core.Snapshot{Position: r.position(), ConfigurationIndex: r.uvarint()}
	payload := r.bytes()
	r.unseal(start, "the description of a snapshot")
	switch {
	case r.err != nil:
	case s.Index == 0 || s.ConfigurationIndex > s.Index:
		r.fail("a snapshot at index %d has its configuration at index %d", s.Index, s.ConfigurationIndex)
	default:
		s.Configuration = r.configuration(payload)
	}
	return s
}
