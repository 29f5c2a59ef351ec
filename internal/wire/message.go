package wire

import (
	"encoding/binary"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// A message says which of its fields are not zero, and holds only those. The values are sent.
const (
	withPosition = 1 << iota
	withIndex
	withCommit
	withApplied
	withRound
	withEntries
	withProbe
	withRefused
	withDraining
	withOrigin
	withLeader
	withVersions
	withSnapshot

	knownFields = withSnapshot<<1 - 1
)

// AppendMessages appends the messages, without Cluster, From and To: the connection knows those.
// The results of several calls may be joined, and decoded as one.
func AppendMessages(dst []byte, messages []core.Message) []byte {
	for i := range messages {
		dst = appendMessage(dst, &messages[i])
	}
	return dst
}

// DecodeMessages reads what AppendMessages wrote: all of it, or an error.
func DecodeMessages(data []byte) ([]core.Message, error) {
	r := reader{rest: data}
	var messages []core.Message
	for len(r.rest) > 0 {
		messages = append(messages, core.Message{})
		r.message(&messages[len(messages)-1])
	}
	if r.err != nil {
		return nil, r.err
	}
	return messages, nil
}

func bit(field uint64, set bool) uint64 {
	if set {
		return field
	}
	return 0
}

func fieldsOf(m *core.Message) uint64 {
	return bit(withPosition, m.Position != core.Position{}) |
		bit(withIndex, m.Index != 0) |
		bit(withCommit, m.Commit != 0) |
		bit(withApplied, m.Applied != 0) |
		bit(withRound, m.Round != 0) |
		bit(withEntries, len(m.Entries) != 0) |
		bit(withProbe, m.Probe) |
		bit(withRefused, m.Refused) |
		bit(withDraining, m.Draining) |
		bit(withOrigin, m.Origin != core.Origin{}) |
		bit(withLeader, m.Leader != 0) |
		bit(withVersions, m.Versions != membership.Versions{}) |
		bit(withSnapshot, m.Snapshot != nil)
}

func appendMessage(dst []byte, m *core.Message) []byte {
	start, fields := len(dst), fieldsOf(m)
	dst = appendBallot(binary.AppendUvarint(append(dst, byte(m.Kind)), fields), m.Ballot)
	if fields&withPosition != 0 {
		dst = appendPosition(dst, m.Position)
	}
	for _, number := range [...]uint64{m.Index, m.Commit, m.Applied, m.Round, uint64(len(m.Entries))} {
		if number != 0 {
			dst = binary.AppendUvarint(dst, number)
		}
	}
	if fields&withOrigin != 0 {
		dst = appendOrigin(dst, m.Origin)
	}
	if fields&withLeader != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(m.Leader))
	}
	if fields&withVersions != 0 {
		dst = binary.LittleEndian.AppendUint32(dst, m.Versions.Protocol)
		dst = binary.LittleEndian.AppendUint32(dst, m.Versions.Application)
	}
	dst = seal(dst, start)
	for i := range m.Entries {
		dst = AppendEntry(dst, &m.Entries[i])
	}
	if m.Snapshot != nil {
		dst = AppendSnapshot(dst, m.Snapshot)
	}
	return dst
}

func (r *reader) message(m *core.Message) {
	start := r.rest
	m.Kind = core.MessageKind(r.byte())
	fields := r.uvarint()
	number := func(field uint64) uint64 {
		if fields&field == 0 {
			return 0
		}
		return r.uvarint()
	}
	m.Ballot = r.ballot()
	if fields&withPosition != 0 {
		m.Position = r.position()
	}
	m.Index, m.Commit, m.Applied, m.Round = number(withIndex), number(withCommit), number(withApplied), number(withRound)
	entries := number(withEntries)
	m.Probe, m.Refused, m.Draining = fields&withProbe != 0, fields&withRefused != 0, fields&withDraining != 0
	if fields&withOrigin != 0 {
		m.Origin = r.origin()
	}
	if fields&withLeader != 0 {
		m.Leader = core.ID(r.fixed64())
	}
	if fields&withVersions != 0 {
		m.Versions = membership.Versions{Protocol: r.fixed32(), Application: r.fixed32()}
	}
	r.unseal(start, "a message")

	switch {
	case m.Kind == 0 || m.Kind > core.LastMessageKind:
		r.fail("a message is of unknown kind %d", m.Kind)
	case fields&^knownFields != 0:
		r.fail("a message has unknown fields %#x", fields&^knownFields)
	case entries > uint64(len(r.rest)/smallestEntry):
		r.fail("%d entries cannot fit in %d bytes", entries, len(r.rest))
	case entries > 0:
		m.Entries = make([]core.Entry, entries)
		for i := 0; i < len(m.Entries) && r.err == nil; i++ {
			r.entry(&m.Entries[i])
		}
	}
	if fields&withSnapshot != 0 {
		m.Snapshot = r.snapshot()
	}
}
