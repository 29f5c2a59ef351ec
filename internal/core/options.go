package core

import (
	"math/rand/v2"
	"time"
)

// Options tune one member. Start from Defaults.
type Options struct {
	// Random gives the boot id and the election delays. It must differ at each start.
	Random *rand.Rand
	// ApplicationVersion is told to the other members.
	ApplicationVersion uint32
	// ApplyAfterSync is for state machines that outlive a crash. One that ran ahead of the log would, after a
	// forced recovery, hold commands that no other member ever gets.
	ApplyAfterSync bool

	// ElectionTimeout is how long silence is borne. Heartbeats go ten times as often.
	ElectionTimeout time.Duration
	// TransitionTimeout is how long a transition may take before it is aborted.
	TransitionTimeout time.Duration
	// MaxLagEntries is how far behind a member may be and count as caught up.
	MaxLagEntries uint64

	// BatchBytes bounds one message and one Apply, though each takes at least one entry.
	BatchBytes int
	// InFlightBytes bounds what a leader has sent to one member and not had acknowledged.
	InFlightBytes int
	// PendingBytes bounds, each on its own, this member's proposals, its unsynced entries and a leader's
	// uncommitted entries.
	PendingBytes int
	// CacheBytes bounds the synced entries kept in memory.
	CacheBytes int
	// SnapshotBytes is the least growth of the log between snapshots.
	SnapshotBytes int
	// RetainBytes bounds the log kept from before the snapshot, for members that are catching up.
	RetainBytes int
}

// Defaults gives everything but Random.
func Defaults() Options {
	return Options{
		ElectionTimeout:   time.Second,
		TransitionTimeout: 5 * time.Second,
		MaxLagEntries:     1000,
		BatchBytes:        1 << 20,
		InFlightBytes:     8 << 20,
		PendingBytes:      64 << 20,
		CacheBytes:        8 << 20,
		SnapshotBytes:     32 << 20,
		RetainBytes:       128 << 20,
	}
}

func (o *Options) heartbeat() time.Duration { return o.ElectionTimeout / 10 }

// NetworkUnit scales the waits for a connection, which a short election timeout makes no faster. The wait of a member
// that was absent holds only if the transport and the fence go by the same unit.
func NetworkUnit(electionTimeout time.Duration) time.Duration {
	return max(electionTimeout, time.Second)
}

// absence is longer than it takes, after a leader's silence, to hear from a quorum.
func (o *Options) absence() time.Duration {
	return o.ElectionTimeout + NetworkUnit(o.ElectionTimeout)
}

// redial is longer than it takes to reach a member through a network that has healed.
func (o *Options) redial() time.Duration { return 3 * NetworkUnit(o.ElectionTimeout) }
