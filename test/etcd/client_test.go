package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"quorate.dev/quorate/internal/loopback"
)

// Every revision is one put, so the events must count up by one.
func TestWatchMissesAndRepeatsNoEvent(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--kv-max-connection-age=300ms")
	writer := c.client(c.Members...)
	var written atomic.Int64
	var crashing atomic.Bool
	stop := paced(t, func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if _, err := writer.Put(ctx, fmt.Sprint("key/", written.Load()%7), "value"); err == nil {
			written.Add(1)
		} else if !crashing.Load() {
			t.Errorf("a write failed: %v", err)
		}
	})
	seen := make([]atomic.Int64, 4)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	for i := range seen {
		seen[i].Store(1)
		responses := c.client(c.Members...).Watch(t.Context(), "key/", clientv3.WithPrefix(), clientv3.WithRev(2), clientv3.WithPrevKV())
		watching.Go(func() {
			for response := range responses {
				for _, event := range response.Events {
					if want := seen[i].Add(1); event.Kv.ModRevision != want || event.PrevKv.GetVersion() != event.Kv.Version-1 {
						t.Errorf("watcher %d got %v in place of revision %d", i, event, want)
						return
					}
				}
			}
			if t.Context().Err() == nil {
				t.Errorf("watcher %d was ended", i)
			}
		})
	}
	getOn := rises(t, &written, 30)
	c.churn(getOn)
	crashing.Store(true)
	c.crash(c.leader())
	getOn()
	c.crash(c.members...)
	getOn()
	stop()
	last := must(writer.Put(t.Context(), "key/last", ""))(t).Header.Revision
	for i := range seen {
		eventually(t, "every event has come", func() bool { return t.Failed() || seen[i].Load() == last })
	}
}

func TestLockIsNeverHeldTwice(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var holders, turns atomic.Int64
	var sessions []*concurrency.Session
	var stops []func()
	for range 3 {
		client := c.client(c.Members...)
		session := must(concurrency.NewSession(client, concurrency.WithTTL(30)))(t)
		sessions = append(sessions, session)
		mutex := concurrency.NewMutex(session, "lock")
		stops = append(stops, paced(t, func() {
			// Both calls may be repeated after a crash has cut them off.
			if mutex.Lock(t.Context()) != nil {
				return
			}
			if holders.Add(1) != 1 {
				t.Error("the lock is held twice")
			}
			_, _ = client.Put(t.Context(), "work", "")
			holders.Add(-1)
			turns.Add(1)
			for mutex.Unlock(t.Context()) != nil && t.Context().Err() == nil {
				continue
			}
		}))
	}
	getOn := rises(t, &turns, 10)
	c.churn(getOn)
	c.crash(c.leader())
	getOn()
	for i, session := range sessions {
		stops[i]()
		must(session.Client().KeepAliveOnce(t.Context(), session.Lease()))(t)
	}
}

// A paused leader wakes believing that it leads, with a lease that has run out by its clock and one that has not.
func TestDeposedLeaderNeitherExpiresNorRenews(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	ctx, old := t.Context(), c.leader()
	rest, stale := c.client(c.others(old)...), c.client(old)
	grant := func(key string, ttl int64) clientv3.LeaseID {
		id := must(stale.Grant(ctx, ttl))(t).ID
		must(stale.Put(ctx, key, "", clientv3.WithLease(id)))(t)
		return id
	}
	kept, revoked := grant("kept", 8), grant("revoked", 600)
	renewals := must(rest.KeepAlive(ctx, kept))(t)
	go func() {
		for range renewals {
			continue
		}
	}()
	grant("abandoned", 9)
	ok(t, old.Process().Signal(syscall.SIGSTOP))
	must(rest.Revoke(ctx, revoked))(t)
	eventually(t, "the abandoned lease expires", func() bool { return must(rest.Get(ctx, "abandoned"))(t).Count == 0 })

	renewed := make(chan error)
	go func() { _, err := stale.KeepAliveOnce(ctx, revoked); renewed <- err }()
	ok(t, old.Process().Signal(syscall.SIGCONT))
	if err := <-renewed; !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		t.Errorf("renewing a revoked lease on the old leader gave %v", err)
	}
	// By the time this has expired, the old leader has had its say.
	grant("marker", 2)
	eventually(t, "the marker expires", func() bool { return must(stale.Get(ctx, "marker"))(t).Count == 0 })
	equal(t, "keys of the lease that was kept alive", must(stale.TimeToLive(ctx, kept, clientv3.WithAttachedKeys()))(t).Keys, [][]byte{[]byte("kept")})
}

func TestClientFollowsTheMemberList(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	client := c.client(c.members[0])
	follows := func() bool {
		ok(t, client.Sync(t.Context()))
		return sameURLs(client.Endpoints(), c.members)
	}
	eventually(t, "the client has three endpoints", follows)
	ok(t, c.Members[3].Start())
	c.change("add", c.Members[3])
	c.change("voters", c.Members[:4]...)
	c.members = c.Members[:4]
	eventually(t, "the client has four endpoints", follows)
}

func sameURLs(got []string, want []*loopback.Member) bool {
	return strings.Join(slices.Sorted(slices.Values(got)), ",") == urls(want...)
}
