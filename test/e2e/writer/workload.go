package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/time/rate"

	"quorate.dev/quorate/test/e2e/history"
)

const (
	// Each client has one connection, which the Service leads to one pod.
	clients = 16
	// The roamer dials anew for each call, so that new connections are tried too while pods come and go.
	roamer      = 0
	keys        = 4
	callTimeout = 10 * time.Second
)

// workload is the clients, and all that they have been told.
type workload struct {
	name    string
	config  clientv3.Config
	began   time.Time
	limiter *rate.Limiter
	stop    context.CancelFunc
	running sync.WaitGroup
	turn    atomic.Int64
	// redial tells one client to replace its connection.
	redial [clients]atomic.Bool

	mu      sync.Mutex
	history history.History
	// latest is the last value known for each key, so that most swaps succeed.
	latest map[string]string
	// members says whom each client's connection leads to, or 0.
	members [clients]uint64
}

func startWorkload(name string, perSecond int, duration time.Duration, config clientv3.Config) *workload {
	ctx, stop := context.WithTimeout(context.Background(), duration)
	w := &workload{
		name: name, config: config, began: time.Now(), limiter: rate.NewLimiter(rate.Limit(perSecond), 1),
		stop: stop, latest: map[string]string{},
	}
	for id := range clients {
		w.running.Go(func() {
			for ctx.Err() == nil {
				err := w.connected(func(client *clientv3.Client) error {
					w.work(ctx, id, client)
					return nil
				})
				if err != nil {
					log.Fatal(err)
				}
			}
		})
	}
	return w
}

// connected lends out a client with a connection of its own.
func (w *workload) connected(use func(*clientv3.Client) error) error {
	client, err := clientv3.New(w.config)
	if err != nil {
		return err
	}
	err = use(client)
	if closeErr := client.Close(); !errors.Is(closeErr, context.Canceled) {
		err = errors.Join(err, closeErr)
	}
	return err
}

// work makes calls until it is time to stop, or to dial anew.
func (w *workload) work(ctx context.Context, id int, client *clientv3.Client) {
	for {
		if w.limiter.Wait(ctx) != nil {
			w.stop()
			return
		}
		turn := w.turn.Add(1)
		call := history.Call{Client: id, Kind: []history.Kind{history.Put, history.Swap, history.Get}[turn%3], Key: w.key(rand.IntN(keys))}
		if call.Kind != history.Get {
			call.Value = fmt.Sprint(turn)
		}
		w.perform(client, call)
		if id == roamer || w.redial[id].Load() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.members[id] = 0
			w.redial[id].Store(false)
			return
		}
	}
}

func (w *workload) key(i int) string { return fmt.Sprintf("%s/key/%d", w.name, i) }

// perform makes one call, and records it. Stopping never cuts a call short, which would count as a failure.
func (w *workload) perform(client *clientv3.Client, call history.Call) {
	if call.Kind == history.Swap {
		w.mu.Lock()
		call.Expect = w.latest[call.Key]
		w.mu.Unlock()
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	call.Start = time.Since(w.began)
	err := send(ctx, client, &call)
	call.End = time.Since(w.began)

	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err != nil:
		call.Err = err.Error()
		log.Printf("client %d, last at member %016x: %s failed: %v", call.Client, w.members[call.Client], call.Kind, err)
	case call.Kind == history.Put, call.Kind == history.Swap && call.Found == call.Expect:
		w.latest[call.Key] = call.Value
	default:
		w.latest[call.Key] = call.Found
	}
	w.members[call.Client] = call.Member
	w.history = append(w.history, call)
}

// send fills in the call's answer.
func send(ctx context.Context, client *clientv3.Client, call *history.Call) error {
	switch call.Kind {
	case history.Put:
		response, err := client.Put(ctx, call.Key, call.Value, clientv3.WithPrevKV())
		if err != nil {
			return err
		}
		call.Member, call.Found = response.Header.GetMemberId(), string(response.PrevKv.GetValue())
	case history.Swap:
		holds := clientv3.Compare(clientv3.Value(call.Key), "=", call.Expect)
		if call.Expect == "" {
			holds = clientv3.Compare(clientv3.Version(call.Key), "=", 0)
		}
		read := clientv3.OpGet(call.Key)
		response, err := client.Txn(ctx).If(holds).Then(read, clientv3.OpPut(call.Key, call.Value)).Else(read).Commit()
		if err != nil {
			return err
		}
		call.Member, call.Found = response.Header.GetMemberId(), valueOf(response.Responses[0].GetResponseRange().GetKvs())
	case history.Get:
		response, err := client.Get(ctx, call.Key)
		if err != nil {
			return err
		}
		call.Member, call.Found = response.Header.GetMemberId(), valueOf(response.Kvs)
	}
	return nil
}

func valueOf(found []*mvccpb.KeyValue) string {
	if len(found) == 0 {
		return ""
	}
	return string(found[0].Value)
}

// finish stops the clients and reads each key once more, so that the loss of a last write shows too.
func (w *workload) finish() error {
	w.stop()
	w.running.Wait()
	return w.connected(func(client *clientv3.Client) error {
		for i := range keys {
			w.perform(client, history.Call{Client: roamer, Kind: history.Get, Key: w.key(i)})
		}
		return nil
	})
}
