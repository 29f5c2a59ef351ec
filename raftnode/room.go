package raftnode

import (
	"errors"
	"maps"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/raftnode/membership"
)

// reserveBytes are set aside for the elections and deletes that must go on once the disk is full.
const reserveBytes = 16 << 20

// room is what a member knows of its own disk and the others'. It becomes Status.Problem, by which a program
// stops growing while there is still room to shrink. Node.mu guards it.
//
// Members tell each other in the Refused bit of heartbeats and their replies, which the core leaves unused.
// Otherwise a member with room would go on taking writes that fill the rest.
type room struct {
	// stalled is why the Write in flight does not fit.
	stalled string
	// reserveSpent: the reserve was given to the log, or never fitted.
	reserveSpent bool
	// unsaved is the index of the last snapshot that did not fit.
	unsaved uint64

	// silence is how long a follower counts unheard, so that a new leader does not begin by refusing.
	silence time.Duration
	// short has the followers whose last reply said that they are nearly full.
	short map[membership.ID]bool
	// clusterShort is what the leader last said, or says: that the cluster cannot grow.
	clusterShort bool
}

func (r *room) ownProblem(status *membership.Status) string {
	switch {
	case r.stalled != "":
		return r.stalled
	case r.reserveSpent:
		return "the disk is nearly full: its reserve is in use"
	case r.unsaved > status.Snapshot:
		return "the disk is nearly full: a snapshot does not fit"
	}
	return ""
}

// tell marks the heartbeats and replies that are about to leave, and gives Status.Problem.
func (r *room) tell(messages []core.Message, status *membership.Status) string {
	own := r.ownProblem(status)
	if status.State == membership.Leader {
		roomy := func(id membership.ID) bool {
			return !r.short[id] && status.ProgressOf(id).SilentFor < r.silence && (id != status.ID || own == "")
		}
		r.clusterShort = (own != "" || len(r.short) > 0) &&
			(!status.Configuration.WriteQuorum(roomy) || own != "" && r.successor(status) == 0)
	}
	for i := range messages {
		if m := &messages[i]; m.Kind == core.MsgHeartbeat {
			m.Refused = r.clusterShort
		} else if m.Kind == core.MsgHeartbeatReply {
			m.Refused = own != ""
		}
	}
	if own == "" && r.clusterShort {
		return "the disks of other members are nearly full"
	}
	return own
}

func (r *room) hear(m *core.Message, status *membership.Status) {
	switch {
	case m.Kind == core.MsgHeartbeat && !m.Ballot.Less(status.Ballot):
		r.clusterShort = m.Refused
	case m.Kind != core.MsgHeartbeatReply:
	case m.Refused && status.Configuration.Has(m.From):
		r.short[m.From] = true
	default:
		delete(r.short, m.From)
	}
}

// successor gives a voter with room that could lead instead, or zero.
func (r *room) successor(status *membership.Status) membership.ID {
	for _, p := range status.Progress {
		member, _ := status.Configuration.Member(p.ID)
		if p.ID != status.ID && !r.short[p.ID] && p.CaughtUp && !p.Draining && !member.NeverLead && status.Configuration.IsVoter(p.ID) {
			return p.ID
		}
	}
	return 0
}

// leftBehind reports whether the disk takes nothing while the cluster grows, so that clients should go elsewhere.
func (n *Node) leftBehind() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.room.stalled != "" && !n.room.clusterShort
}

// makeRoom is for a Write that did not fit. It reports whether to try again at once.
func (n *Node) makeRoom(cause error) bool {
	n.dropSpares()
	released := false
	n.tell(func(*core.Core) {
		if released = n.store.ReleaseReserve(); released {
			n.room.reserveSpent = true
		} else {
			n.room.stalled = cause.Error()
		}
	})
	return released
}

// dropSpares gives the data that is live the room of that from before a recovery, and of a backup that was staged and
// left. Once the node is fenced, its restore is under way.
func (n *Node) dropSpares() {
	if err := n.store.DropCopy(); err != nil {
		n.logger.Warn("Cannot remove the copy of the data from before the recovery", "error", err)
	}
	if status := n.Status(); status.Staged != 0 && status.State != membership.Fenced && n.replaceStaged(nil) == nil {
		n.logger.Warn("Dropped the staged backup, for want of room")
	}
}

// holdReserve reports whether the disk is too full for that. Other failures cost only the reserve.
func (n *Node) holdReserve() (full bool) {
	err := n.store.HoldReserve(reserveBytes)
	if full = errors.Is(err, store.ErrFull); err != nil && !full {
		n.logger.Warn("Cannot set room aside for a full disk", "error", err)
	}
	return full
}

// watchRoom gets a member out of a full disk: it hands leadership over, and finds out when there is room again.
func (n *Node) watchRoom() {
	for asked := time.Now(); sleep(n.working, n.config.ElectionTimeout/4); {
		n.tell(func(c *core.Core) {
			r, status := &n.room, n.Status()
			maps.DeleteFunc(r.short, func(id membership.ID, _ bool) bool { return !status.Configuration.Has(id) })
			// Under the lock, so that the flag and the file agree. Allocating writes no data.
			r.reserveSpent = r.reserveSpent && (r.stalled != "" || n.holdReserve())
			if to := r.successor(&status); to != 0 && r.ownProblem(&status) != "" && !r.clusterShort {
				_ = c.Transfer(to) // The next turn tries again.
			}
			// What was deleted leaves the disk only with the next snapshot. With no leader, a restore may need the room.
			wanted := status.Leader != 0 && (r.unsaved > status.Snapshot || r.reserveSpent && r.stalled == "")
			if wanted && time.Since(asked) > 5*n.config.ElectionTimeout {
				c.SnapshotSoon()
				asked = time.Now()
			}
		})
	}
}
