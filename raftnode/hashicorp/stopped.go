package hashicorp

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// stoppedMember is a hashicorp/raft member's data, open for reading.
type stoppedMember struct {
	Files
	file os.FileInfo
	log  *raftboltdb.BoltStore
	// snapshot is the newest, or zero.
	snapshot storedSnapshot
	// index, term and configuration are as of its last entry.
	index, term   uint64
	configuration raft.Configuration
}

// storedSnapshot is a snapshot's meta.json. The library's own store is not used, as it writes when it opens.
type storedSnapshot struct {
	raft.SnapshotMeta
	CRC []byte
	dir string
}

func openMember(files Files) (opened *stoppedMember, err error) {
	files.Log = cmp.Or(files.Log, filepath.Join(files.Dir, "raft.db"))
	s := &stoppedMember{Files: files}
	if s.file, err = os.Stat(s.Log); err != nil {
		return nil, err
	}
	s.log, err = raftboltdb.New(raftboltdb.Options{Path: s.Log, BoltOptions: &bbolt.Options{ReadOnly: true, Timeout: 100 * time.Millisecond}})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errors.New("the member is still running: its log is locked")
	} else if err != nil {
		return nil, fmt.Errorf("opening %s: %w", s.Log, err)
	}
	defer func() {
		if opened == nil {
			s.close()
		}
	}()
	if s.snapshot, err = newestSnapshot(filepath.Join(s.Dir, "snapshots")); err != nil {
		return nil, err
	}
	s.index, s.term, s.configuration = s.snapshot.Index, s.snapshot.Term, s.snapshot.Configuration
	err = s.eachLog(func(log *raft.Log) {
		if s.index, s.term = log.Index, log.Term; log.Type == raft.LogConfiguration {
			s.configuration = raft.DecodeConfiguration(log.Data)
		}
	})
	if err != nil {
		return nil, err
	}
	if s.index == 0 {
		return nil, errors.New("it holds no snapshot and no log")
	}
	return s, nil
}

func (s *stoppedMember) close() { _ = s.log.Close() }

func (s *stoppedMember) voters() (count int) {
	for _, server := range s.configuration.Servers {
		if server.Suffrage == raft.Voter {
			count++
		}
	}
	return count
}

// newestSnapshot does not pass over a damaged one, since the log may not reach as far as that did.
func newestSnapshot(dir string) (newest storedSnapshot, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return newest, err
	}
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasSuffix(entry.Name(), ".tmp") || entry.Name() == "lost+found" {
			continue
		}
		found := storedSnapshot{dir: filepath.Join(dir, entry.Name())}
		meta, err := os.ReadFile(filepath.Join(found.dir, "meta.json"))
		if err == nil {
			err = json.Unmarshal(meta, &found)
		}
		if err == nil && (found.Index == 0 || found.Version > raft.SnapshotVersionMax) {
			err = errors.New("its format is unknown")
		}
		if err != nil {
			return newest, fmt.Errorf("snapshot %s: %w", entry.Name(), err)
		}
		if cmp.Or(cmp.Compare(found.Term, newest.Term), cmp.Compare(found.Index, newest.Index)) >= 0 {
			newest = found
		}
	}
	return newest, nil
}

// restore checks the whole snapshot before the FSM sees any of it.
func (s *stoppedMember) restore(fsm raft.FSM) error {
	if s.snapshot.Index == 0 {
		return nil
	}
	state, err := os.Open(filepath.Join(s.snapshot.dir, "state.bin"))
	if err != nil {
		return err
	}
	defer func() { _ = state.Close() }()
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
	size, err := io.Copy(sum, state)
	if err != nil {
		return err
	}
	if !bytes.Equal(sum.Sum(nil), s.snapshot.CRC) {
		return errors.New("its checksum is wrong")
	}
	return fsm.Restore(io.NopCloser(bufio.NewReader(io.NewSectionReader(state, 0, size))))
}

// eachLog visits the entries after the snapshot.
func (s *stoppedMember) eachLog(visit func(*raft.Log)) error {
	last, err := s.log.LastIndex()
	if err != nil {
		return err
	}
	for index, term := s.snapshot.Index+1, s.snapshot.Term; index <= last; index++ {
		log := new(raft.Log)
		if err := s.log.GetLog(index, log); err != nil {
			return fmt.Errorf("entry %d of %s: %w", index, s.Log, err)
		}
		if log.Index != index || log.Term < term {
			return fmt.Errorf("entry %d of %s does not follow from what is before it", index, s.Log)
		}
		term = log.Term
		visit(log)
	}
	return nil
}
