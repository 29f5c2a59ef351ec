package raftnode

import (
	"errors"
	"fmt"
)

const maxMachineName = 255

// machine is a StateMachine and how far it has come.
type machine struct {
	StateMachine
	// last is the index of the last command in its state. A Durable machine can start ahead of the log.
	last uint64
}

// machines are those that share the log, by name. Only the applying goroutine changes them.
type machines map[string]*machine

func newMachines(named map[string]StateMachine) machines {
	all := make(machines, len(named))
	for name, stateMachine := range named {
		all[name] = &machine{StateMachine: stateMachine}
	}
	return all
}

func (all machines) open(dir string) error {
	for name, m := range all {
		if durable, ok := m.StateMachine.(Durable); ok {
			var err error
			if m.last, err = durable.Open(dir); err != nil {
				return fmt.Errorf("opening state machine %q: %w", name, err)
			}
		}
	}
	return nil
}

// encodeCommand gives an entry's data: the length of the machine's name in one byte, the name, the command.
func encodeCommand(name string, data []byte) []byte {
	command := make([]byte, 0, 1+len(name)+len(data))
	return append(append(append(command, byte(len(name))), name...), data...)
}

func (all machines) apply(index uint64, command []byte, local bool) (any, error) {
	if len(command) == 0 || len(command) <= int(command[0]) {
		return nil, errors.New("the command names no state machine")
	}
	end := 1 + int(command[0])
	m, err := all.named(command[1:end])
	if err != nil || index <= m.last {
		return nil, err
	}
	m.last = index
	return m.Apply(Command{Index: index, Data: command[end:], Local: local})
}

func (all machines) named(name []byte) (*machine, error) {
	if m := all[string(name)]; m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("the cluster uses a state machine named %q, which this program lacks", name)
}
