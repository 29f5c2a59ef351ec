package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"quorate.dev/quorate/internal/certs"
)

// table is the state machine of both libraries. A command is a key of keyBytes, then a value as long as smallValue.
// A snapshot is the last command of each key, and no key is ever deleted.
type table struct {
	mu     sync.RWMutex
	values map[string][]byte
}

func newTable() *table { return &table{values: map[string][]byte{}} }

func (t *table) put(command []byte) {
	value := append([]byte(nil), command[keyBytes:]...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.values[string(command[:keyBytes])] = value
}

func (t *table) capture() func(io.Writer) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	values := maps.Clone(t.values)
	return func(w io.Writer) error {
		// The writer keeps its first error for Flush.
		out := bufio.NewWriter(w)
		for key, value := range values {
			_, _ = out.Write(append(append(out.AvailableBuffer(), key...), value...))
		}
		return out.Flush()
	}
}

func (t *table) load(r io.Reader) error {
	commands, err := io.ReadAll(r)
	for command := range slices.Chunk(commands, keyBytes+len(smallValue)) {
		t.put(command)
	}
	return err
}

type tableFSM struct{ *table }

func (f tableFSM) Apply(log *raft.Log) any             { f.put(log.Data); return nil }
func (f tableFSM) Snapshot() (raft.FSMSnapshot, error) { return tableSnapshot(f.capture()), nil }
func (f tableFSM) Restore(r io.ReadCloser) error       { return errors.Join(f.load(r), r.Close()) }

type tableSnapshot func(io.Writer) error

func (s tableSnapshot) Persist(sink raft.SnapshotSink) error {
	return errors.Join(s(sink), sink.Close())
}
func (tableSnapshot) Release() {}

// startHashicorp runs one member, tuned for throughput, and gives the function that stops it.
func startHashicorp(dir, tlsDir, address string, all []string, state *table) (*raft.Raft, func() error, error) {
	config := raft.DefaultConfig()
	config.LocalID, config.LogLevel = raft.ServerID(address), "off"
	config.BatchApplyCh, config.MaxAppendEntries = true, 1024
	layer, err := newStreamLayer(address, tlsDir)
	if err != nil {
		return nil, nil, err
	}
	snapshots, err := raft.NewFileSnapshotStore(dir, 1, os.Stderr)
	if err != nil {
		return nil, nil, err
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, "raft.db"), BoltOptions: &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, nil, err
	}
	logs, err := raft.NewLogCache(8192, bolt)
	if err != nil {
		return nil, nil, err
	}
	node, err := raft.NewRaft(config, tableFSM{state}, logs, bolt, snapshots, raft.NewNetworkTransport(layer, 3, 10*time.Second, io.Discard))
	if err != nil {
		return nil, nil, err
	}
	var founders raft.Configuration
	for _, other := range all {
		founders.Servers = append(founders.Servers, raft.Server{ID: raft.ServerID(other), Address: raft.ServerAddress(other)})
	}
	if err = node.BootstrapCluster(founders).Error(); errors.Is(err, raft.ErrCantBootstrap) {
		err = nil // Another founder has reached it first.
	}
	return node, func() error { return errors.Join(node.Shutdown().Error(), bolt.Close()) }, err
}

type streamLayer struct {
	net.Listener
	client *tls.Config
}

func listen(address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address)
}

func newStreamLayer(address, tlsDir string) (*streamLayer, error) {
	listener, err := listen(address)
	if err != nil || tlsDir == "" {
		return &streamLayer{Listener: listener}, err
	}
	identity, err := certs.Load(filepath.Join(tlsDir, certs.PeerDir), nil)
	if err != nil {
		return nil, err
	}
	return &streamLayer{tls.NewListener(listener, identity.PeerServer()), identity.PeerClient()}, nil
}

func (l *streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", string(address), timeout)
	if err != nil || l.client == nil {
		return conn, err
	}
	return tls.Client(conn, l.client), nil
}

func serveHashicorp(arguments []string) error {
	state := newTable()
	node, _, err := startHashicorp(arguments[2], arguments[1], arguments[3], arguments[4:], state)
	if err != nil {
		return err
	}
	return serveKV(arguments[0], arguments[1], hashicorpKV{node: node, state: state})
}

// hashicorpKV keeps no history, and works only on the leader.
type hashicorpKV struct {
	pb.UnimplementedKVServer
	node  *raft.Raft
	state *table
}

func (h hashicorpKV) leads() (bool, bool) {
	address, _ := h.node.LeaderWithID()
	return address != "", h.node.State() == raft.Leader
}

func (h hashicorpKV) Put(_ context.Context, request *pb.PutRequest) (*pb.PutResponse, error) {
	return &pb.PutResponse{Header: &pb.ResponseHeader{}}, h.node.Apply(append(request.Key, request.Value...), 0).Error()
}

func (h hashicorpKV) Range(_ context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	if err := h.node.VerifyLeader().Error(); err != nil {
		return nil, err
	}
	h.state.mu.RLock()
	defer h.state.mu.RUnlock()
	return found(request.Key, h.state.values[string(request.Key)]), nil
}
