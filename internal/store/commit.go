package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/internal/core"
)

const (
	// reclaimKeys take a few milliseconds to delete.
	reclaimKeys = 2048

	// bbolt rewrites the last leaf at each append, and splits it only at five keys however large they are, so a
	// large record would be written three or four times. Three empty records after it move it out at once.
	spacers     = 3
	spacerAfter = 8 << 10
)

// change is what one commit does, in the order of the fields.
type change struct {
	identity *core.Identity
	dropAll  bool
	entries  []core.Entry
	compact  uint64
	// snapshot is the index of the durable snapshot.
	snapshot uint64
}

// commit makes the change durable, or leaves everything as it was. Then it deletes some garbage.
func (l *raftLog) commit(c change) error {
	next := l.layout
	h := &next.head
	h.Snapshot = c.snapshot
	if c.identity != nil {
		h.Cluster, h.Ballot = c.identity.Cluster, c.identity.Ballot
	}
	if c.dropAll {
		next.dropSpans(len(next.spans), h.NextKey)
	}
	if len(c.entries) > 0 {
		if len(next.spans) == 0 {
			next.last = c.snapshot
		}
		if first := c.entries[0].Index; first-1 > next.last {
			return fmt.Errorf("entry %d cannot follow entry %d", first, next.last)
		}
		next.makeWay(c.entries)
	}
	// The snapshot's last entry stays, so that Open can tell whether the entries after it belong to it.
	if i := find(next.spans, min(min(c.compact, c.snapshot)+1, c.snapshot)); i > 0 {
		next.dropSpans(i, next.spans[i].key)
	}
	h.Reclaim = next.nextReclaim()
	onlyAppends := *h == l.head && h.Reclaim == 0
	onlyVotes := c.identity != nil && len(c.entries) == 0 && h.FirstKey == l.head.FirstKey
	records, added := pack(h, c.entries)

	var err error
	start := time.Now()
	switch {
	case onlyAppends && len(records) == 1 && l.journal.takes(records[0].Data):
		err, next.journaled = l.journal.append(h.Generation, records[0].Data), append(next.journaled, records[0])
	case onlyVotes && l.journal.free > 0 && len(next.journaled) > 0:
		err = l.transactHeadAlone(&next)
	default:
		err = l.transact(&next, records)
	}
	if err != nil {
		return err
	}
	l.onSync(time.Since(start))
	l.mu.Lock()
	next.spans = append(next.spans, added...)
	l.layout = next
	l.mu.Unlock()
	return l.reclaim()
}

// makeWay drops the spans that entries override whole.
func (y *layout) makeWay(entries []core.Entry) {
	y.spans, y.last = y.spans[:find(y.spans, entries[0].Index-1)+1], entries[len(entries)-1].Index
}

// dropSpans makes garbage of the first spans, and of all else below a key.
func (y *layout) dropSpans(count int, below uint64) {
	bytes := 0
	for _, s := range y.spans[:count] {
		if bytes += s.bytes; bytes >= releaseBytes {
			y.stops, bytes = append(y.stops, s.key+1), 0
		}
	}
	y.head.FirstKey, y.spans = below, y.spans[count:]
}

// nextReclaim bounds the garbage that one commit deletes. bbolt reads all of it, which takes time and memory.
func (y *layout) nextReclaim() uint64 {
	if y.lowestKey >= y.head.FirstKey {
		return 0
	}
	for len(y.stops) > 0 && y.stops[0] <= y.lowestKey {
		y.stops = y.stops[1:]
	}
	below := min(y.head.FirstKey, y.lowestKey+reclaimKeys)
	if len(y.stops) > 0 {
		return min(below, y.stops[0])
	}
	return below
}

// pack turns entries into records, and moves the head past them.
func pack(h *head, entries []core.Entry) (records []*raft.Log, spans []span) {
	for len(entries) > 0 {
		record, rest := packOne(h, entries)
		records, spans = append(records, record), append(spans, span{entries[0].Index, record.Index, len(record.Data)})
		entries = rest
	}
	return records, spans
}

func packOne(h *head, entries []core.Entry) (record *raft.Log, rest []core.Entry) {
	record = &raft.Log{Index: h.NextKey}
	record.Data, h.LastSum, rest = encodeRecord(h.NextKey, h.LastSum, entries)
	h.NextKey++
	return record, rest
}

// transact stores the head, the journal's records and the new ones in one transaction, which empties the journal.
func (l *raftLog) transact(next *layout, records []*raft.Log) error {
	h := next.head
	garbage := func(r *raft.Log) bool { return r.Index < h.FirstKey }
	all := slices.DeleteFunc(slices.Concat(next.journaled, records), garbage)
	size := 0
	for _, r := range all[max(len(all)-spacers-1, 0):] {
		size += len(r.Data)
	}
	for i := 0; i < spacers && size >= spacerAfter; i++ {
		spacer, _ := packOne(&h, nil)
		all = append(all, spacer)
	}
	h.Generation++
	switch err := l.bolt.put(all, &h); {
	case err == nil:
		next.head, next.journaled, l.journal.free = h, nil, journalSectors
		return nil
	case errors.Is(err, ErrFull) && len(records) == 0 && len(all) > 0:
		return l.transactHeadAlone(next)
	default:
		return err
	}
}

// transactHeadAlone leaves the journal as it is, so that a vote need not wait for its records, nor a compaction
// find room for them.
func (l *raftLog) transactHeadAlone(next *layout) error {
	first, h := next.journaled[0], next.head
	h.NextKey, h.LastSum = first.Index, le.Uint32(first.Data)
	h.FirstKey, h.Reclaim = min(h.FirstKey, first.Index), min(h.Reclaim, first.Index)
	next.head.Reclaim = h.Reclaim
	return l.bolt.put(nil, &h)
}

func (l *raftLog) reclaim() error {
	if l.head.Reclaim <= l.lowestKey {
		return nil
	}
	start := time.Now()
	err := l.bolt.deleteBelow(l.head.Reclaim)
	if err == nil {
		l.lowestKey = l.head.Reclaim
		l.onSync(time.Since(start))
	} else if errors.Is(err, ErrFull) {
		return nil // The next commit tries again.
	}
	return err
}
