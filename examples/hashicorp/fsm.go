package main

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"sync"

	"github.com/hashicorp/raft"
)

// put is the only command.
type put struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// store is a raft.FSM that knows nothing of Quorate.
type store struct {
	mu     sync.Mutex
	values map[string][]byte
}

func newStore() *store { return &store{values: map[string][]byte{}} }

func (s *store) get(key string) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, found := s.values[key]
	return value, found
}

func (s *store) Apply(log *raft.Log) any {
	var command put
	if err := json.Unmarshal(log.Data, &command); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values[command.Key] = command.Value
	return nil
}

func (s *store) Snapshot() (raft.FSMSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot(maps.Clone(s.values)), nil
}

func (s *store) Restore(r io.ReadCloser) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.values)
	return json.NewDecoder(r).Decode(&s.values)
}

type snapshot map[string][]byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := json.NewEncoder(sink).Encode(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
