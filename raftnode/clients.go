package raftnode

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// openCallsGrace is well inside the 30 s that a pod has to stop.
	openCallsGrace = 10 * time.Second
	// lastCallWait is how long connections stay open after the port has closed. To close one that is between two
	// calls would lose the call that is on its way, and a client cannot safely repeat that.
	lastCallWait = time.Second
)

// ListenAndServe serves HTTP on ClientAddr, with ClientTLS, until the context ends. It then closes the port, and
// tells each client with its next answer to connect anew. Open calls have 10 s to finish. It suits the function
// that Run calls.
func (c *Config) ListenAndServe(ctx context.Context, handler http.Handler) error {
	secure, err := c.ClientTLS()
	if err != nil {
		return err
	}
	if c.ClientAddr == "" {
		return errors.New("no client address: set client-addr")
	}
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", c.ClientAddr)
	if err != nil {
		return fmt.Errorf("client-addr: %w", err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	var (
		closed      atomic.Bool
		connections sync.WaitGroup
	)
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if closed.Load() {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				connections.Done()
			default:
			}
		},
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
		err = listener.Close()
		<-failed
		closed.Store(true)
		waiting, stopWaiting := context.WithTimeout(context.WithoutCancel(ctx), lastCallWait)
		go func() {
			connections.Wait()
			stopWaiting()
		}()
		<-waiting.Done()
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), openCallsGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		err = errors.Join(err, server.Close())
	}
	return err
}
