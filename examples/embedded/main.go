// Command embedded runs three members in one process, with no Kubernetes. Each takes a write, and each then prints
// all three.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// list is a state machine that keeps every command.
type list struct {
	mu    sync.Mutex
	items []string
}

func (l *list) read() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func (l *list) Apply(command raftnode.Command) (any, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, string(command.Data))
	return nil, nil
}

func (l *list) Snapshot() (raftnode.Snapshot, error) {
	items := l.read()
	return raftnode.SnapshotFunc(func(w io.Writer) error { return json.NewEncoder(w).Encode(items) }), nil
}

func (l *list) Restore(r io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return json.NewDecoder(r).Decode(&l.items)
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "embedded-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	var (
		nodes   [3]*raftnode.Node
		lists   [3]list
		members []membership.Member
		voters  []membership.ID
	)
	for i, name := range []string{"a", "b", "c"} {
		nodes[i], err = raftnode.Start(raftnode.Config{
			Name: name, DataDir: filepath.Join(dir, name), PeerAddr: "127.0.0.1:0",
			Insecure: true, // A real cluster sets TLSDir.
			Machines: map[string]raftnode.StateMachine{"list": &lists[i]},
		})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, nodes[i].Shutdown(ctx)) }()
		id := nodes[i].Status().ID
		members = append(members, membership.Member{ID: id, Name: name, Address: nodes[i].PeerAddr().String()})
		voters = append(voters, id)
	}
	cluster := membership.ClusterID(rand.Uint64() | 1)
	for _, node := range nodes {
		if err := node.Found(ctx, cluster, members, quorum.Majority(voters...)); err != nil {
			return err
		}
	}

	for i, node := range nodes {
		if _, err := node.Propose(ctx, "list", []byte("from "+members[i].Name)); err != nil {
			return err
		}
	}
	for i, node := range nodes {
		if err := node.Read(ctx); err != nil {
			return err
		}
		fmt.Printf("%s has %q\n", members[i].Name, lists[i].read())
	}
	return nil
}
