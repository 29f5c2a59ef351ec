package kv

import (
	"bytes"
	"slices"
	"time"

	"github.com/tidwall/btree"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// The bounds of a lease's time to live, in seconds. They are etcd's.
const (
	leastTTL = 2
	mostTTL  = 9_000_000_000
)

// lease is renewed and expired through the log. An expiry names the renewal that has run out, and does nothing if
// another came first. So it is right whoever proposed it, and however late it arrives.
type lease struct {
	id, ttl int64
	// renewed is the index of the command that granted or last renewed it.
	renewed int64
	// deadline is ttl after this process learned of that command, and so never early. It is not replicated.
	deadline time.Time
}

// attachment ties a live key to its lease.
type attachment struct {
	lease int64
	key   record
}

// leases is the part of the state that keys can be attached to.
type leases struct {
	// byID has no twin by deadline: keeping one would cost every member more for each renewal than a scan costs the leader.
	byID     *btree.BTreeG[lease]
	attached *btree.BTreeG[attachment]
}

func newLeases() leases {
	unlocked := btree.Options{NoLocks: true}
	return leases{
		byID: btree.NewBTreeGOptions(func(a, b lease) bool { return a.id < b.id }, unlocked),
		attached: btree.NewBTreeGOptions(func(a, b attachment) bool {
			return a.lease < b.lease || a.lease == b.lease && bytes.Compare(a.key, b.key) < 0
		}, unlocked),
	}
}

func (l leases) copy() leases { return leases{l.byID.Copy(), l.attached.Copy()} }

func (l leases) get(id int64) (lease, bool) { return l.byID.Get(lease{id: id}) }

// soonestFirst gives the leases that pass a test, in the order in which they run out.
func (l leases) soonestFirst(wanted func(lease) bool) (found []lease) {
	l.byID.Scan(func(one lease) bool {
		if wanted(one) {
			found = append(found, one)
		}
		return true
	})
	slices.SortStableFunc(found, func(a, b lease) int { return a.deadline.Compare(b.deadline) })
	return found
}

// reattach follows a key from one version to the next. The first may be nil.
func (l leases) reattach(from, to record) {
	if from != nil && from.lease() != 0 {
		l.attached.Delete(attachment{from.lease(), from})
	}
	if to.lease() != 0 {
		l.attached.Set(attachment{to.lease(), to})
	}
}

// keys gives those attached to a lease, in order.
func (l leases) keys(id int64) (keys [][]byte) {
	l.attached.Ascend(attachment{lease: id}, func(a attachment) bool {
		if a.lease == id {
			keys = append(keys, a.key.key())
		}
		return a.lease == id
	})
	return keys
}

// startLease adds a lease, or gives one its whole time again.
func (s *state) startLease(id, ttl, index int64) {
	started := lease{id, ttl, index, time.Now().Add(time.Duration(ttl) * time.Second)}
	if _, existed := s.leases.byID.Set(started); !existed {
		s.liveBytes += recordOverhead
	}
}

// endLease deletes a lease and, in one revision, its keys.
func (s *state) endLease(l lease) {
	s.leases.byID.Delete(l)
	s.liveBytes -= recordOverhead
	deletion := stamp{modified: s.revision + 1}
	for _, key := range s.leases.keys(l.id) {
		s.add(s.find(key), newRecord(key, nil, deletion))
	}
}

func validLease(id, ttl int64) bool { return id != 0 && ttl >= leastTTL && ttl <= mostTTL }

func decodeGrant(body []byte) (id, ttl int64, _ error) {
	if err := decodeNumbers(body, &id, &ttl); err != nil || !validLease(id, ttl) {
		return 0, 0, errMalformed
	}
	return id, ttl, nil
}

func (s *state) applyGrant(body []byte, index int64) (any, error) {
	id, ttl, err := decodeGrant(body)
	if err != nil {
		return nil, err
	}
	if _, exists := s.leases.get(id); exists {
		return rpctypes.ErrGRPCLeaseExist, nil
	}
	var result any = s.checkGrowth(recordOverhead)
	if result == nil {
		s.startLease(id, ttl, index)
		result = &pb.LeaseGrantResponse{Header: &pb.ResponseHeader{Revision: s.revision}, ID: id, TTL: ttl}
	}
	return result, nil
}

func (s *state) applyRevoke(body []byte) (any, error) {
	var id int64
	if err := decodeNumbers(body, &id); err != nil {
		return nil, err
	}
	l, exists := s.leases.get(id)
	if !exists {
		return rpctypes.ErrGRPCLeaseNotFound, nil
	}
	s.endLease(l)
	return &pb.LeaseRevokeResponse{Header: &pb.ResponseHeader{Revision: s.revision}}, nil
}

// renewals has the time to live of each lease that a command named, or 0 for one that is gone.
type renewals struct {
	revision int64
	ttls     []int64
}

func (s *state) applyRenew(body []byte, index int64) (any, error) {
	ids, err := decodeList(body, 1)
	if err != nil {
		return nil, err
	}
	result := renewals{s.revision, make([]int64, len(ids))}
	for i, id := range ids {
		if l, exists := s.leases.get(id); exists {
			s.startLease(id, l.ttl, index)
			result.ttls[i] = l.ttl
		}
	}
	return result, nil
}

func (s *state) applyExpire(body []byte) (any, error) {
	numbers, err := decodeList(body, 2)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(numbers, 2) {
		if l, exists := s.leases.get(pair[0]); exists && l.renewed == pair[1] {
			s.endLease(l)
		}
	}
	return done{}, nil
}
