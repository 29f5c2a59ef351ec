// Command writer is the client pod of the end-to-end tests and the demo. It calls a cluster with the stock etcd
// client, never retries, and keeps what happened. It hands that over by HTTP, because a pod's log is rotated.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/internal/certs"
)

func main() {
	var (
		endpoint = flag.String("endpoint", "", "host:port of the cluster's Service")
		tlsDir   = flag.String("tls-dir", "", "directory of the client's ca.crt, tls.crt and tls.key")
		listen   = flag.String("listen", ":8080", "address of the HTTP API")
		rate     = flag.Int("rate", 100, "most calls a second")
		duration = flag.Duration("duration", 10*time.Minute, "stop calling after this long")
	)
	flag.Parse()
	if err := run(*endpoint, *tlsDir, *listen, *rate, *duration); err != nil {
		log.Fatal(err)
	}
}

func run(endpoint, tlsDir, listen string, rate int, duration time.Duration) error {
	if endpoint == "" || rate < 1 {
		return errors.New("set --endpoint, and a --rate of 1 or more")
	}
	identity, err := certs.Load(tlsDir, nil)
	if err != nil {
		return fmt.Errorf("--tls-dir: %w", err)
	}
	// Writers that share a cluster must not share keys.
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	w := startWorkload(name, rate, duration, clientv3.Config{
		Endpoints: []string{endpoint}, TLS: identity.UserClient(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
	})
	server := &http.Server{Addr: listen, Handler: w.api(), ReadHeaderTimeout: 10 * time.Second}
	served := make(chan error, 1)
	go func() { served <- server.ListenAndServe() }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		return nil
	}
}
