package kv

import (
	"context"
	"runtime"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"quorate.dev/quorate/raftnode/membership"
)

const (
	upkeepInterval = 250 * time.Millisecond
	// historySteps is in how many steps history ages out, and so bounds the marks that a timeline keeps.
	historySteps = 60
)

// Run looks after the store until the context ends, and then returns nil. Every member must call it, once.
// While the member leads, it puts these settings in force, compacts history and expires leases. It fails only on
// invalid settings.
func (s *Server) Run(ctx context.Context, settings Settings) error {
	if err := settings.Validate(); err != nil {
		return err
	}
	// The chores are apart, so that none waits for another.
	var chores sync.WaitGroup
	defer chores.Wait()
	var leading reign
	chores.Go(func() { repeat(ctx, nil, func() { s.replica.expireLeases(ctx, &leading) }) })
	chores.Go(func() { repeat(ctx, nil, func() { s.announce(ctx) }) })
	chores.Go(func() {
		repeat(ctx, nil, func() {
			for ctx.Err() == nil && s.replica.store.sweep() {
				runtime.Gosched()
			}
		})
	})
	var past timeline
	repeat(ctx, s.replica.store.crowded, func() { s.replica.lead(ctx, settings.withDefaults(), &past) })
	return nil
}

// repeat does a chore at once, at intervals, and when woken.
func repeat(ctx context.Context, wake <-chan struct{}, chore func()) {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		chore()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-wake:
		}
	}
}

// lead proposes what the store needs. A proposal that fails is found wanting again in the next round.
func (r *replica) lead(ctx context.Context, settings Settings, past *timeline) {
	store := r.store.summary()
	// Followers keep time too, so that a new leader knows the age of its history.
	expired := past.advance(time.Now(), store.revision, store.settings.KeepHistory)
	if r.node.Status().State != membership.Leader {
		return
	}
	if store.settings != settings {
		// Nothing is compacted by settings that are on their way out.
		_, _ = propose[Settings](ctx, r, encodeSettings(settings))
		return
	}
	if revision := max(expired, store.makesRoom); revision > max(store.compacted, 1) {
		_, _ = propose[*pb.CompactionResponse](ctx, r, encodeCompact(revision))
	}
}

// historyRoom is what the live keys leave of the quota, less a reserve for one large write.
func (s *state) historyRoom() int64 {
	return max(0, s.settings.Quota-s.liveBytes-min(maxRequestBytes, s.settings.Quota/8))
}

// crowded reports whether history has taken three quarters of its room.
func (s *state) crowded() bool { return s.historyBytes() > s.historyRoom()/4*3 }

// makesRoom gives the revision to compact at, so that crowded history shrinks to half of its room; or else 0.
func (s *state) makesRoom() int64 {
	if !s.crowded() {
		return 0
	}
	keep := s.historyRoom() / 2
	return s.history.at(s.history.search(func(e *event) bool { return s.garbage-e.garbage <= keep })).record.modified()
}

// timeline remembers which revision the store had at which time, oldest first. It uses the local monotonic clock
// alone, so no wrong clock can cut history short; after a restart, history is kept longer.
type timeline []mark

type mark struct {
	at       time.Time
	revision int64
}

// advance notes the present revision, and gives the one that was current at least keep ago, or 0.
func (t *timeline) advance(now time.Time, revision int64, keep time.Duration) (expired int64) {
	marks := *t
	if len(marks) == 0 || now.Sub(marks[len(marks)-1].at) >= keep/historySteps {
		marks = append(marks, mark{now, revision})
	}
	for len(marks) > 1 && now.Sub(marks[1].at) >= keep {
		marks = marks[1:]
	}
	*t = marks
	if now.Sub(marks[0].at) < keep {
		return 0
	}
	return marks[0].revision
}
