package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"sort"
	"sync"
	"time"

	"quorate.dev/quorate/internal/core"
)

// raftLog is the identity and the entries. One goroutine at a time may commit, while any number read.
type raftLog struct {
	bolt    *boltFile
	journal journal
	onSync  func(time.Duration)
	// mu guards layout against readers. The committer reads it without, and never holds mu across I/O.
	mu sync.Mutex
	layout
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
	h := head{Format: logFormat, FirstKey: 1, NextKey: 1, Generation: 1}
	for h.ID == 0 {
		var id [8]byte
		rand.Read(id[:])
		h.ID = core.ID(le.Uint64(id[:]))
	}
	bolt, err := openBolt(file.Name())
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

func (l *raftLog) get(key uint64) ([]byte, error) {
	l.mu.Lock()
	journaled := l.journaled
	l.mu.Unlock()
	if len(journaled) > 0 && key >= journaled[0].Index {
		return journaled[key-journaled[0].Index].Data, nil
	}
	return l.bolt.get(key)
}

func (l *raftLog) read(at span, last uint64) ([]core.Entry, error) {
	data, err := l.get(at.key)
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

func (l *raftLog) close() (err error) {
	if l.bolt != nil {
		err = l.bolt.close()
	}
	if l.journal.file != nil {
		err = errors.Join(err, l.journal.file.Close())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.journaled = nil
	return err
}
