package hashicorp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode"
)

// Source is the data of a stopped hashicorp/raft cluster.
type Source struct {
	// Voters should be a majority of the cluster's voters, since only then does one of them surely hold every
	// acknowledged write. Import reads the one with the most complete log.
	Voters []Files
	// AllowMinority accepts fewer. That loses nothing if the last leader is among them.
	AllowMinority bool
}

// Files is where one member kept its data.
type Files struct {
	// Dir is what raft.NewFileSnapshotStore was given. It holds the directory "snapshots".
	Dir string
	// Log is the file of raft-boltdb. The default is raft.db in Dir.
	Log string
}

// Imported says what went into a backup.
type Imported struct {
	// From is the member that was read.
	From Files
	// SnapshotIndex is that of its snapshot, or zero. Commands counts those that were applied after it.
	SnapshotIndex, Commands uint64
	// Index and Term are those of its last entry. Commands after a restore have higher ones.
	Index, Term uint64
}

// Import feeds a stopped member's newest snapshot and the log after it to an empty FSM, and writes the result as a
// Quorate backup. It changes none of the member's files. After an error, discard what was written.
//
// The library does not store which entries are committed, so all are applied, as they would be if that member won
// the next election. Those that were not committed had no answer yet, or raft.ErrLeadershipLost.
func Import(backup io.Writer, fsm raft.FSM, source Source) (imported Imported, err error) {
	// The library and bbolt panic on damaged files, and bbolt faults on one that is cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("a log is damaged or is not raft-boltdb's, or the FSM panicked: %v", value)
		}
	}()
	var members []*stoppedMember
	for _, files := range source.Voters {
		member, err := openMember(files)
		if err != nil {
			return imported, fmt.Errorf("%s: %w", files.Dir, err)
		}
		defer member.close()
		if slices.ContainsFunc(members, func(other *stoppedMember) bool { return os.SameFile(other.file, member.file) }) {
			return imported, fmt.Errorf("%s is given twice", member.Log)
		}
		members = append(members, member)
	}
	if len(members) == 0 {
		return imported, errors.New("no member is given")
	}
	best := slices.MaxFunc(members, func(a, b *stoppedMember) int {
		return cmp.Or(cmp.Compare(a.term, b.term), cmp.Compare(a.index, b.index))
	})
	if voters := best.voters(); !source.AllowMinority && (voters == 0 || len(members) <= voters/2) {
		return imported, fmt.Errorf("%d of %d voters may lack acknowledged writes: give a majority, "+
			"or give the last leader and allow a minority", len(members), voters)
	}
	m := &machine{fsm: fsm, term: best.term}
	if imported, err = best.replay(m); err != nil {
		return imported, fmt.Errorf("%s: %w", best.Dir, err)
	}
	captured, err := m.Snapshot()
	if err != nil {
		return imported, err
	}
	err = raftnode.WriteBackup(backup, best.index, map[string]raftnode.Snapshot{MachineName: captured})
	return imported, errors.Join(err, captured.(io.Closer).Close())
}

func (s *stoppedMember) replay(m *machine) (Imported, error) {
	imported := Imported{From: s.Files, SnapshotIndex: s.snapshot.Index, Index: s.index, Term: s.term}
	if err := s.restore(m.fsm); err != nil {
		return imported, fmt.Errorf("snapshot %s: %w", s.snapshot.ID, err)
	}
	m.index.Store(s.snapshot.Index)
	err := s.eachLog(func(log *raft.Log) {
		if m.apply(log); log.Type == raft.LogCommand {
			imported.Commands++
		}
	})
	return imported, err
}
