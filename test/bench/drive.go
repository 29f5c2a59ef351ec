package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	callers     = 512
	connections = 8
	keys        = 100_000
	keyBytes    = 12
)

var (
	smallValue = randomBytes(256)
	largeValue = randomBytes(64 << 10)
)

func randomBytes(count int) []byte {
	bytes := make([]byte, count)
	rand.Read(bytes)
	return bytes
}

// keyOf visits each of so many keys once in each lap, in a scattered order.
func keyOf(i, count int) string { return fmt.Sprintf("key/%08d", i*7919%count) }

// load says how much to call. It ends after count calls or after duration, whichever is set.
type load struct {
	callers, count int
	duration       time.Duration
}

// outcome is what a load measured.
type outcome struct {
	took      time.Duration
	latencies []time.Duration
}

func (o outcome) perSecond() float64 { return float64(len(o.latencies)) / o.took.Seconds() }

// run numbers the calls from zero, and stops at the first that fails.
func (l load) run(ctx context.Context, call func(ctx context.Context, caller, i int) error) (outcome, error) {
	if l.count == 0 {
		l.count = math.MaxInt32
	} else {
		l.duration = time.Hour
	}
	var (
		next      atomic.Int64
		failed    atomic.Bool
		group     errgroup.Group
		latencies = make([][]time.Duration, l.callers)
		start     = time.Now()
	)
	for caller := range l.callers {
		group.Go(func() error {
			// Each has its own context, as calls that share one queue for its lock.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for began := time.Now(); began.Sub(start) < l.duration && !failed.Load(); {
				i := int(next.Add(1) - 1)
				if i >= l.count {
					break
				}
				if err := call(ctx, caller, i); err != nil {
					failed.Store(true)
					return err
				}
				ended := time.Now()
				latencies[caller], began = append(latencies[caller], ended.Sub(began)), ended
			}
			return nil
		})
	}
	err := group.Wait()
	return outcome{time.Since(start), slices.Concat(latencies...)}, err
}

type clientCall func(ctx context.Context, client *clientv3.Client, i int) error

func (l load) through(ctx context.Context, clients []*clientv3.Client, call clientCall) (outcome, error) {
	return l.run(ctx, func(ctx context.Context, caller, i int) error { return call(ctx, clients[caller%len(clients)], i) })
}

// rate records the calls a second of a load.
func (t *trial) rate(ctx context.Context, measurement string, l load, clients []*clientv3.Client, call clientCall) error {
	measured, err := l.through(ctx, clients, call)
	if err != nil {
		return fmt.Errorf("%s: %w", measurement, err)
	}
	t.record(measurement, measured.perSecond())
	return nil
}

func put(prefix string, count int, value []byte) clientCall {
	text := string(value)
	return func(ctx context.Context, client *clientv3.Client, i int) error {
		_, err := client.Put(ctx, prefix+keyOf(i, count), text)
		return err
	}
}

func get(prefix string, count int, value []byte) clientCall {
	return func(ctx context.Context, client *clientv3.Client, i int) error {
		got, err := client.Get(ctx, prefix+keyOf(i, count))
		if err == nil && (len(got.Kvs) != 1 || len(got.Kvs[0].Value) != len(value)) {
			return fmt.Errorf("%s holds %v", keyOf(i, count), got.Kvs)
		}
		return err
	}
}
