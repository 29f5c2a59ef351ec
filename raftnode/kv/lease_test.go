package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"quorate.dev/quorate/raftnode/membership"
)

func (n *fakeNode) leases() leaseService { return leaseService{replica: n.replica()} }

// grant makes a lease with one key.
func (n *fakeNode) grant(t *testing.T, id, ttl int64) {
	must(n.leases().LeaseGrant(t.Context(), &pb.LeaseGrantRequest{ID: id, TTL: ttl}))(t)
	must(n.service().Put(t.Context(), &pb.PutRequest{Key: fmt.Append(nil, id), Lease: id}))(t)
}

func (n *fakeNode) renew(t *testing.T, id int64) {
	must(n.Propose(t.Context(), Name, encodeNumbers(kindRenew, id)))(t)
}

func (n *fakeNode) keyCount() int { return n.store.view().live.Len() }

func TestLeaseExpiresAfterItsLastRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeNode()
		node.run(t, Settings{})
		node.grant(t, 1, 60)
		elapse(50 * time.Second)
		node.renew(t, 1)
		elapse(20 * time.Second)
		equal(t, "time to live", must(node.leases().LeaseTimeToLive(t.Context(), &pb.LeaseTimeToLiveRequest{ID: 1}))(t).TTL, 40)
		elapse(40*time.Second - time.Millisecond)
		equal(t, "keys just before", node.keyCount(), 1)
		elapse(upkeepInterval)
		equal(t, "keys just after", node.keyCount(), 0)
	})
}

func TestNewLeaderGivesGraceButNoNewLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeNode()
		node.state.Store(new(membership.Follower))
		node.run(t, Settings{})
		for _, ttl := range []int64{3, 30, 100} {
			node.grant(t, ttl, ttl)
		}
		elapse(time.Minute)
		node.state.Store(new(membership.Leader))
		for _, step := range []struct {
			wait int
			keys int
		}{{2, 3}, {2, 2}, {5, 2}, {2, 1}, {28, 1}, {2, 0}} {
			elapse(time.Duration(step.wait) * time.Second)
			equal(t, fmt.Sprint("keys at ", step), node.keyCount(), step.keys)
		}
	})
}

func TestLateExpiryDoesNothing(t *testing.T) {
	for name, meanwhile := range map[string]func(*fakeNode){
		"renewed": func(node *fakeNode) { node.renew(t, 1) },
		"granted anew": func(node *fakeNode) {
			must(node.leases().LeaseRevoke(t.Context(), &pb.LeaseRevokeRequest{ID: 1}))(t)
			node.grant(t, 1, 2)
		},
	} {
		node := newFakeNode()
		node.grant(t, 1, 2)
		expiry := func() []byte {
			return encodeNumbers(kindExpire, node.store.dueLeases(time.Now().Add(time.Hour), time.Hour)...)
		}
		late := expiry()
		meanwhile(node)
		timely := expiry()
		ok(t, node.store.Restore(bytes.NewReader(saved(t, node.store))))
		must(node.Propose(t.Context(), Name, late))(t)
		equal(t, name+": keys after the late one", node.keyCount(), 1)
		must(node.Propose(t.Context(), Name, timely))(t)
		equal(t, name+": keys after the timely one", node.keyCount(), 0)
	}
}

func TestTenThousandLeasesExpireInAFewCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeNode()
		node.run(t, Settings{})
		for id := range int64(10_000) {
			node.grant(t, id+1, 20)
		}
		node.proposals.Store(0)
		elapse(20*time.Second + upkeepInterval)
		equal(t, "keys", node.keyCount(), 0)
		equal(t, "commands", node.proposals.Load(), 10)
		checkSound(t, node.store)
	})
}

func TestRenewalNeedsAQuorum(t *testing.T) {
	node, client := serve(t)
	lease := must(client.Grant(t.Context(), 60))(t).ID
	node.setGate(func(context.Context) error { return context.DeadlineExceeded })
	if _, err := client.KeepAliveOnce(t.Context(), lease); !errors.Is(err, rpctypes.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestLeasesCountAgainstTheQuota(t *testing.T) {
	node, client := serve(t)
	node.configure(t, Settings{Quota: recordOverhead})
	first := must(client.Grant(t.Context(), 60))(t).ID
	if _, err := client.Grant(t.Context(), 60); !errors.Is(err, rpctypes.ErrNoSpace) {
		t.Errorf("got %v", err)
	}
	must(client.Revoke(t.Context(), first))(t)
	must(client.Grant(t.Context(), 60))(t)
}
