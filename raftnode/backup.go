package raftnode

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// ErrBadBackup means that a file is damaged, cut short, or not a backup.
var ErrBadBackup = errors.New("not a whole Quorate backup")

// BackupInfo describes a backup.
type BackupInfo struct {
	// Index is at least that of the last command in it. Commands after a restore have higher ones.
	Index uint64
	// ApplicationVersion is that of the program that made it. An older program refuses it.
	ApplicationVersion uint32
	// Machines are the names of the state machines in it, sorted.
	Machines []string
}

// Backup writes a checksummed copy of every state machine, with all that was written before the call. It works on
// any member, while commands go on.
func (n *Node) Backup(ctx context.Context, w io.Writer) error {
	if err := n.read(ctx); err != nil {
		return err
	}
	captured, err := n.machines.capture(true)
	if err == nil {
		err = captured.saveBackup(cancellableWriter{ctx, w})
	}
	return errors.Join(err, captured.close())
}

// WriteBackup makes a backup of state that comes from elsewhere, so that it can be restored into a cluster.
// The index is the last that the other system used. It does not close the snapshots.
func WriteBackup(w io.Writer, index uint64, snapshots map[string]Snapshot) error {
	var captured capture
	for _, name := range slices.Sorted(maps.Keys(snapshots)) {
		if err := checkMachineName(name); err != nil {
			return err
		}
		captured.sections = append(captured.sections, section{name, max(index, 1), snapshots[name]})
	}
	return captured.saveBackup(w)
}

// A backup is a snapshot file that belongs to no cluster, so its configuration is only a stand-in.
func (c *capture) saveBackup(w io.Writer) error {
	index := uint64(1)
	for _, s := range c.sections {
		index = max(index, s.last)
	}
	// That is a command's index, so the offset is in it already.
	c.head.offset = 0
	nobody := &core.Configuration{Members: []membership.Member{{ID: 1, Address: "backup"}}, Rules: quorum.Majority(1)}
	return store.EncodeSnapshot(w, standaloneSnapshot(index, nobody), c.save)
}

func standaloneSnapshot(index uint64, configuration *core.Configuration) core.Snapshot {
	return core.Snapshot{
		Position: core.Position{Index: index, Ballot: core.Ballot{Round: 1}}, Configuration: configuration, ConfigurationIndex: index,
	}
}

// VerifyBackup reads a whole backup, and checks every checksum.
func VerifyBackup(r io.Reader) (BackupInfo, error) {
	info, sections, err := openBackup(r)
	if err != nil {
		return info, err
	}
	err = readSections(sections, func(name string, _ uint64, _ io.Reader) error {
		info.Machines = append(info.Machines, name)
		return nil
	})
	return info, err
}

// openBackup reads as far as the first section.
func openBackup(r io.Reader) (BackupInfo, *bufio.Reader, error) {
	snapshot, payload, err := store.DecodeSnapshot(r, ErrBadBackup)
	if err != nil {
		return BackupInfo{}, nil, err
	}
	sections := bufio.NewReader(payload)
	head, err := readHead(sections)
	if err != nil {
		return BackupInfo{}, nil, err
	}
	index := snapshot.Index + head.offset
	if index < snapshot.Index || index > maxIndex {
		return BackupInfo{}, nil, fmt.Errorf("%w: its index is out of range", ErrBadBackup)
	}
	return BackupInfo{Index: index, ApplicationVersion: head.applicationVersion}, sections, nil
}
