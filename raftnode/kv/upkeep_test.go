package kv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

// run does the upkeep until the test ends.
func (n *fakeNode) run(t *testing.T, settings Settings) {
	ended := make(chan error)
	go func() { ended <- (&Server{replica: n.replica()}).Run(t.Context(), settings) }()
	t.Cleanup(func() { ok(t, <-ended) })
}

func (n *fakeNode) put(t testing.TB, key string, size int) (revision int64) {
	t.Helper()
	return must(n.service().Put(t.Context(), &pb.PutRequest{Key: []byte(key), Value: make([]byte, size)}))(t).Header.Revision
}

// elapse moves the simulated clock of synctest.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestF11FullStoreServesReadsAndDeletesAndRecovers(t *testing.T) {
	node, client := serve(t)
	ctx, value := t.Context(), strings.Repeat("v", 1000-128-1)
	node.run(t, Settings{Quota: 10_000})
	eventually(t, "the quota is in force", func() bool { return node.store.summary().settings.Quota == 10_000 })
	for i := range 10 {
		must(client.Put(ctx, fmt.Sprint(i), value))(t)
	}
	for _, op := range []etcd.Op{etcd.OpPut("x", ""), txnOf(etcd.OpDelete("0"), etcd.OpPut("x", ""))} {
		if _, err := client.Do(ctx, op); !errors.Is(err, rpctypes.ErrNoSpace) {
			t.Fatalf("got %v from a full store", err)
		}
	}
	equal(t, "alarms", must(client.AlarmList(ctx))(t).Alarms, []*pb.AlarmMember{{MemberID: 7, Alarm: pb.AlarmType_NOSPACE}})
	equal(t, "errors in status", len(must(client.Status(ctx, client.Endpoints()[0]))(t).Errors), 1)
	must(client.AlarmDisarm(ctx, &etcd.AlarmMember{}))(t)
	equal(t, "keys", must(client.Do(ctx, getAll()))(t).Get().Count, 10)

	must(client.Delete(ctx, "0"))(t)
	eventually(t, "the space is free", func() bool { return node.store.summary().usedBytes == 9000 })
	equal(t, "alarms", len(must(client.AlarmList(ctx))(t).Alarms), 0)
	must(client.Put(ctx, "x", value))(t)
}

func TestHistoryYieldsToTheQuota(t *testing.T) {
	for _, keys := range []int{1, 50, 85, 98} {
		synctest.Test(t, func(t *testing.T) {
			node := newFakeNode()
			node.run(t, Settings{Quota: 100_000})
			synctest.Wait()
			for i := range 1000 {
				node.put(t, fmt.Sprintf("%02d", i%keys), 1000-128-2)
				synctest.Wait()
			}
			// History keeps at least half of what the keys and the reserve leave, to within one write.
			store := node.store.summary()
			if kept, least := store.revision-store.compacted, int64(87-keys)/2-1; kept < least {
				t.Errorf("with %d keys, %d revisions are kept, want %d or more", keys, kept, least)
			}
		})
	}
}

func TestHistoryAgesOutAcrossALeaderChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeNode()
		node.state.Store(new(membership.Follower))
		node.run(t, Settings{})
		for range 3000 {
			node.put(t, "a", 0)
		}
		elapse(30 * time.Minute)
		last := node.put(t, "a", 0)
		elapse(29 * time.Minute)
		node.state.Store(new(membership.Leader))
		elapse(59 * time.Second)
		equal(t, "compacted within the hour", node.store.summary().compacted, neverCompacted)
		elapse(2 * time.Minute)
		equal(t, "compacted after the hour", node.store.summary().compacted, last-1)
		equal(t, "earlier versions in memory", len(node.store.view().find([]byte("a")).earlier()), 1)

		elapse(30 * time.Minute)
		equal(t, "compacted in the end", node.store.summary().compacted, last)
		node.proposals.Store(0)
		elapse(2 * time.Hour)
		equal(t, "proposals while idle", node.proposals.Load(), 0)
	})
}

func TestOnlyTheLeaderProposesItsSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeNode()
		node.state.Store(new(membership.Follower))
		node.run(t, Settings{Quota: 1 << 20})
		elapse(time.Second)
		equal(t, "proposals of a follower", node.proposals.Load(), 0)

		node.setGate(func(context.Context) error { node.gate.Store(nil); return raftnode.ErrUnknownOutcome })
		node.state.Store(new(membership.Leader))
		elapse(time.Minute)
		equal(t, "settings", node.store.summary().settings, Settings{1 << 20, time.Hour})
		equal(t, "proposals, of which one failed", node.proposals.Load(), 2)
	})
}

func TestRunRefusesNegativeSettings(t *testing.T) {
	for _, settings := range []Settings{{Quota: -1}, {KeepHistory: -time.Second}} {
		if err := new(Server).Run(t.Context(), settings); err == nil {
			t.Errorf("%+v is accepted", settings)
		}
	}
}

func TestFullDiskRefusesOnlyGrowth(t *testing.T) {
	node, client := stocked(t)
	ctx := t.Context()
	node.diskFull.Store(true)
	for _, op := range []etcd.Op{etcd.OpPut("x", ""), txnOf(txnOf(etcd.OpPut("x", "")))} {
		if _, err := client.Do(ctx, op); !errors.Is(err, rpctypes.ErrNoSpace) {
			t.Fatalf("got %v from a full disk", err)
		}
	}
	equal(t, "alarms", must(client.AlarmList(ctx))(t).Alarms, []*pb.AlarmMember{{MemberID: 7, Alarm: pb.AlarmType_NOSPACE}})
	must(client.Compact(ctx, must(client.Delete(ctx, "a"))(t).Header.Revision))(t)
	equal(t, "keys", described(must(client.Do(ctx, getAll()))(t)), "[b=1 d=2] of 2")
	node.diskFull.Store(false)
	equal(t, "alarms", len(must(client.AlarmList(ctx))(t).Alarms), 0)
	must(client.Put(ctx, "x", ""))(t)
}

func TestRecoveryRaisesTheRevision(t *testing.T) {
	for index, want := range map[uint64]int64{2: 6, 1 << 50: 1 << 50} {
		node, client := stocked(t)
		ok(t, node.store.Recovered(index))
		checkSound(t, node.store)
		if _, err := client.Get(t.Context(), "a", etcd.WithRev(want-1)); !errors.Is(err, rpctypes.ErrCompacted) {
			t.Errorf("got %v for an earlier revision", err)
		}
		equal(t, "keys", described(must(client.Do(t.Context(), getAll()))(t)), "[a=3 b=1 d=2] of 3")
		equal(t, "next revision", node.put(t, "a", 0), want+1)
		checkSound(t, node.store)
	}
}
