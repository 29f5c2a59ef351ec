package raftnode

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The node's own commands have no machine's name, and begin with one of these.
const (
	// recoveryCommand: go on from the index that follows.
	recoveryCommand = 1
	// refusedCommand stands in for a forwarded command that the leader could not have applied. Why follows.
	refusedCommand = 2
)

// refusal is the result of a command that reached no machine.
type refusal string

// encodeCommand gives an entry's data: the length of the machine's name in one byte, the name, the command.
func encodeCommand(name string, data []byte) []byte {
	command := make([]byte, 0, 1+len(name)+len(data))
	return append(append(append(command, byte(len(name))), name...), data...)
}

var errNameless = errors.New("it names no state machine")

func decodeCommand(command []byte) (name, data []byte, err error) {
	if len(command) < 2 || len(command) <= int(command[0]) {
		return nil, nil, errNameless
	}
	return command[1 : 1+int(command[0])], command[1+int(command[0]):], nil
}

func encodeRecovery(floor uint64) []byte {
	return encodeCommand("", binary.BigEndian.AppendUint64([]byte{recoveryCommand}, floor))
}

// screen gives a forwarded command as it may enter the log. Once there, one that cannot be applied would stop every
// member, again at each restart. Its stand-in keeps the sender's writes in order, and brings back the reason.
func (all *machines) screen(command []byte) []byte {
	name, data, err := decodeCommand(command)
	switch m := all.byName[string(name)]; {
	case err != nil:
	case m != nil:
		err = m.check(data)
	case len(name) > 0:
		err = fmt.Errorf("the leader has no state machine named %q", name)
	default:
		err = errNameless
	}
	if err != nil {
		return encodeCommand("", fmt.Appendf([]byte{refusedCommand}, "%.500s", err.Error()))
	}
	return command
}

func (m *machine) check(data []byte) error {
	if checker, ok := m.StateMachine.(Checker); ok {
		return checker.Check(data)
	}
	return nil
}

// applyOwn needs machines.mu.
func (all *machines) applyOwn(entry uint64, kind byte, body []byte) (any, error) {
	switch {
	case kind == recoveryCommand && len(body) == 8:
		all.offset = max(entry+all.offset+unseenEntries, min(binary.BigEndian.Uint64(body), maxIndex)) - entry
		return nil, all.recovered(entry + all.offset)
	case kind == refusedCommand:
		return refusal(body), nil
	case kind > refusedCommand:
		return nil, fmt.Errorf("a newer version wrote this command of kind %d, so upgrade this member", kind)
	}
	return nil, nil
}
