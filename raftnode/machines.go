package raftnode

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"quorate.dev/quorate/raftnode/membership"
)

const maxMachineName = 255

// machine is a StateMachine and how far it has come.
type machine struct {
	StateMachine
	name string
	// last is the index of the last command in its state. A Durable machine can start ahead of the log.
	last uint64
}

// machines are those that share the log.
type machines struct {
	byName             map[string]*machine
	sorted             []*machine
	applicationVersion uint32

	// mu is held across every call into them, and guards the rest.
	mu sync.Mutex
	// offset is what a command's index is ahead of its entry's. A recovery raises it, as the log cannot skip.
	offset uint64
}

func newMachines(named map[string]StateMachine, applicationVersion uint32) *machines {
	all := &machines{byName: map[string]*machine{}, applicationVersion: applicationVersion}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		m := &machine{StateMachine: named[name], name: name}
		all.byName[name], all.sorted = m, append(all.sorted, m)
	}
	return all
}

func checkMachineName(name string) error {
	if name == "" || len(name) > maxMachineName {
		return fmt.Errorf("state machine %q needs a name of 1 to %d bytes", name, maxMachineName)
	}
	return nil
}

func (all *machines) named(name string) (*machine, error) {
	if m := all.byName[name]; m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("this program has no state machine named %q", name)
}

func (all *machines) open(dir string) error {
	for _, m := range all.sorted {
		if durable, ok := m.StateMachine.(Durable); ok {
			var err error
			if m.last, err = durable.Open(dir); err != nil {
				return fmt.Errorf("opening state machine %q: %w", m.name, err)
			}
		}
	}
	return nil
}

// inUse gives the offset, and the names of those that hold any state.
func (all *machines) inUse() (offset uint64, names []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, m := range all.sorted {
		if m.last > 0 {
			names = append(names, m.name)
		}
	}
	return all.offset, names
}

func (all *machines) apply(at membership.Position, command []byte, local bool) (any, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	name, data, err := decodeCommand(command)
	m := all.byName[string(name)]
	switch index := at.Index + all.offset; {
	case err != nil:
		// No version can read it, so all members pass over it alike.
		return refusal(err.Error()), nil
	case len(name) == 0:
		return all.applyOwn(at.Index, data[0], data[1:])
	case m == nil:
		return all.named(string(name))
	case index <= m.last:
		return nil, nil
	default:
		m.last = index
		return m.Apply(Command{Index: index, Ballot: at.Ballot, Data: data, Local: local})
	}
}

func (all *machines) recovered(index uint64) error {
	for _, m := range all.sorted {
		if hook, ok := m.StateMachine.(Recoverer); ok && m.last < index {
			if err := hook.Recovered(index); err != nil {
				return fmt.Errorf("state machine %q: %w", m.name, err)
			}
			m.last = index
		}
	}
	return nil
}

// capture gives what it has so far even with an error, so that it can be closed. A snapshot leaves unused machines
// out, so that members without them can still restore during a rollout. A backup has to empty them.
func (all *machines) capture(unusedToo bool) (*capture, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	captured := &capture{head: head{applicationVersion: all.applicationVersion, offset: all.offset}}
	for _, m := range all.sorted {
		if m.last > 0 || unusedToo {
			snapshot, err := m.Snapshot()
			if err != nil {
				return captured, fmt.Errorf("state machine %q: %w", m.name, err)
			}
			captured.sections = append(captured.sections, section{m.name, m.last, snapshot})
		}
	}
	return captured, nil
}

func (all *machines) restore(r io.Reader) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	source := bufio.NewReader(r)
	head, err := readHead(source)
	if err != nil {
		return err
	}
	err = readSections(source, func(name string, last uint64, state io.Reader) error {
		m, err := all.named(name)
		if m == nil && last == 0 {
			return nil
		}
		if head.restoredAt > 0 {
			// A backup replaces even what is newer.
			last = head.restoredAt - 1
		}
		if err != nil || last <= m.last {
			return err
		}
		if err := m.Restore(state); err != nil {
			return fmt.Errorf("state machine %q: %w", name, err)
		}
		m.last = last
		return nil
	})
	if err != nil {
		return err
	}
	all.offset = head.offset
	return all.recovered(head.restoredAt)
}

// checkSection says why restore would fail on a section of a backup, as far as the machine can tell.
func (all *machines) checkSection(name string, last uint64, state io.Reader) error {
	m := all.byName[name]
	if m == nil {
		if last == 0 {
			return nil
		}
		return fmt.Errorf("the backup is another program's: it holds a state machine named %q", name)
	}
	if checker, ok := m.StateMachine.(SnapshotChecker); ok {
		if err := checker.CheckSnapshot(state); err != nil {
			return fmt.Errorf("state machine %q refuses the backup: %w", name, err)
		}
	}
	return nil
}
