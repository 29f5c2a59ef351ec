package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"

	"quorate.dev/quorate/raftnode"
)

// formatVersion is the first byte of a command and of a snapshot. JSON follows: a command, or the records by name.
const formatVersion = 1

type kind string

const (
	// plan makes a schedule count from At.
	plan kind = "plan"
	// claim opens the run scheduled At, or takes it over.
	claim      kind = "claim"
	checkpoint kind = "checkpoint"
	finish     kind = "finish"
)

type command struct {
	Kind kind   `json:"kind"`
	Job  string `json:"job"`
	// Token must be the job's present one.
	Token      uint64  `json:"token"`
	At         instant `json:"at,omitempty"`
	Schedule   string  `json:"schedule,omitempty"`
	Holder     string  `json:"holder,omitempty"`
	Checkpoint []byte  `json:"checkpoint,omitempty"`
}

// record is all that the cluster knows of a job. It has room for one run, so no second can be open.
type record struct {
	// Token is the index of the last plan, claim or recovery. It is zero for an unknown job.
	Token uint64 `json:"token"`
	// Schedule is in force, and owes no run up to From.
	Schedule string  `json:"schedule"`
	From     instant `json:"from"`
	Finished uint64  `json:"finished"`

	Since      instant `json:"since"`
	Scheduled  instant `json:"scheduled"`
	Open       bool    `json:"open"`
	Holder     string  `json:"holder"`
	Attempts   uint64  `json:"attempts"`
	Checkpoint []byte  `json:"checkpoint,omitempty"`
}

// machine reads no clock and knows no Job, so members agree whatever their clocks and programs say.
type machine struct {
	mu      sync.Mutex
	records map[string]record
}

func (m *machine) record(name string) record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[name]
}

func decodeCommand(data []byte) (c command, err error) {
	if err := decode(bytes.NewReader(data), &c); err != nil {
		return c, fmt.Errorf("a job's command: %w", err)
	}
	if c.Kind != plan && c.Kind != claim && c.Kind != checkpoint && c.Kind != finish {
		return c, fmt.Errorf("a job's command has the unknown kind %.32q", c.Kind)
	}
	return c, nil
}

func (*machine) Check(data []byte) error {
	_, err := decodeCommand(data)
	return err
}

// Apply gives the job's new record, or nil if the command is refused.
func (m *machine) Apply(entry raftnode.Command) (any, error) {
	c, err := decodeCommand(entry.Data)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.records[c.Job]
	if !r.apply(&c, entry.Index) {
		return nil, nil
	}
	m.records[c.Job] = r
	return r, nil
}

func (r *record) apply(c *command, index uint64) (accepted bool) {
	switch {
	case c.Token != r.Token:
		return false
	case c.Kind == plan && !r.Open:
		if r.Token == 0 || c.At < r.Scheduled {
			r.Scheduled = c.At
		}
		r.Token, r.Schedule, r.From = index, c.Schedule, c.At
	case c.Kind == claim && !r.Open && r.Token != 0 && c.At > r.From:
		r.Since, r.Scheduled, r.Open = r.Scheduled, c.At, true
		r.Token, r.Schedule, r.From, r.Holder, r.Attempts = index, c.Schedule, c.At, c.Holder, 1
	case c.Kind == claim && r.Open && c.At == r.Scheduled:
		r.Token, r.Holder, r.Attempts = index, c.Holder, r.Attempts+1
	case c.Kind == checkpoint && r.Open:
		r.Checkpoint = c.Checkpoint
	case c.Kind == finish && r.Open:
		r.Open, r.Checkpoint, r.Finished = false, nil, r.Finished+1
	default:
		return false
	}
	return true
}

// Recovered voids every claim: the one in a backup may have had a successor.
func (m *machine) Recovered(index uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, r := range m.records {
		r.Token = index
		m.records[name] = r
	}
	return nil
}

func (m *machine) Snapshot() (raftnode.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	records := maps.Clone(m.records)
	return raftnode.SnapshotFunc(func(w io.Writer) error { return encode(w, records) }), nil
}

func (m *machine) Restore(snapshot io.Reader) error {
	var records map[string]record
	if err := decode(snapshot, &records); err != nil {
		return fmt.Errorf("the jobs' snapshot: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.records)
	maps.Copy(m.records, records)
	return nil
}

func (m *machine) CheckSnapshot(snapshot io.Reader) error {
	return decode(snapshot, new(map[string]record))
}

func encode(w io.Writer, value any) error {
	if _, err := w.Write([]byte{formatVersion}); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(value)
}

func decode(r io.Reader, value any) error {
	var version [1]byte
	if _, err := io.ReadFull(r, version[:]); err != nil {
		return err
	}
	if version[0] != formatVersion {
		return fmt.Errorf("it has format %d, and this program reads %d", version[0], formatVersion)
	}
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(value); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("it does not end after its value"), err)
	}
	return nil
}
