package hashicorp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode/membership"
)

// A command is formatVersion, its raft.LogType in one byte, AppendedAt in Unix nanoseconds in eight, the length of
// Extensions in four, Extensions, and Data. A snapshot is formatVersion, the four numbers of head in eight bytes each,
// and what the FSM persisted. Numbers are big-endian.
const (
	formatVersion = 1
	commandHead   = 14
)

func encodeLog(log *raft.Log) []byte {
	command := append(make([]byte, 0, commandHead+len(log.Extensions)+len(log.Data)), formatVersion, byte(log.Type))
	command = binary.BigEndian.AppendUint64(command, uint64(log.AppendedAt.UnixNano()))
	command = binary.BigEndian.AppendUint32(command, uint32(len(log.Extensions)))
	return append(append(command, log.Extensions...), log.Data...)
}

func decodeLog(command []byte) (*raft.Log, error) {
	if len(command) > 0 && command[0] != formatVersion {
		return nil, otherFormat("command", command[0])
	}
	if len(command) < commandHead {
		return nil, errors.New("the FSM's command is cut short")
	}
	log := &raft.Log{Type: raft.LogType(command[1]), AppendedAt: time.Unix(0, int64(binary.BigEndian.Uint64(command[2:]))).UTC()}
	length, rest := binary.BigEndian.Uint32(command[10:]), command[commandHead:]
	if uint64(length) > uint64(len(rest)) || log.Type != raft.LogCommand && log.Type != raft.LogBarrier {
		return nil, errors.New("the FSM's command is malformed")
	}
	if length > 0 {
		log.Extensions = rest[:length]
	}
	if data := rest[length:]; len(data) > 0 {
		log.Data = data
	}
	return log, nil
}

type head struct {
	Index, Term uint64
	Ballot      membership.Ballot
}

func (h head) write(w io.Writer) error {
	if _, err := w.Write([]byte{formatVersion}); err != nil {
		return err
	}
	return binary.Write(w, binary.BigEndian, h)
}

func readHead(r io.Reader) (h head, err error) {
	var version byte
	if err := binary.Read(r, binary.BigEndian, &version); err != nil {
		return h, err
	}
	if version != formatVersion {
		return h, otherFormat("snapshot", version)
	}
	err = binary.Read(r, binary.BigEndian, &h)
	return h, err
}

func otherFormat(what string, version byte) error {
	return fmt.Errorf("the FSM's %s has format %d, and this program reads %d", what, version, formatVersion)
}
