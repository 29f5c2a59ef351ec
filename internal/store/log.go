package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"sort"
	"sync"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/internal/core"
)

const (
	// reclaimKeys bounds the garbage that one commit deletes, to a few milliseconds of work.
	reclaimKeys = 2048

	// bbolt rewrites the last leaf at each append, and splits it only at five keys however large they are, so a
	// large record would be written three or four times. Three empty records after it move it out at once.
	spacers     = 3
	spacerAfter = 8 << 10
)

// raftLog is the identity and the entries. One goroutine at a time may commit, while any number read.
type raftLog struct {
	bolt *boltFile
	// mu guards layout against readers. The committer reads it without, and never holds mu across I/O.
	mu sync.Mutex
	layout
}

// change is what one transaction does, in the order of the fields.
type change struct {
	identity *core.Identity
	dropAll  bool
	entries  []core.Entry
	compact  uint64
	// snapshot is the index of the durable snapshot.
	snapshot uint64
}

// createLog makes a new member.
func createLog(dir *directory) (err error) {
	file, err := dir.createPartial()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeIfPresent(file.Name())) }()
	if err := file.Close(); err != nil {
		return err
	}
	h := head{Format: logFormat, FirstKey: 1, NextKey: 1}
	for h.ID == 0 {
		var id [8]byte
		rand.Read(id[:])
		h.ID = core.ID(le.Uint64(id[:]))
	}
	bolt, err := openBolt(file.Name(), nil)
	if err != nil {
		return err
	}
	if err := errors.Join(bolt.put(nil, &h), bolt.close()); err != nil {
		return err
	}
	return dir.publish(file.Name(), logName)
}

// find gives the last span that begins at or before the index, or -1.
func find(spans []span, index uint64) int {
	return sort.Search(len(spans), func(i int) bool { return spans[i].first > index }) - 1
}

// commit makes the change durable, or leaves everything as it was. Then it deletes some garbage.
func (l *raftLog) commit(c change) error {
	h, kept, last := l.head, l.spans, l.last
	h.Snapshot = c.snapshot
	if c.identity != nil {
		h.Cluster, h.Ballot = c.identity.Cluster, c.identity.Ballot
	}
	if c.dropAll {
		h.FirstKey, kept = h.NextKey, nil
	}
	if len(c.entries) > 0 {
		if len(kept) == 0 {
			last = c.snapshot
		}
		if first := c.entries[0].Index; first-1 > last {
			return fmt.Errorf("entry %d cannot follow entry %d", first, last)
		}
		kept, last = kept[:find(kept, c.entries[0].Index-1)+1], c.entries[len(c.entries)-1].Index
	}
	// The snapshot's last entry stays, so that Open can tell whether the entries after it belong to it.
	if i := find(kept, min(min(c.compact, c.snapshot)+1, c.snapshot)); i > 0 {
		h.FirstKey, kept = kept[i].key, kept[i:]
	}
	records, added := pack(&h, c.entries)
	h.Reclaim = 0
	if l.lowestKey < h.FirstKey {
		h.Reclaim = min(h.FirstKey, l.lowestKey+reclaimKeys)
	}
	if err := l.bolt.put(records, &h); err != nil {
		return err
	}
	l.mu.Lock()
	l.head, l.spans, l.last = h, append(kept, added...), last
	l.mu.Unlock()
	return l.reclaim()
}

// pack turns entries into records, and moves the head past them.
func pack(h *head, entries []core.Entry) (records []*raft.Log, spans []span) {
	size := 0
	add := func() {
		var data []byte
		data, h.LastSum, entries = encodeRecord(h.NextKey, h.LastSum, entries)
		records = append(records, &raft.Log{Index: h.NextKey, Data: data})
		h.NextKey++
		size += len(data)
	}
	for len(entries) > 0 {
		spans = append(spans, span{first: entries[0].Index, key: h.NextKey})
		add()
	}
	if size >= spacerAfter {
		for range spacers {
			add()
		}
	}
	return records, spans
}

func (l *raftLog) reclaim() error {
	if l.head.Reclaim == 0 {
		return nil
	}
	err := l.bolt.deleteBelow(l.head.Reclaim)
	if err == nil {
		l.lowestKey = l.head.Reclaim
	} else if errors.Is(err, ErrFull) {
		return nil // The next commit tries again.
	}
	return err
}

// locate gives the record that holds the index, or else the first that is later, and its last index that counts.
func (l *raftLog) locate(index uint64) (at span, last uint64, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.spans) == 0 || index > l.last {
		return span{}, 0, false
	}
	i := max(find(l.spans, index), 0)
	if i+1 < len(l.spans) {
		return l.spans[i], l.spans[i+1].first - 1, true
	}
	return l.spans[i], l.last, true
}

func (l *raftLog) read(at span, last uint64) ([]core.Entry, error) {
	data, err := l.bolt.get(at.key)
	if err != nil {
		return nil, err
	}
	r, err := decodeRecord(at.key, data)
	if err != nil {
		return nil, err
	}
	if last-at.first >= uint64(len(r.entries)) || r.entries[0].Index != at.first {
		return nil, corrupt("log record %d does not hold entries %d to %d", at.key, at.first, last)
	}
	return r.entries[:last-at.first+1], nil
}

func (l *raftLog) entries(from uint64) iter.Seq2[core.Entry, error] {
	return func(yield func(core.Entry, error) bool) {
		for next, begun := from, false; ; {
			at, last, found := l.locate(next)
			if !found {
				return
			}
			if begun && at.first > next {
				yield(core.Entry{}, fmt.Errorf("entry %d was compacted while the log was being read", next))
				return
			}
			entries, err := l.read(at, last)
			if err != nil {
				if now, _, _ := l.locate(next); now != at {
					continue // A commit has deleted the record meanwhile.
				}
				yield(core.Entry{}, err)
				return
			}
			for _, entry := range entries[max(next, at.first)-at.first:] {
				if !yield(entry, nil) {
					return
				}
			}
			next, begun = last+1, true
		}
	}
}
