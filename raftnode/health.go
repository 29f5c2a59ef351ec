package raftnode

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// HTTPAddr is the address at which health and metrics listen, or nil.
func (n *Node) HTTPAddr() net.Addr { return n.httpAddr }

func (n *Node) serveHTTP() error {
	if n.config.HTTPAddr == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(n.running, "tcp", n.config.HTTPAddr)
	if err != nil {
		return fmt.Errorf("http-addr: %w", err)
	}
	mux := http.NewServeMux()
	// A restart cures neither a slow load nor a corrupt disk, so the process is alive while it answers.
	mux.Handle("GET /livez", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(n.readiness))
	mux.Handle("GET /metrics", promhttp.HandlerFor(n.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	n.http, n.httpAddr = server, listener.Addr()
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.stop(fmt.Errorf("serving health and metrics: %w", err))
		}
	}()
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

func (n *Node) readiness() error {
	switch status := n.Status(); {
	case status.Draining:
		return errors.New("shutting down")
	case !status.Ready && isMember(status.State):
		return errors.New("catching up")
	case !status.Ready:
		return errors.New(cmp.Or(string(status.State), "loading"))
	case status.Problem != "" && n.leftBehind():
		return errors.New(status.Problem)
	case n.config.Readiness != nil:
		return n.config.Readiness()
	}
	return nil
}
