package store

import (
	"encoding/binary"
	"fmt"
	"math"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	logFormat = 1
	// headKey sorts last, so the head shares a page with the newest records and costs a commit nothing.
	headKey = math.MaxUint64
	// recordBytes is where a record is closed. bbolt costs per key, and a reader decodes a record whole.
	recordBytes = 256 << 10
	sumBytes    = 4
)

var le = binary.LittleEndian

// head is rewritten in every transaction. It holds the identity, and says what else must be there.
type head struct {
	Format  uint32
	ID      core.ID
	Cluster membership.ClusterID
	Ballot  core.Ballot
	// The log is the records from FirstKey up to, but without, NextKey. Lower keys are garbage.
	FirstKey, NextKey uint64
	// LastSum is the checksum of the record before NextKey. Each record holds that of the one before it.
	LastSum uint32
	// Snapshot is an index that the stored snapshot has reached.
	Snapshot uint64
	// Transaction is bbolt's number for the commit. Freed pages keep older heads, and one flipped pointer
	// leads to them.
	Transaction uint64
	// Reclaim, unless zero, announces one more transaction, which deletes the keys below it.
	Reclaim uint64
	// Generation is that of the journal's records, which go on from NextKey.
	Generation uint64
}

func (h *head) identity() core.Identity {
	return core.Identity{ID: h.ID, Cluster: h.Cluster, Ballot: h.Ballot}
}

// seal appends a checksum that also covers the key, and gives that checksum.
func seal(key uint64, body []byte) ([]byte, uint32) {
	sum := checksum(key, body)
	return le.AppendUint32(body, sum), sum
}

func unseal(key uint64, data []byte) (body []byte, sum uint32, ok bool) {
	if len(data) < sumBytes {
		return nil, 0, false
	}
	body, sum = data[:len(data)-sumBytes], le.Uint32(data[len(data)-sumBytes:])
	return body, sum, sum == checksum(key, body)
}

func checksum(key uint64, body []byte) uint32 {
	return wire.Checksum(wire.Checksum(0, le.AppendUint64(nil, key)), body)
}

func (h *head) encode() []byte {
	body, err := binary.Append(nil, le, h)
	if err != nil {
		panic(err) // Every field has a fixed size.
	}
	data, _ := seal(headKey, body)
	return data
}

func decodeHead(data []byte) (head, error) {
	body, _, ok := unseal(headKey, data)
	if !ok || len(body) < 4 {
		return head{}, corrupt("the checksum of the member's identity is wrong")
	}
	if format := le.Uint32(body); format > logFormat {
		return head{}, fmt.Errorf("%w: the log has format %d, not %d", ErrNewerFormat, format, logFormat)
	}
	var h head
	n, err := binary.Decode(body, le, &h)
	if err != nil || n != len(body) || h.Format != logFormat || h.ID == 0 || h.Generation == 0 || h.FirstKey > h.NextKey {
		return head{}, corrupt("the member's identity is malformed")
	}
	return h, nil
}

// record holds consecutive entries, and is never changed. It overrides what earlier records hold from its first
// index on, so replacing a suffix is one more append. A record with no entries overrides nothing.
type record struct {
	previousSum, sum uint32
	entries          []core.Entry
}

// encodeRecord takes as many entries as fit, at least one, and gives the rest.
func encodeRecord(key uint64, previousSum uint32, entries []core.Entry) (data []byte, sum uint32, rest []core.Entry) {
	taken, size := 0, 0
	for taken < len(entries) && (taken == 0 || size+entries[taken].Size() <= recordBytes) {
		size += entries[taken].Size()
		taken++
	}
	data = le.AppendUint32(make([]byte, 0, size+2*sumBytes), previousSum)
	for i := range taken {
		data = wire.AppendEntry(data, &entries[i])
	}
	data, sum = seal(key, data)
	return data, sum, entries[taken:]
}

func decodeRecord(key uint64, data []byte) (record, error) {
	body, sum, ok := unseal(key, data)
	if !ok || len(body) < sumBytes {
		return record{}, corrupt("the checksum of log record %d is wrong", key)
	}
	r := record{previousSum: le.Uint32(body), sum: sum}
	for rest := body[sumBytes:]; len(rest) > 0; {
		entry, after, err := wire.DecodeEntry(rest)
		if err != nil {
			return record{}, corrupt("log record %d: %v", key, err)
		}
		r.entries, rest = append(r.entries, entry), after
	}
	if !consecutive(r.entries) {
		return record{}, corrupt("the entries of log record %d are out of order", key)
	}
	return r, nil
}

func consecutive(entries []core.Entry) bool {
	for i := range entries {
		if entries[i].Index == 0 || entries[i].Index != entries[0].Index+uint64(i) {
			return false
		}
	}
	return true
}

// checkStorable refuses entries that could be written and not read back.
func checkStorable(entries []core.Entry) error {
	if !consecutive(entries) {
		return fmt.Errorf("the entries from %d on are not consecutive", entries[0].Index)
	}
	for i := range entries {
		if e := &entries[i]; e.Kind != core.EntryCommand || len(e.Data) > core.MaxCommand {
			if _, _, err := wire.DecodeEntry(wire.AppendEntry(nil, e)); err != nil {
				return fmt.Errorf("entry %d cannot be stored: %w", e.Index, err)
			}
		}
	}
	return nil
}
