// Package kv is the stock state machine: a multi-version key-value store in memory, served as etcd's v3 API.
//
// A Store is the replicated state. Give it to a node under Name, and put a Server in front of the two:
//
//	store := kv.NewStore()
//	store.ExpectSettings(kv.Settings{})
//	node, err := raftnode.Start(raftnode.Config{Machines: map[string]raftnode.StateMachine{kv.Name: store}})
//	server := kv.NewServer(store, node, kv.Options{TLS: tlsConfig})
//	go server.Run(ctx, kv.Settings{})
//	err = server.Serve(listener)
package kv

import (
	"errors"
	"fmt"
	"io"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"

	"quorate.dev/quorate/raftnode"
)

// Name is the name under which a Store must be given to its node.
const Name = "kv"

// How many compacted events are swept with each command, and in each turn of the background work.
const (
	sweepPerCommand = 4
	sweepPerTurn    = 256
)

// Store is the keys and their history. It is a raftnode.StateMachine.
type Store struct {
	// mutex is held by readers only to get one key or a view.
	mutex sync.RWMutex
	state *state
	// shared is a view of state, if one was made since the last change.
	shared *state
	// refusing: the quota has refused a write, and neither it nor the bytes in use have changed since.
	refusing bool

	// expectedQuota is zero until ExpectSettings.
	expectedQuota int64

	hub hub
	// crowded wakes Server.Run when history nears the quota.
	crowded chan struct{}
}

var _ interface {
	raftnode.StateMachine
	raftnode.SnapshotChecker
	raftnode.Recoverer
	raftnode.LeaderHandler
} = (*Store)(nil)

// NewStore makes an empty store with the default Settings.
func NewStore() *Store {
	return &Store{state: newState(), hub: hub{revision: 1}, crowded: make(chan struct{}, 1)}
}

// Apply carries out a command that a Server has proposed. It fails on one that it does not understand.
func (s *Store) Apply(command raftnode.Command) (any, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.shared = nil
	usedBefore, firstEvent := s.state.usedBytes(), s.state.history.end
	result, err := s.state.apply(command)
	if err != nil {
		return nil, fmt.Errorf("kv: cannot apply the command at index %d: %w", command.Index, err)
	}

	if refusal, _ := result.(error); refusal != nil && errors.Is(refusal, rpctypes.ErrGRPCNoSpace) {
		s.refusing = true
	} else if s.state.usedBytes() != usedBefore || command.Data[1] == kindSettings {
		s.refusing = false
	}
	if s.state.history.end > firstEvent {
		s.hub.publish(s.state, firstEvent)
	}
	s.state.sweep(sweepPerCommand)
	if s.state.crowded() {
		select {
		case s.crowded <- struct{}{}:
		default:
		}
	}
	return result, nil
}

// apply gives a refusal as its result, and an error only for a command that it cannot decode.
func (s *state) apply(command raftnode.Command) (result any, err error) {
	if len(command.Data) < 2 || command.Data[0] < commandFormat {
		return nil, errMalformed
	}
	format, kind, body := command.Data[0], command.Data[1], command.Data[2:]
	if format > commandFormat {
		return nil, fmt.Errorf("it has format %d, not %d: %w", format, commandFormat, errNewer)
	}
	switch kind {
	case kindPut:
		return s.applyPut(body, command.Local)
	case kindTxn:
		return s.applyTxn(body, command.Local)
	case kindCompact:
		return s.applyCompact(body)
	case kindSettings:
		settings, err := decodeSettings(body)
		if err == nil {
			s.settings = settings
		}
		return settings, err
	case kindGrant:
		return s.applyGrant(body, int64(command.Index))
	case kindRevoke:
		return s.applyRevoke(body)
	case kindRenew:
		return s.applyRenew(body, int64(command.Index))
	case kindExpire:
		return s.applyExpire(body)
	case kindAnnounce:
		return s.applyAnnounce(body)
	default:
		return nil, fmt.Errorf("it is of kind %d: %w", kind, errNewer)
	}
}

func (s *state) applyPut(body []byte, respond bool) (any, error) {
	var request pb.PutRequest
	if err := decodePut(body, &request); err != nil {
		return nil, err
	}
	previous, refusal := s.put(&request)
	if refusal != nil || !respond {
		return refusal, nil
	}
	return s.putResponse(&request, previous), nil
}

func (s *state) applyTxn(body []byte, respond bool) (any, error) {
	var request pb.TxnRequest
	if err := proto.Unmarshal(body, &request); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	result, refusal := s.transact(&request, respond)
	if refusal != nil || !respond {
		return refusal, nil
	}
	return result, nil
}

func (s *state) applyCompact(body []byte) (any, error) {
	var revision int64
	if err := decodeNumbers(body, &revision); err != nil {
		return nil, err
	}
	switch {
	case revision <= s.compacted:
		return rpctypes.ErrGRPCCompacted, nil
	case revision > s.revision:
		return rpctypes.ErrGRPCFutureRev, nil
	}
	s.compact(revision)
	return &pb.CompactionResponse{Header: &pb.ResponseHeader{Revision: s.revision}}, nil
}

// Recovered raises the revision above any that clients have seen, and compacts the earlier ones, so that a client
// which remembers lost writes has to read everything again.
func (s *Store) Recovered(index uint64) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.shared, s.refusing = nil, false
	s.state.revision = max(s.state.revision, int64(index))
	s.state.compact(s.state.revision)
	s.hub.jump(s.state.revision)
	return nil
}

// Snapshot captures the store in constant time.
func (s *Store) Snapshot() (raftnode.Snapshot, error) {
	return raftnode.SnapshotFunc(s.view().save), nil
}

// Restore replaces the store's content. Until it succeeds, readers see the old.
func (s *Store) Restore(snapshot io.Reader) error {
	restored, err := load(snapshot)
	if err != nil {
		return fmt.Errorf("kv: cannot restore the snapshot: %w", err)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.state, s.shared, s.refusing = restored, nil, false
	s.hub.jump(restored.revision)
	return nil
}

// CheckSnapshot reads a snapshot to its end, and keeps none of its keys: a member that serves has no room for them.
// So it finds all that Restore would, but for a gap between the versions of one key.
func (s *Store) CheckSnapshot(snapshot io.Reader) error {
	var size, deletions int64
	count := func(r record) {
		if r.deletion() {
			deletions += r.cost()
		} else {
			size += r.cost()
		}
	}
	if _, err := newState().decode(snapshot, count, func(r record) bool { count(r); return true }); err != nil {
		return err
	}
	// A store's own backup must fit. That can have a quota of deletions at the compacted revision, and another since.
	counted := max(size, deletions/2)
	// A little over does no harm: the history goes with the restore.
	if quota := s.expectedQuota; quota > 0 && counted-counted/5 > quota {
		return fmt.Errorf("its keys and their history take %d MiB, and this member's quota is %d MiB: "+
			"raise that, or the memory and the volume that it follows from, and restart the member", (size+deletions)>>20, quota>>20)
	}
	return nil
}

// ExpectSettings gives the settings that Server.Run will get, so that a backup well over their quota is refused
// before it takes the place of the data. Call it before the node starts.
func (s *Store) ExpectSettings(settings Settings) { s.expectedQuota = settings.withDefaults().Quota }

// view gives the present state, to be read at leisure.
func (s *Store) view() *state {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.shared == nil {
		s.shared = s.state.view()
	}
	return s.shared
}

func (s *Store) read(request *pb.RangeRequest) (*pb.RangeResponse, error) {
	var source *state
	if len(request.RangeEnd) == 0 {
		// A view makes the next write copy nodes of the tree, which costs more than waiting for one key.
		s.mutex.RLock()
		defer s.mutex.RUnlock()
		source = s.state
	} else {
		source = s.view()
	}
	if err := source.checkRevision(source.revisionOf(request)); err != nil {
		return nil, err
	}
	return source.read(request), nil
}

// summary is a store's figures at one moment.
type summary struct {
	settings                                  Settings
	revision, compacted, usedBytes, makesRoom int64
	refusing                                  bool
	urls                                      clientURLs
}

func (s *Store) summary() summary {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	now := s.state
	return summary{now.settings, now.revision, now.compacted, now.usedBytes(), now.makesRoom(), s.refusing, now.urls}
}

// sweep releases some compacted memory, and reports whether more is left.
func (s *Store) sweep() (more bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.shared = nil
	return s.state.sweep(sweepPerTurn)
}
