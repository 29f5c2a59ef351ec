package store

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
)

// span finds a record. Its entries count from first up to the next span's first.
type span struct {
	first, key uint64
	bytes      int
}

// layout says what the log holds, and where.
type layout struct {
	head  head
	spans []span
	// last is the index of the last entry, if there are spans.
	last uint64
	// lowestKey is where the garbage begins.
	lowestKey uint64
	// stops are keys that cut the garbage into pieces of about releaseBytes.
	stops []uint64
	// journaled are the last records, which only the journal holds. The head here counts them in.
	journaled []*raft.Log
}

// scanLogFiles verifies the log and its journal, and changes nothing.
func scanLogFiles(dir *directory) (layout, error) {
	file, err := os.Open(dir.join(logName))
	if err != nil {
		return layout{}, err
	}
	var found layout
	info, err := file.Stat()
	if err == nil {
		found, err = scanLog(file, info.Size())
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return found, err
	}
	records, err := readJournalFile(dir.join(journalName), found.head.Generation)
	for i := 0; i < len(records) && err == nil; i++ {
		err = found.replay(records[i])
	}
	return found, err
}

// replay adds a record of the journal.
func (y *layout) replay(data []byte) error {
	key := y.head.NextKey
	r, err := decodeRecord(key, data)
	switch {
	case err != nil:
		return err
	case r.previousSum != y.head.LastSum || len(r.entries) == 0 || len(y.spans) > 0 && r.entries[0].Index-1 > y.last:
		return corrupt("log record %d, in the journal, does not follow the one before", key)
	}
	y.makeWay(r.entries)
	y.spans, y.journaled = append(y.spans, span{r.entries[0].Index, key, len(data)}), append(y.journaled, &raft.Log{Index: key, Data: data})
	y.head.NextKey, y.head.LastSum = key+1, r.sum
	return nil
}

// scanLog verifies a whole log file, and changes nothing. It gives the head even on failure, if it got that far.
func scanLog(file io.ReaderAt, size int64) (layout, error) {
	newer, older, damage := readMetas(file)
	if newer.pages == 0 && damage != nil {
		return layout{}, damage
	}
	s := scanner{decoder: codec.NewDecoderBytes(nil, &codec.MsgpackHandle{})}
	err := walkLog(file, size, newer, s.visit)
	slices.Reverse(s.spans)
	slices.Reverse(s.stops)
	switch h := s.head; {
	case errors.Is(err, ErrNewerFormat):
	case damage != nil:
		err = damage
	case err != nil:
	case h.ID == 0:
		err = corrupt("the member's identity is missing")
	case s.wantKey != h.FirstKey:
		err = corrupt("log record %d is missing", s.wantKey-1)
	case !s.headIsCurrent(newer, older):
		err = corrupt("the log is that of commit %d, and should be that of %d", h.Transaction, newer.transaction)
	}
	return s.layout, err
}

// scanner meets the head first, and then the records from the newest back.
type scanner struct {
	layout
	decoder *codec.Decoder
	// The next record must have the key before wantKey, and wantSum for its checksum.
	wantKey uint64
	wantSum uint32
	// garbageBytes have been met since the last stop.
	garbageBytes int
}

// headIsCurrent allows for the two transactions that cannot write a head: a deletion, and the empty one that
// raft-boltdb commits on opening.
func (s *scanner) headIsCurrent(newer, older meta) bool {
	h := s.head
	return h.Transaction == newer.transaction ||
		h.Transaction+1 == newer.transaction && h.Reclaim != 0 && s.lowestKey >= h.Reclaim ||
		h.Transaction < newer.transaction && newer.root == older.root
}

func (s *scanner) visit(e element) error {
	if len(e.key) != 8 {
		return corrupt("a key of the log has %d bytes", len(e.key))
	}
	key := binary.BigEndian.Uint64(e.key)
	switch {
	case key == headKey:
	case s.head.ID == 0:
		return corrupt("the member's identity is missing")
	case key < s.head.FirstKey:
		s.lowestKey = key
		if s.garbageBytes += len(e.value); s.garbageBytes >= releaseBytes {
			s.stops, s.garbageBytes = append(s.stops, key), 0
		}
		return nil
	case key != s.wantKey-1:
		return corrupt("log record %d is missing", s.wantKey-1)
	}
	var stored raft.Log
	s.decoder.ResetBytes(e.value)
	if err := s.decoder.Decode(&stored); err != nil {
		return corrupt("the wrapping of log record %d is damaged", key)
	}
	if key != headKey {
		return s.visitRecord(key, stored.Data)
	}
	h, err := decodeHead(stored.Data)
	s.head, s.wantKey, s.wantSum, s.lowestKey = h, h.NextKey, h.LastSum, h.FirstKey
	return err
}

func (s *scanner) visitRecord(key uint64, data []byte) error {
	r, err := decodeRecord(key, data)
	if err != nil {
		return err
	}
	if r.sum != s.wantSum {
		return corrupt("log record %d is from another commit", key)
	}
	s.wantKey, s.wantSum = key, r.previousSum
	if len(r.entries) == 0 {
		return nil
	}
	first, last := r.entries[0].Index, r.entries[len(r.entries)-1].Index
	if len(s.spans) == 0 {
		s.last = last
	} else if following := s.spans[len(s.spans)-1].first; following <= first {
		return nil // It was overridden whole.
	} else if following-1 > last {
		return corrupt("the log lacks entries %d to %d", last+1, following-1)
	}
	s.spans = append(s.spans, span{first, key, len(data)})
	return nil
}
