package store

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"quorate.dev/quorate/raftnode/membership"
)

// A fence is an empty file, so that it fits on a full disk. Its name holds the cluster that must not be served, and
// then the only one that may. Once the disk holds another cluster than the first, it records that the first has ended.
func parseFence(name string) (held, only membership.ClusterID, ok bool) {
	ids, isFence := strings.CutPrefix(name, fencePrefix)
	first, second, _ := strings.Cut(ids, "-")
	ok = isFence && held.UnmarshalText([]byte(first)) == nil && only.UnmarshalText([]byte(second)) == nil
	return held, only, ok
}

// Fence gives what SetFence stored against a cluster, or zero.
func (s *Store) Fence(against membership.ClusterID) (membership.ClusterID, error) {
	found, err := s.dir.list()
	for _, name := range found.fences {
		if held, only, _ := parseFence(name); held == against {
			return only, nil
		}
	}
	return 0, err
}

// SetFence stores that a member of the cluster held may serve only another. Zero, or the same, lifts the fence.
// Calls must not overlap.
func (s *Store) SetFence(held, only membership.ClusterID) error {
	if s.closed.Load() {
		return ErrClosed
	}
	found, err := s.dir.list()
	if err != nil {
		return err
	}
	var keep string
	if held != 0 && only != 0 && only != held {
		keep = fmt.Sprintf("%s%s-%s", fencePrefix, held, only)
		if err := os.WriteFile(s.dir.join(keep), nil, fileMode); err != nil {
			return markFull(err)
		}
	}
	for _, name := range found.fences {
		if against, _, _ := parseFence(name); (against == held || against == only) && name != keep {
			err = errors.Join(err, removeIfPresent(s.dir.join(name)))
		}
	}
	return errors.Join(err, s.dir.handle.Sync())
}
