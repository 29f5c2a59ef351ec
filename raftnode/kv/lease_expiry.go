package kv

import (
	"context"
	"slices"
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

const (
	// leaseGrace is how long a new leader expires nothing, unless a lease's whole life is shorter. There may have
	// been no quorum to renew it with.
	leaseGrace = 10 * time.Second
	// leasesPerCommand bounds the expiries in one command.
	leasesPerCommand = 1024
)

// reign is since when this member has led under one ballot.
type reign struct {
	ballot membership.Ballot
	since  time.Time
}

// expireLeases proposes the end of the leases that have run out, if this member leads.
func (r *replica) expireLeases(ctx context.Context, leading *reign) {
	node, now := r.node.Status(), time.Now()
	if node.State != membership.Leader {
		*leading = reign{}
		return
	}
	if leading.since.IsZero() || leading.ballot != node.Ballot {
		*leading = reign{node.Ballot, now}
	}
	for due := range slices.Chunk(r.store.dueLeases(now, now.Sub(leading.since)), 2*leasesPerCommand) {
		// Only in this reign: the next gives its own grace.
		if r.node.Status().Ballot != leading.ballot {
			return
		}
		bounded, cancel := r.bound(ctx)
		_, err := r.node.ProposeAsLeader(bounded, Name, encodeNumbers(kindExpire, due...))
		cancel()
		if err != nil {
			return
		}
	}
}

// dueLeases gives the numbers of kindExpire commands, for a leader that has led for so long.
func (s *Store) dueLeases(now time.Time, led time.Duration) (due []int64) {
	// A copy, so that no write waits for the scan. A view would make the next writes copy the tree of keys too.
	s.mutex.Lock()
	all := leases{byID: s.state.leases.byID.Copy()}
	s.mutex.Unlock()
	for _, l := range all.soonestFirst(func(l lease) bool {
		return !l.deadline.After(now) && led >= min(leaseGrace, time.Duration(l.ttl)*time.Second)
	}) {
		due = append(due, l.id, l.renewed)
	}
	return due
}

// callRemaining starts a call to the leader that asks how many whole seconds a lease has left. Its id follows.
const callRemaining = 1

// HandleCall tells another member's Server how long a lease has left by the leader's clock, which is the one that
// counts. It answers with nothing if the lease is unknown here.
func (s *Store) HandleCall(_ context.Context, request []byte) ([]byte, error) {
	var id int64
	if len(request) == 0 || request[0] != callRemaining || decodeNumbers(request[1:], &id) != nil {
		return nil, errMalformed
	}
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if l, exists := s.state.leases.get(id); exists {
		return appendNumbers(nil, l.remaining()), nil
	}
	return nil, nil
}

func (l lease) remaining() int64 { return max(0, int64(time.Until(l.deadline)/time.Second)) }
