package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"quorate.dev/quorate/raftnode/membership"
)

// discover gives the nodes, each once, and after them every member that any of them knows and that answers.
func (s *session) discover(ctx context.Context, nodes []remote) []remote {
	var all []remote
	add := func(node remote) {
		if !slices.ContainsFunc(all, func(other remote) bool { return other.status.ID == node.status.ID }) {
			all = append(all, node)
		}
	}
	for _, node := range nodes {
		add(node)
	}
	asked := map[string]bool{}
	for i := 0; i < len(all); i++ {
		for _, member := range all[i].status.Configuration.AllMembers() {
			if key := member.ID.String() + member.Address; !asked[key] {
				asked[key] = true
				if node, err := s.ask(ctx, member.Address); err == nil && node.status.ID == member.ID {
					add(node)
				}
			}
		}
	}
	return all
}

// fence stops all the nodes from serving their cluster, or none.
func fence(ctx context.Context, successor membership.ClusterID, nodes []remote) error {
	for i, node := range nodes {
		if err := node.Fence(ctx, node.target(), successor); err != nil {
			return errors.Join(fmt.Errorf("cannot fence %s: %w", node.address, err), unfence(ctx, nodes[:i+1]))
		}
	}
	return nil
}

func unfence(ctx context.Context, nodes []remote) (err error) {
	for _, node := range nodes {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startupGrace)
		if failed := node.Fence(ctx, node.target(), node.status.Cluster); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s may stay fenced until it starts with --cluster-id=%s: %w", node.address, node.status.Cluster, failed))
		}
		cancel()
	}
	return err
}

func (s *session) explainFenced(nodes []remote) {
	for _, node := range nodes {
		s.printf("%s serves nothing now. Stop it, empty its data directory, start it, and use `raftnode add` and `raftnode voters`.\n", node.address)
	}
}
