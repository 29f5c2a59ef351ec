package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// embedded is three members in this process.
type embedded struct {
	propose func(ctx context.Context, command []byte) error
	stops   []func() error
}

func measureProposals(ctx context.Context, t *trial) (err error) {
	var tlsDir string
	if t.tls {
		tlsDir = t.tlsDir()
		if err := certs.WriteDirectory(tlsDir, nil, time.Now()); err != nil {
			return err
		}
	}
	addresses := []string{"127.0.0.1:23380", "127.0.0.1:23383", "127.0.0.1:23386"}
	var e embedded
	defer func() {
		for _, stop := range e.stops {
			err = errors.Join(err, stop())
		}
	}()
	start := e.startQuorate
	if t.system == hashicorp {
		start = e.startHashicorp
	}
	if err := start(ctx, t.dir, tlsDir, addresses); err != nil {
		return err
	}
	propose := func(ctx context.Context, _, i int) error {
		return e.propose(ctx, append([]byte(keyOf(i, keys)), smallValue...))
	}
	busy, busyErr := load{callers: callers, duration: t.duration}.run(ctx, propose)
	t.record("Proposals/s through the Go API, 512 callers", busy.perSecond())
	alone, aloneErr := load{callers: 1, duration: t.duration / 2}.run(ctx, propose)
	t.recordTime("Median proposal, 1 caller", median(alone.latencies))
	return errors.Join(busyErr, aloneErr)
}

type tableMachine struct{ *table }

func (m tableMachine) Apply(command raftnode.Command) (any, error) {
	m.put(command.Data)
	return nil, nil
}
func (m tableMachine) Snapshot() (raftnode.Snapshot, error) {
	return raftnode.SnapshotFunc(m.capture()), nil
}
func (m tableMachine) Restore(r io.Reader) error { return m.load(r) }

func (e *embedded) startQuorate(ctx context.Context, dir, tlsDir string, addresses []string) error {
	var (
		nodes   []*raftnode.Node
		members []membership.Member
		ids     []membership.ID
	)
	for i, address := range addresses {
		node, err := raftnode.Start(raftnode.Config{
			DataDir: filepath.Join(dir, fmt.Sprint(i)), PeerAddr: address, TLSDir: tlsDir, Insecure: tlsDir == "",
			Machines: map[string]raftnode.StateMachine{"table": tableMachine{newTable()}}, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			return err
		}
		e.stops = append(e.stops, func() error { return node.Shutdown(ctx) })
		id := node.Status().ID
		nodes, members, ids = append(nodes, node), append(members, membership.Member{ID: id, Address: address}), append(ids, id)
	}
	for _, node := range nodes {
		if err := node.Found(ctx, 1, members, quorum.Majority(ids...)); err != nil {
			return err
		}
	}
	return poll(ctx, func() (bool, error) {
		leader := slices.IndexFunc(nodes, func(node *raftnode.Node) bool { return node.Status().Settled })
		e.propose = func(ctx context.Context, command []byte) error {
			_, err := nodes[leader].Propose(ctx, "table", command)
			return err
		}
		return leader >= 0, nil
	})
}

func (e *embedded) startHashicorp(ctx context.Context, dir, tlsDir string, addresses []string) error {
	var nodes []*raft.Raft
	for i, address := range addresses {
		node, stop, err := startHashicorp(filepath.Join(dir, fmt.Sprint(i)), tlsDir, address, addresses, newTable())
		if err != nil {
			return err
		}
		nodes, e.stops = append(nodes, node), append(e.stops, stop)
	}
	return poll(ctx, func() (bool, error) {
		leader := slices.IndexFunc(nodes, func(node *raft.Raft) bool { return node.State() == raft.Leader })
		e.propose = func(_ context.Context, command []byte) error { return nodes[leader].Apply(command, 0).Error() }
		return leader >= 0, nil
	})
}
