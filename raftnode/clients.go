package raftnode

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// openCallsGrace is well inside the 30 s that a pod has to stop.
const openCallsGrace = 10 * time.Second

// ListenAndServe serves HTTP on ClientAddr, with ClientTLS, until the context ends. Open calls then have 10 s to
// finish. It suits the function that Run calls.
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
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), openCallsGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		err = errors.Join(err, server.Close())
	}
	return err
}
