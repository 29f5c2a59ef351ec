package store

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/hashicorp/raft"
)

// A transaction of bbolt costs two syncs and a handful of scattered pages, however small it is. So a small append
// goes to the journal, a file of fixed size, for one sync of one page. The next transaction takes its records along,
// and the journal then starts again, in a new generation.
//
// Each sector has a checksum of its own, and a disk writes a sector whole or not at all. So a record that a loss of
// power cut short has sound sectors of an older generation, and cannot be mistaken for one that was damaged.
const (
	sectorBytes    = 512
	journalSectors = 2048
	// sectorHeader is the generation, the record's first sector and the record's length.
	sectorHeader  = 16
	sectorPayload = sectorBytes - sectorHeader - sumBytes
	// smallAppend is where writing a record twice begins to cost more than a transaction.
	smallAppend = recordBytes
)

type sector struct {
	generation    uint64
	start, length uint32
	payload       []byte
}

func (s sector) appendTo(data []byte, number int) []byte {
	at := len(data)
	data = le.AppendUint32(le.AppendUint32(le.AppendUint64(data, s.generation), s.start), s.length)
	data = append(append(data, s.payload...), make([]byte, sectorPayload-len(s.payload))...)
	return le.AppendUint32(data, checksum(uint64(number), data[at:]))
}

func sectorsFor(length int) int { return (length + sectorPayload - 1) / sectorPayload }

// journal appends to the file. Only the log's committer uses it.
type journal struct {
	file *os.File
	// free counts the sectors at the end that may be written. There are none until a generation begins, since a record
	// that was cut short may lie there.
	free   int
	buffer []byte
}

// writeEmptyJournal writes every block, so that no later sync has to record an allocation.
func writeEmptyJournal(file io.Writer) error {
	var page []byte
	for number := range journalSectors {
		// A page at a time, or the kernel caches the file in larger units, which each sync must then go through.
		if page = (sector{}).appendTo(page, number); len(page) == pageSize {
			if _, err := file.Write(page); err != nil {
				return err
			}
			page = page[:0]
		}
	}
	return nil
}

func (j *journal) takes(record []byte) bool {
	return len(record) <= smallAppend && sectorsFor(len(record)) <= j.free
}

func (j *journal) append(generation uint64, record []byte) error {
	start, sectors := journalSectors-j.free, sectorsFor(len(record))
	j.buffer = j.buffer[:0]
	for i := range sectors {
		payload := record[i*sectorPayload : min((i+1)*sectorPayload, len(record))]
		j.buffer = sector{generation, uint32(start), uint32(len(record)), payload}.appendTo(j.buffer, start+i)
	}
	if _, err := j.file.WriteAt(j.buffer, int64(start)*sectorBytes); err != nil {
		// A file system that copies on write can be full even here.
		j.free = 0
		return markFull(err)
	}
	j.free -= sectors
	return syncData(j.file)
}

// writeLastAgain makes sure of the last record. After a sync that failed, the kernel goes on showing what was written,
// and a sync alone would not try again.
func (j *journal) writeLastAgain(generation uint64, records []*raft.Log) error {
	if len(records) == 0 {
		return nil
	}
	j.free = journalSectors
	for _, r := range records[:len(records)-1] {
		j.free -= sectorsFor(len(r.Data))
	}
	defer func() { j.free = 0 }()
	return j.append(generation, records[len(records)-1].Data)
}

func readJournalFile(path string, generation uint64) ([][]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, corrupt("the journal is missing")
	} else if err != nil {
		return nil, err
	}
	return readJournal(data, generation)
}

// readJournal verifies every sector, and gives the whole records of a generation.
func readJournal(data []byte, generation uint64) (records [][]byte, _ error) {
	if len(data) != journalSectors*sectorBytes {
		return nil, corrupt("the journal has %d bytes, and should have %d", len(data), journalSectors*sectorBytes)
	}
	// record is what has been read of the one that begins at start. Only the last can have a gap.
	var record []byte
	for number, start := 0, 0; number < journalSectors; number++ {
		body, _, ok := unseal(uint64(number), data[number*sectorBytes:][:sectorBytes])
		s := sector{le.Uint64(body), le.Uint32(body[8:]), le.Uint32(body[12:]), body[sectorHeader:]}
		switch {
		case !ok:
			return nil, corrupt("the checksum of sector %d of the journal is wrong", number)
		case s.generation > generation:
			return nil, corrupt("the log is older than its journal")
		case s.generation < generation:
		case int(s.start) != start:
			return nil, corrupt("the journal lacks the record at sector %d", start)
		case len(record) == (number-start)*sectorPayload:
			if record = append(record, s.payload...); len(record) >= int(s.length) {
				records, record, start = append(records, record[:s.length]), nil, number+1
			}
		}
	}
	return records, nil
}
