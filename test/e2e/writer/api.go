package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// preloadValueBytes makes ten values a megabyte.
const preloadValueBytes = 100_000

// api is how the harness drives the writer. Each answer is JSON.
func (w *workload) api() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (any, error){
		"GET /history/{from}":       w.historyFrom,
		"POST /spread":              w.spread,
		"POST /preload/{megabytes}": w.preload,
		"GET /lookup/{name}":        lookUp,
		"POST /finish":              func(*http.Request) (any, error) { return nil, w.finish() },
	} {
		mux.HandleFunc(pattern, func(response http.ResponseWriter, request *http.Request) {
			answer, err := handle(request)
			if err != nil {
				http.Error(response, err.Error(), http.StatusInternalServerError)
			} else if err := json.NewEncoder(response).Encode(answer); err != nil {
				log.Print(err)
			}
		})
	}
	return mux
}

func (w *workload) historyFrom(request *http.Request) (any, error) {
	from, err := strconv.Atoi(request.PathValue("from"))
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil || from < 0 || from > len(w.history) {
		return nil, fmt.Errorf("the history has no call %q", request.PathValue("from"))
	}
	return w.history[from:], nil
}

// spread answers with the members at which a client stays. Every further client at such a member dials anew.
func (w *workload) spread(*http.Request) (any, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kept := map[uint64]bool{}
	for id, member := range w.members {
		switch {
		case id == roamer || member == 0 || w.redial[id].Load():
		case kept[member]:
			w.redial[id].Store(true)
		default:
			kept[member] = true
		}
	}
	return kept, nil
}

// preload stores random values beside the workload's keys.
func (w *workload) preload(request *http.Request) (any, error) {
	megabytes, err := strconv.Atoi(request.PathValue("megabytes"))
	if err != nil {
		return nil, err
	}
	return nil, w.connected(func(client *clientv3.Client) error {
		value := make([]byte, preloadValueBytes)
		for megabyte := range megabytes {
			var puts []clientv3.Op
			for i := range 1_000_000 / preloadValueBytes {
				_, _ = rand.Read(value) // it never fails
				puts = append(puts, clientv3.OpPut(fmt.Sprintf("preload/%d/%d", megabyte, i), string(value)))
			}
			if _, err := client.Txn(request.Context()).Then(puts...).Commit(); err != nil {
				return fmt.Errorf("megabyte %d: %w", megabyte, err)
			}
		}
		return nil
	})
}

// lookUp reports whether a name resolves, by the same search path and server as in the members' pods.
func lookUp(request *http.Request) (any, error) {
	_, err := net.DefaultResolver.LookupHost(request.Context(), request.PathValue("name"))
	if miss, ok := errors.AsType[*net.DNSError](err); ok && miss.IsNotFound {
		return false, nil
	}
	return true, err
}
