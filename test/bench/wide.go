package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	manyKeys = 1_000_000
	// keysPerTxn is just below etcd's limit.
	keysPerTxn = 100
	watchers   = 1000
	leases     = 10_000
	largeKeys  = 2000
)

func measureWide(ctx context.Context, c *cluster) error {
	_, clients, err := c.connectToLeader(ctx)
	if err != nil {
		return err
	}
	for _, measure := range []func(context.Context, []*clientv3.Client) error{
		c.measureWatchers, c.measureLeases, c.measureManyKeys, c.measureBackup, c.measureRestart, c.measureLargeValues,
	} {
		if err := measure(ctx, clients); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) measureWatchers(ctx context.Context, clients []*clientv3.Client) error {
	const events = 500
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var group errgroup.Group
	for i := range watchers {
		changes := clients[i%len(clients)].Watch(ctx, "watched/", clientv3.WithPrefix(), clientv3.WithCreatedNotify())
		<-changes
		group.Go(func() error {
			seen := 0
			for change := range changes {
				if seen += len(change.Events); seen == events {
					return nil
				}
			}
			return fmt.Errorf("a watch ended after %d events", seen)
		})
	}
	start := time.Now()
	if _, err := (load{callers: 8, count: events}).through(ctx, clients, put("watched/", keys, smallValue)); err != nil {
		return err
	}
	err := group.Wait()
	c.record("Events/s to 1,000 watchers", watchers*events/time.Since(start).Seconds())
	return err
}

func (c *cluster) measureLeases(ctx context.Context, clients []*clientv3.Client) error {
	each := load{callers: callers, count: leases}
	return errors.Join(
		c.rate(ctx, "Lease grants/s, 10,000 leases", each, clients, func(ctx context.Context, client *clientv3.Client, i int) error {
			_, err := clientv3.RetryLeaseClient(client).LeaseGrant(ctx, leaseGrant(i))
			return err
		}),
		c.rate(ctx, "Lease renewals/s, a new stream for each", each, clients, func(ctx context.Context, client *clientv3.Client, i int) error {
			_, err := client.KeepAliveOnce(ctx, leaseID(i))
			return err
		}),
		c.measureOpenRenewals(ctx, clients),
		c.rate(ctx, "Lease revocations/s", each, clients, func(ctx context.Context, client *clientv3.Client, i int) error {
			_, err := client.Revoke(ctx, leaseID(i))
			return err
		}))
}

// measureOpenRenewals renews every lease five times as the stock client's KeepAlive does: on one stream for each
// connection, without waiting for answers.
func (c *cluster) measureOpenRenewals(ctx context.Context, clients []*clientv3.Client) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var group errgroup.Group
	each, start := 5*leases/len(clients), time.Now()
	for n, client := range clients {
		stream, err := clientv3.RetryLeaseClient(client).LeaseKeepAlive(ctx)
		if err != nil {
			return err
		}
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(leaseID((i*len(clients) + n) % leases))})
			}
			return err
		})
		group.Go(func() error {
			for range each {
				if renewed, err := stream.Recv(); err != nil || renewed.TTL <= 0 {
					cancel()
					return errors.Join(errors.New("a lease was not renewed"), err)
				}
			}
			return nil
		})
	}
	err := group.Wait()
	c.record("Lease renewals/s, on open streams", float64(each*len(clients))/time.Since(start).Seconds())
	return err
}

func putMany(ctx context.Context, client *clientv3.Client, i int) error {
	value, puts := string(smallValue), make([]clientv3.Op, keysPerTxn)
	for j := range puts {
		puts[j] = clientv3.OpPut(keyOf(i*keysPerTxn+j, manyKeys), value)
	}
	_, err := client.Txn(ctx).Then(puts...).Commit()
	return err
}

func (c *cluster) measureManyKeys(ctx context.Context, clients []*clientv3.Client) error {
	value := string(smallValue)
	err := c.rate(ctx, "Txns/s of 100 puts, to a million keys", load{callers: 16, count: manyKeys / keysPerTxn}, clients, putMany)
	if err != nil {
		return err
	}
	c.record("Peak memory with a million keys, MB", c.mostMemory("VmHWM"))
	return errors.Join(
		c.rate(ctx, "Pages/s of 500 keys, from a million", load{callers: 4, duration: c.duration}, clients,
			func(ctx context.Context, client *clientv3.Client, i int) error {
				_, err := client.Get(ctx, keyOf(i, manyKeys), clientv3.WithRange("key0"), clientv3.WithLimit(500))
				return err
			}),
		c.rate(ctx, "Compare-and-swap Txns/s, 512 callers", load{callers: callers, duration: c.duration}, clients,
			func(ctx context.Context, client *clientv3.Client, i int) error {
				key := keyOf(i, manyKeys)
				_, err := client.Txn(ctx).If(clientv3.Compare(clientv3.Value(key), "=", value)).Then(clientv3.OpPut(key, value)).Commit()
				return err
			}))
}

func (c *cluster) measureBackup(ctx context.Context, clients []*clientv3.Client) error {
	start := time.Now()
	backup, err := clients[0].SnapshotWithVersion(ctx)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, backup.Snapshot)
	c.recordTime("Backup of a million keys", time.Since(start))
	return errors.Join(err, backup.Snapshot.Close())
}

func (c *cluster) measureRestart(ctx context.Context, _ []*clientv3.Client) error {
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	follower := c.members[0]
	if follower == leader {
		follower = c.members[1]
	}
	follower.stop(syscall.SIGTERM)
	start := time.Now()
	if err := c.start(follower); err != nil {
		return err
	}
	err = c.awaitGet(ctx, follower)
	c.recordTime("Restart with a million keys, to the first get", time.Since(start))
	return err
}

func (c *cluster) measureLargeValues(ctx context.Context, clients []*clientv3.Client) error {
	return errors.Join(
		c.rate(ctx, "Puts/s of 64 KiB, 64 callers", load{callers: 64, count: largeKeys}, clients, put("large/", largeKeys, largeValue)),
		c.rate(ctx, "Gets/s of 64 KiB, 64 callers", load{callers: 64, duration: c.duration}, clients, get("large/", largeKeys, largeValue)))
}

func leaseID(i int) clientv3.LeaseID { return clientv3.LeaseID(i + 1) }

func leaseGrant(i int) *pb.LeaseGrantRequest {
	return &pb.LeaseGrantRequest{ID: int64(leaseID(i)), TTL: 600}
}
