// Package hashicorp runs an FSM that was written for github.com/hashicorp/raft, and imports that library's data.
//
//	machine := hashicorp.NewMachine(fsm)
//	config.Machines = map[string]raftnode.StateMachine{hashicorp.MachineName: machine}
//	err = raftnode.Run(ctx, config, func(ctx context.Context, node *raftnode.Node) error {
//		r, err := hashicorp.NewRaft(node) // in place of a *raft.Raft
//		...
//	})
package hashicorp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

// MachineName is the key of NewMachine's result in raftnode.Config.Machines.
const MachineName = "hashicorp"

// NewMachine makes a state machine of an FSM. A raft.BatchingFSM gets its commands in batches of one.
func NewMachine(fsm raft.FSM) raftnode.StateMachine { return &machine{fsm: fsm} }

type machine struct {
	fsm raft.FSM
	// term rises whenever ballot changes. A ballot's round cannot stand for it: two leaders may share a round,
	// and rounds start again after an import.
	term   uint64
	ballot membership.Ballot
	index  atomic.Uint64
	// snapshotting keeps the library's promise that an FSM has one snapshot out at a time.
	snapshotting atomic.Bool
}

// applied is the result of a command.
type applied struct {
	index    uint64
	response any
}

func (*machine) Check(data []byte) error {
	_, err := decodeLog(data)
	return err
}

func (m *machine) Apply(command raftnode.Command) (any, error) {
	log, err := decodeLog(command.Data)
	if err != nil {
		return nil, err
	}
	// An FSM is free to keep or change a log's bytes.
	log.Data, log.Extensions = bytes.Clone(log.Data), bytes.Clone(log.Extensions)
	if command.Ballot != m.ballot {
		m.term, m.ballot = m.term+1, command.Ballot
	}
	log.Index, log.Term = command.Index, m.term
	return applied{command.Index, m.apply(log)}, nil
}

func (m *machine) apply(log *raft.Log) any {
	defer m.index.Store(log.Index)
	if log.Type != raft.LogCommand {
		return nil
	}
	// The library never calls such an FSM's Apply, which may therefore be a stub.
	if batching, ok := m.fsm.(raft.BatchingFSM); ok {
		return batching.ApplyBatch([]*raft.Log{log})[0]
	}
	return m.fsm.Apply(log)
}

// Recovered makes the next command begin a term, even if its ballot has been seen before.
func (m *machine) Recovered(index uint64) error {
	m.ballot = membership.Ballot{}
	m.index.Store(index)
	return nil
}

func (m *machine) Snapshot() (raftnode.Snapshot, error) {
	if !m.snapshotting.CompareAndSwap(false, true) {
		return nil, errors.New("the FSM is busy with another snapshot or backup: try again")
	}
	captured, err := m.fsm.Snapshot()
	if err != nil {
		m.snapshotting.Store(false)
		return nil, err
	}
	return &snapshot{m, head{m.index.Load(), m.term, m.ballot}, captured}, nil
}

func (m *machine) Restore(r io.Reader) error {
	h, err := readHead(r)
	if err != nil {
		return err
	}
	if err := m.fsm.Restore(io.NopCloser(r)); err != nil {
		return err
	}
	m.term, m.ballot = h.Term, h.Ballot
	m.index.Store(h.Index)
	return nil
}

// CheckSnapshot passes the FSM's own bytes on, if it can check them.
func (m *machine) CheckSnapshot(r io.Reader) error {
	_, err := readHead(r)
	if checker, ok := m.fsm.(raftnode.SnapshotChecker); ok && err == nil {
		return checker.CheckSnapshot(r)
	}
	return err
}

type snapshot struct {
	machine  *machine
	head     head
	captured raft.FSMSnapshot
}

func (s *snapshot) Save(w io.Writer) error {
	if err := s.head.write(w); err != nil {
		return err
	}
	into := &sink{w: w, id: fmt.Sprintf("%d-%d", s.head.Term, s.head.Index)}
	if err := s.captured.Persist(into); err != nil {
		return err
	}
	return into.err
}

func (s *snapshot) Close() error {
	s.captured.Release()
	s.machine.snapshotting.Store(false)
	return nil
}

// sink remembers a failure, because many a Persist cancels and then returns nil.
type sink struct {
	w      io.Writer
	id     string
	closed bool
	err    error
}

func (s *sink) ID() string { return s.id }

func (s *sink) Write(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.w.Write(p)
	}
	return n, s.err
}

func (s *sink) Close() error {
	s.closed = true
	return s.err
}

// Cancel does nothing after Close, so it can be deferred.
func (s *sink) Cancel() error {
	if !s.closed && s.err == nil {
		s.err = errors.New("the FSM cancelled its snapshot")
	}
	return nil
}
