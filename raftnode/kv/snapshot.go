package kv

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"quorate.dev/quorate/raftnode"
)

// A snapshot is the magic, a byte for its format, four numbers (quota, time to keep history, revision, compacted
// revision), and items that each start with a tag. Equal stores give equal bytes. The node adds the checksum.
const (
	snapshotMagic  = "quorate-kv"
	snapshotFormat = 1
	snapshotBuffer = 256 << 10
)

// A record is stored as the lengths of its key and value, as uvarints, and then its bytes.
const (
	// tagBase: a record from before the compacted revision that can still be read. These come first, by key.
	tagBase = 1
	// tagEvent: a record of the compacted revision or a later one, in the order of writing.
	tagEvent = 2
	// tagEnd closes the snapshot.
	tagEnd = 3
	// tagLease: three numbers, the id, the time to live and the index of the last renewal. By id, after the records.
	tagLease = 4
	// tagURL: two numbers, a member's id and a length, and then its client URL. By id, after the leases.
	tagURL = 5
)

func (s *state) save(w io.Writer) error {
	out := bufio.NewWriterSize(w, snapshotBuffer)
	header := append([]byte(snapshotMagic), snapshotFormat)
	header = appendNumbers(header, s.settings.Quota, int64(s.settings.KeepHistory), s.revision, s.compacted)
	if _, err := out.Write(header); err != nil {
		return err
	}
	if err := s.saveRecords(out, s.revision); err != nil {
		return err
	}
	// The writer keeps its first error for Flush.
	s.leases.byID.Scan(func(l lease) bool {
		_, err := out.Write(appendNumbers(append(out.AvailableBuffer(), tagLease), l.id, l.ttl, l.renewed))
		return err == nil
	})
	for _, id := range slices.Sorted(maps.Keys(s.urls)) {
		if _, err := out.Write(append(appendNumbers([]byte{tagURL}, int64(id), int64(len(s.urls[id]))), s.urls[id]...)); err != nil {
			return err
		}
	}
	if err := out.WriteByte(tagEnd); err != nil {
		return err
	}
	return out.Flush()
}

// saveRecords writes all that are kept, up to a revision.
func (s *state) saveRecords(out *bufio.Writer, revision int64) error {
	for r := range s.records(everyKey, s.compacted) {
		if r.modified() < s.compacted {
			if err := saveRecord(out, tagBase, r); err != nil {
				return err
			}
		}
	}
	for position, end := s.history.after(s.compacted-1), s.history.after(revision); position < end; position++ {
		if err := saveRecord(out, tagEvent, s.history.at(position).record); err != nil {
			return err
		}
	}
	return nil
}

func saveRecord(out *bufio.Writer, tag byte, r record) error {
	head := binary.AppendUvarint(append(out.AvailableBuffer(), tag), uint64(len(r)))
	if _, err := out.Write(binary.AppendUvarint(head, uint64(len(r.value())))); err != nil {
		return err
	}
	_, err := out.Write(r[:cap(r)])
	return err
}

func load(snapshot io.Reader) (*state, error) {
	s := newState()
	revision, err := s.decode(snapshot, s.loadBase, s.loadEvent)
	if err != nil {
		return nil, err
	}
	s.revision = revision
	s.compact(s.compacted)
	return s, nil
}

// decode checks the order of the records, gives them to base and event, and takes all else into the state.
func (s *state) decode(snapshot io.Reader, base func(record), event func(record) (fits bool)) (revision int64, err error) {
	in := bufio.NewReaderSize(snapshot, snapshotBuffer)
	var lastBase record
	reached, anyEvent := int64(1), false
	if revision, err = s.loadHeader(in); err == nil {
		err = s.loadItems(in, func(r record) bool {
			if anyEvent || r.version() < 1 || r.modified() >= s.compacted || lastBase != nil && bytes.Compare(lastBase, r) >= 0 {
				return false
			}
			lastBase = r
			base(r)
			return true
		}, func(r record) bool {
			inOrder := r.modified() >= max(s.compacted, reached, 2) && r.version() >= 0
			reached, anyEvent = r.modified(), true
			return inOrder && event(r)
		})
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return 0, err
	}
	if _, err := in.ReadByte(); !errors.Is(err, io.EOF) {
		return 0, cmp.Or(err, fmt.Errorf("%w: data follows its end", errMalformed))
	}
	// After a recovery, no event has the revision, which is then the compacted one.
	if reached != revision && (reached > revision || revision != s.compacted) {
		return 0, fmt.Errorf("%w: its history ends at revision %d, not %d", errMalformed, reached, revision)
	}
	return revision, nil
}

func (s *state) loadHeader(in io.Reader) (revision int64, err error) {
	start := make([]byte, len(snapshotMagic)+1)
	if _, err := io.ReadFull(in, start); err != nil {
		return 0, err
	}
	format, ours := bytes.CutPrefix(start, []byte(snapshotMagic))
	if !ours || format[0] < snapshotFormat {
		return 0, errors.New("it is not a key-value store's")
	}
	if format[0] > snapshotFormat {
		return 0, fmt.Errorf("it has format %d, not %d: %w", format[0], snapshotFormat, errNewer)
	}
	var numbers struct{ Quota, KeepHistory, Revision, Compacted int64 }
	if err := binary.Read(in, binary.LittleEndian, &numbers); err != nil {
		return 0, err
	}
	if numbers.Quota <= 0 || numbers.KeepHistory <= 0 || numbers.Compacted < neverCompacted ||
		numbers.Compacted > numbers.Revision {
		return 0, fmt.Errorf("%w: its header reads %+v", errMalformed, numbers)
	}
	s.settings, s.compacted = Settings{numbers.Quota, time.Duration(numbers.KeepHistory)}, numbers.Compacted
	return numbers.Revision, nil
}

func (s *state) loadItems(in *bufio.Reader, base, event func(record) bool) error {
	for {
		tag, err := in.ReadByte()
		if err != nil || tag == tagEnd {
			return err
		}
		switch tag {
		case tagBase:
			err = loadInto(in, base)
		case tagEvent:
			err = loadInto(in, event)
		case tagLease:
			err = s.loadLease(in)
		case tagURL:
			err = s.loadURL(in)
		default:
			err = fmt.Errorf("it has an item of kind %d: %w", tag, errNewer)
		}
		if err != nil {
			return err
		}
	}
}

func (s *state) loadLease(in io.Reader) error {
	var l struct{ ID, TTL, Renewed int64 }
	if err := binary.Read(in, binary.LittleEndian, &l); err != nil {
		return err
	}
	if !validLease(l.ID, l.TTL) {
		return fmt.Errorf("%w: a lease reads %+v", errMalformed, l)
	}
	s.startLease(l.ID, l.TTL, l.Renewed)
	return nil
}

func (s *state) loadURL(in io.Reader) error {
	var head struct{ Member, Size uint64 }
	if err := binary.Read(in, binary.LittleEndian, &head); err != nil {
		return err
	}
	if head.Size > raftnode.MaxCommand {
		return fmt.Errorf("%w: a URL has %d bytes", errMalformed, head.Size)
	}
	url := make([]byte, head.Size)
	_, err := io.ReadFull(in, url)
	s.urls[head.Member] = string(url)
	return err
}

func loadInto(in *bufio.Reader, place func(record) (fits bool)) error {
	r, err := loadRecord(in)
	if err == nil && !place(r) {
		return fmt.Errorf("%w: a record of revision %d is out of place", errMalformed, r.modified())
	}
	return err
}

func loadRecord(in *bufio.Reader) (record, error) {
	var sizes [2]uint64
	for i := range sizes {
		size, err := binary.ReadUvarint(in)
		if err != nil {
			return nil, err
		}
		if size > raftnode.MaxCommand {
			return nil, fmt.Errorf("%w: a key or value has %d bytes", errMalformed, size)
		}
		sizes[i] = size
	}
	data := make([]byte, sizes[0]+stampSize+sizes[1])
	_, err := io.ReadFull(in, data)
	return data[:sizes[0]], err
}

func (s *state) loadBase(r record) {
	s.live.Load(entry{latest: r})
	s.leases.reattach(nil, r)
	s.liveBytes += r.cost()
}

// loadEvent refuses a record that is not the next version of its key.
func (s *state) loadEvent(r record) (fits bool) {
	at := s.find(r)
	switch {
	case r.modified() == s.compacted:
		// What it replaced is gone, unless that is of the same revision.
		fits = at.current == nil || at.current.modified() == s.compacted
	case at.current == nil:
		fits = r.version() == 1
	default:
		fits = r.deletion() || r.version() == at.current.version()+1
	}
	if fits {
		s.add(at, r)
	}
	return fits
}
