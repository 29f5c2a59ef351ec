//go:build linux

package process

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"quorate.dev/quorate/test/e2e/history"
)

const (
	workers, registers = 6, 16
	callsPerSecond     = 400
	valueBytes         = 1024
)

// workload overwrites and reads a few registers, and now and then writes a key that must last to the end.
type workload struct {
	c       *cluster
	client  atomic.Pointer[clientv3.Client]
	began   time.Time
	stop    func()
	turn    atomic.Int64
	written atomic.Int64

	mu      sync.Mutex
	history history.History
}

func (c *cluster) load(members ...*member) *workload {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	w := &workload{c: c, began: time.Now(), stop: func() { cancel(); running.Wait() }}
	c.t.Cleanup(w.stop)
	w.use(members...)
	limiter := rate.NewLimiter(callsPerSecond, workers)
	for id := range workers {
		running.Go(func() {
			for limiter.Wait(ctx) == nil {
				turn := w.turn.Add(1)
				call := history.Call{Client: id, Kind: history.Put, Key: register(rand.IntN(registers)), Value: fmt.Sprint(turn)}
				if turn%4 == 0 {
					call.Kind, call.Value = history.Get, ""
				} else if turn%32 == 1 {
					call.Key = "lasting/" + call.Value
				}
				w.perform(call)
			}
		})
	}
	return w
}

func register(i int) string { return fmt.Sprint("register/", i) }

// use dials anew, which spares the client's second of backoff, and cuts off the calls in flight.
func (w *workload) use(members ...*member) {
	if earlier := w.client.Swap(w.c.client(members...)); earlier != nil {
		_ = earlier.Close()
	}
}

func (w *workload) perform(call history.Call) {
	client := w.client.Load()
	ctx, cancel := context.WithTimeout(client.Ctx(), patience)
	defer cancel()
	value, found := call.Value, []byte(nil)
	if strings.HasPrefix(call.Key, "register/") {
		value += strings.Repeat(" ", valueBytes)
	}
	op := clientv3.OpPut(call.Key, value, clientv3.WithPrevKV())
	if call.Kind == history.Get {
		op = clientv3.OpGet(call.Key)
	}
	call.Start = time.Since(w.began)
	response, err := client.Do(ctx, op)
	call.End = time.Since(w.began)
	switch {
	case err != nil:
		call.Err = err.Error()
	case call.Kind == history.Put:
		found = response.Put().PrevKv.GetValue()
		w.written.Add(1)
	case len(response.Get().Kvs) > 0:
		found = response.Get().Kvs[0].Value
	}
	call.Found = strings.Clone(strings.TrimSpace(string(found)))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = append(w.history, call)
}

func (w *workload) awaitWrites(count int64) {
	w.c.t.Helper()
	want := w.written.Load() + count
	w.c.await("more writes", func() error { return unless(w.written.Load() >= want, "%d are missing", want-w.written.Load()) })
}

// finish checks that the members hold the same data, with every acknowledged write, in one order.
func (w *workload) finish(members ...*member) history.Summary {
	t := w.c.t
	t.Helper()
	w.stop()
	summary, start := w.history.Summarize(), time.Since(w.began)
	data := w.c.sameData(members...)
	last := map[string]bool{}
	for _, call := range w.history {
		last[call.Key] = true
	}
	// One more read of each key shows the loss of a last write.
	for key := range last {
		w.history = append(w.history, history.Call{
			Kind: history.Get, Key: key, Found: strings.TrimSpace(data[key].value), Start: start, End: time.Since(w.began),
		})
	}
	must(t, w.history.Check())
	return summary
}

type stored struct {
	value             string
	version, revision int64
}

// sameData reads everything from each member, linearizably.
func (c *cluster) sameData(members ...*member) (data map[string]stored) {
	c.t.Helper()
	for i, m := range members {
		response, err := c.client(m).Get(c.context(), "", clientv3.WithPrefix())
		must(c.t, err)
		held := map[string]stored{}
		for _, kv := range response.Kvs {
			held[string(kv.Key)] = stored{string(kv.Value), kv.Version, kv.ModRevision}
		}
		if i > 0 && !maps.Equal(held, data) {
			c.t.Fatalf("the %d keys of %s differ from the %d of %s", len(held), m.Name, len(data), members[0].Name)
		}
		data = held
	}
	return data
}

// putMany writes a value so many times, to so many keys, from so many callers.
func putMany(ctx context.Context, client *clientv3.Client, prefix, value string, writes, keys, callers int) error {
	var group errgroup.Group
	group.SetLimit(callers)
	for i := range writes {
		group.Go(func() error {
			_, err := client.Put(ctx, fmt.Sprint(prefix, i%keys), value)
			return err
		})
	}
	return group.Wait()
}

// fill writes keys whose values repeat the prefix, so that they can be found in a file.
func (c *cluster) fill(m *member, prefix string, keys, bytes int) {
	c.t.Helper()
	must(c.t, putMany(c.context(), c.client(m), prefix, strings.Repeat(prefix, bytes/len(prefix)), keys, keys, 8))
}
