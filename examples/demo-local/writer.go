package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// writer puts one new key after another, and never retries.
type writer struct {
	client *clientv3.Client
	stop   func()

	mu                   sync.Mutex
	acknowledged, failed int
	last                 time.Time
	longestGap           time.Duration
}

func startWriter(ctx context.Context, client *clientv3.Client) *writer {
	writing, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	w := &writer{client: client, stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for i := 0; writing.Err() == nil; i++ {
			_, err := client.Put(ctx, fmt.Sprint("demo/", i), "value")
			w.record(err)
		}
	})
	return w
}

func (w *writer) record(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failed++
		return
	}
	if w.acknowledged > 0 {
		w.longestGap = max(w.longestGap, time.Since(w.last))
	}
	w.acknowledged, w.last = w.acknowledged+1, time.Now()
}

func (w *writer) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprintf("%d writes acknowledged, %d failed, longest gap %v", w.acknowledged, w.failed, w.longestGap.Round(time.Millisecond))
}

// verify reads back what a stopped writer wrote.
func (w *writer) verify(ctx context.Context) error {
	stored, err := w.client.Get(ctx, "demo/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return err
	}
	if w.failed > 0 || stored.Count != int64(w.acknowledged) {
		return fmt.Errorf("%d writes failed, and %d of %d keys are stored", w.failed, stored.Count, w.acknowledged)
	}
	fmt.Printf("All %d keys are stored.\n", stored.Count)
	return nil
}
