// Command counter is a replicated counter. Any member serves both calls, over HTTPS on the client port, to a client
// with a certificate of the client CA. Each answers with the count in decimal and a newline, or with status 503.
//
//	POST /  adds one
//	GET /   reads, linearizably
//
// It prints only the node's log.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"quorate.dev/quorate/raftnode"
)

const name = "counter"

type counter struct{ atomic.Int64 }

func (c *counter) Apply(raftnode.Command) (any, error) { return c.Add(1), nil }

func (c *counter) Snapshot() (raftnode.Snapshot, error) {
	count := c.Load()
	return raftnode.SnapshotFunc(func(w io.Writer) error { return binary.Write(w, binary.BigEndian, count) }), nil
}

func (c *counter) Restore(r io.Reader) error {
	var count int64
	err := binary.Read(r, binary.BigEndian, &count)
	c.Store(count)
	return err
}

func answer(call func(context.Context) (any, error)) http.Handler {
	return http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count, err := call(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, count)
	}), 10*time.Second, "no quorum answered; an addition may still take effect\n")
}

func main() {
	config, err := raftnode.ConfigFromEnv()
	if err != nil {
		log.Fatal(err)
	}
	count := new(counter)
	config.Machines = map[string]raftnode.StateMachine{name: count}
	err = raftnode.Run(context.Background(), config, func(ctx context.Context, node *raftnode.Node) error {
		mux := http.NewServeMux()
		mux.Handle("POST /{$}", answer(func(ctx context.Context) (any, error) { return node.Propose(ctx, name, nil) }))
		mux.Handle("GET /{$}", answer(func(ctx context.Context) (any, error) {
			err := node.Read(ctx)
			return count.Load(), err
		}))
		return config.ListenAndServe(ctx, mux)
	})
	if err != nil {
		log.Fatal(err)
	}
}
