package raftnode_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"

	"quorate.dev/quorate/raftnode"
)

// An HTTP client does not repeat a POST that it has sent, so it may meet a closed port, but no closed connection.
func TestBusyClientsLoseNoCallWhenServingEnds(t *testing.T) {
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	config := raftnode.Config{Insecure: true, ClientAddr: free.Addr().String()}
	if err := free.Close(); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var connected, running sync.WaitGroup
	running.Go(func() {
		if err := config.ListenAndServe(ctx, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})); err != nil {
			panic(fmt.Sprint("serving: ", err))
		}
	})
	for range 16 {
		connected.Add(1)
		answered := sync.OnceFunc(connected.Done)
		running.Go(func() {
			defer answered()
			client := &http.Client{Transport: &http.Transport{}}
			for {
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+config.ClientAddr, nil)
				response, err := client.Do(request)
				if err == nil {
					answered()
					_ = response.Body.Close()
				} else if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "dial" {
					t.Error(err)
					return
				} else if ctx.Err() != nil {
					return
				}
			}
		})
	}
	connected.Wait()
	stop()
	running.Wait()
}
