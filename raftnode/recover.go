package raftnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	// maxIndex leaves any real cluster room to count on.
	maxIndex = 1 << 61
	// unseenEntries allows for what the old cluster wrote beyond this member's log, should the clock be too low.
	unseenEntries = 1 << 24
)

// indexFloor is above every index that any earlier cluster gave out, as none writes a million entries a second.
func indexFloor() uint64 { return uint64(max(time.Now().UnixMicro(), 0)) }

// Recover makes this fenced member the only voter of a new cluster, with all that its log holds. It is the last
// resort when a quorum is lost for good: writes that only the lost members held are gone. A copy of its data stays
// in the data directory. It returns once the step is durable, and repeating it is harmless.
func (n *Node) Recover(ctx context.Context, successor membership.ClusterID, self membership.Member) error {
	first, err := core.SoleVoter(successor, self)
	if err != nil {
		return err
	}
	return n.refound(ctx, successor, func() (*core.Configuration, error) { return first, nil },
		func(c *core.Core) error { return c.Recover(first, encodeRecovery(indexFloor())) })
}

// RecoverDirectory is Recover for the data directory of a stopped member, of any program. The member keeps its
// name, and its address unless one is given. It gives the member as it now stands.
func RecoverDirectory(dir string, successor membership.ClusterID, address string) (self membership.Member, err error) {
	err = withDirectory(dir, func(disk *store.Store, c *core.Core) error {
		status := c.Status()
		self, _ = status.Configuration.Member(status.ID)
		if self.ID = status.ID; address != "" {
			self.Address = address
		}
		first, err := core.SoleVoter(successor, self)
		if err != nil {
			return err
		}
		c.Fence(successor)
		if err := c.Recover(first, encodeRecovery(indexFloor())); err != nil {
			return err
		}
		output := c.Flush()
		if output.Write == nil {
			return output.Err
		}
		if err := disk.KeepCopy(); err != nil {
			return fmt.Errorf("keeping a copy of the data: %w", err)
		}
		if err := disk.SetFence(status.Cluster, successor); err != nil {
			return err
		}
		return disk.Write(output.Write)
	})
	return self, err
}

// InspectDirectory gives what the data directory of a stopped member holds: its ids, the end of its log, and its
// last configuration.
func InspectDirectory(dir string) (status membership.Status, err error) {
	err = withDirectory(dir, func(_ *store.Store, c *core.Core) error { status = c.Status(); return nil })
	return status, err
}

func withDirectory(dir string, do func(*store.Store, *core.Core) error) error {
	disk, err := store.Open(dir, store.Options{MustExist: true})
	if err != nil {
		return err
	}
	config := Config{}.withDefaults()
	c, err := core.New(config.coreOptions(), disk)
	if err == nil {
		err = do(disk, c)
	}
	return errors.Join(err, disk.Close())
}

// Stage verifies a backup and keeps it ready for Restore, which will make this node the member described. Nothing
// else changes. It replaces what was staged before, and lasts until the node stops, goes to another cluster, or needs
// the room.
func (n *Node) Stage(ctx context.Context, successor membership.ClusterID, self membership.Member, backup io.Reader) error {
	first, err := core.SoleVoter(successor, self)
	if err != nil {
		return err
	}
	status := n.Status()
	if self.ID != status.ID || successor == 0 || successor == status.Configuration.Cluster {
		return membership.Refuse(membership.InvalidChange, "a backup needs this member's id, and that of a new cluster")
	}
	if err := n.replaceStaged(nil); err != nil {
		return err
	}
	info, sections, err := openBackup(&watchedReader{ctx: ctx, source: backup})
	if err != nil {
		return err
	}
	if info.ApplicationVersion > n.config.ApplicationVersion {
		return fmt.Errorf("the backup comes from application version %d, and this program is version %d",
			info.ApplicationVersion, n.config.ApplicationVersion)
	}
	offset, inUse := n.machines.inUse()
	floor := max(indexFloor(), info.Index+1, offset+n.Status().Last.Index+unseenEntries)
	staged, err := n.store.StageSnapshot(standaloneSnapshot(floor, first), func(w io.Writer) error {
		if _, err := w.Write(head{applicationVersion: info.ApplicationVersion, restoredAt: floor}.encode()); err != nil {
			return err
		}
		err := readSections(io.TeeReader(sections, w), func(name string, last uint64, state io.Reader) error {
			info.Machines = append(info.Machines, name)
			return n.machines.checkSection(name, last, state)
		})
		return cmp.Or(err, checkReplaces(info.Machines, inUse))
	})
	if err != nil {
		return err
	}
	return n.replaceStaged(&stagedBackup{staged, info.Machines, status.Configuration.Cluster})
}

// stagedBackup waits on the disk for Restore.
type stagedBackup struct {
	*store.Received
	machines []string
	// over is the cluster that the log held. The backup's indexes are above that one's, but not a later one's.
	over membership.ClusterID
}

// reviewStaged forgets a backup that has been restored, and discards one that no longer can be. It needs Node.mu.
func (n *Node) reviewStaged(logged membership.ClusterID) {
	if n.staged != nil && logged != n.staged.over {
		if logged != n.stagedFor() {
			n.staged.Discard()
		}
		n.staged = nil
	}
}

// checkReplaces refuses a backup that would leave old state on this member, which those that join would lack.
func checkReplaces(inBackup, inUse []string) error {
	for _, name := range inUse {
		if !slices.Contains(inBackup, name) {
			return membership.Refuse(membership.InvalidChange, "the backup is another program's: it lacks state machine %q", name)
		}
	}
	return nil
}

func (n *Node) replaceStaged(staged *stagedBackup) error {
	return n.step(func(c *core.Core) error {
		if c.Installing() {
			return membership.Refuse(membership.ChangeInFlight, "a snapshot or a backup is being installed")
		}
		if n.staged != nil {
			n.staged.Discard()
		}
		n.staged = staged
		return nil
	})
}

func (n *Node) stagedFor() membership.ClusterID {
	if n.staged == nil {
		return 0
	}
	return n.staged.Snapshot.Configuration.Cluster
}

// Restore makes this fenced node the only voter of a new cluster, with the staged backup in place of its data. A
// copy of that data stays in the data directory. It returns once the step is durable, and repeating it is harmless.
func (n *Node) Restore(ctx context.Context, successor membership.ClusterID) error {
	offset, inUse := n.machines.inUse()
	return n.refound(ctx, successor, func() (*core.Configuration, error) {
		if successor == 0 || n.stagedFor() != successor {
			return nil, membership.Refuse(membership.InvalidChange, "no backup is staged here for cluster %s", successor)
		}
		if offset+n.Status().Last.Index >= n.staged.Snapshot.Index {
			// The machines would take the backup, and the commands after it, for ones that they have had.
			return nil, membership.Refuse(membership.StaleBase, "the state has grown past the staged backup: stage it again")
		}
		return n.staged.Snapshot.Configuration, checkReplaces(n.staged.machines, inUse)
	}, func(c *core.Core) error { return c.Restore(&n.staged.Snapshot) })
}

// refound calls first, which gives the successor's configuration or a refusal, and begin with Node.mu held.
func (n *Node) refound(ctx context.Context, successor membership.ClusterID, first func() (*core.Configuration, error), begin func(*core.Core) error) error {
	n.refounding.Lock()
	defer n.refounding.Unlock()
	ifAllowed := func(do func(*core.Core) error) error {
		return n.step(func(c *core.Core) error {
			configuration, err := first()
			if err == nil {
				_, err = c.MayRefound(configuration)
			}
			if err != nil {
				return err
			}
			return do(c)
		})
	}
	if status := n.Status(); status.Configuration.Cluster != successor || successor == 0 {
		// A call that is refused must not cost the earlier copy.
		err := ifAllowed(func(*core.Core) error { return nil })
		if err == nil && status.State == membership.Fenced && status.Cluster != successor {
			// The fence may have come from Config.ClusterID. On the disk, it will tell those that return.
			err = errors.Join(n.storeFence(status.Cluster, successor), n.keepCopy())
		}
		if err == nil {
			err = ifAllowed(begin)
		}
		if err != nil {
			return err
		}
	}
	return n.awaitDisk(ctx, func(c *core.Core) bool { return c.Durable() && !c.Installing() })
}

// keepCopy lets no full disk stand in the way of service.
func (n *Node) keepCopy() error {
	if err := n.store.KeepCopy(); errors.Is(err, store.ErrFull) {
		n.logger.Warn("There is no room for a copy of the old data")
	} else if err != nil {
		return fmt.Errorf("keeping a copy of the data: %w", err)
	}
	return nil
}
