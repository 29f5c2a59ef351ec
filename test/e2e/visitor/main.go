// Command visitor is the pod of those clients in the end-to-end tests that keep no history: watchers, readers, and
// the callers of the examples. They reach a cluster through its Service. The harness drives them by HTTP.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/test/e2e/visitor/report"
)

const (
	callTimeout = 10 * time.Second
	// longestLoad ends the load of a test that was killed.
	longestLoad = 10 * time.Minute
)

type visitor struct {
	endpoint string
	tls      *tls.Config
	// loading ends with stop.
	loading context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	report report.Report
}

func main() {
	endpoint := flag.String("endpoint", "", "host:port of the cluster's Service")
	tlsDir := flag.String("tls-dir", "", "directory of the client's ca.crt, tls.crt and tls.key")
	flag.Parse()
	identity, err := certs.Load(*tlsDir, nil)
	if err != nil {
		log.Fatal("--tls-dir: ", err)
	}
	v := &visitor{endpoint: *endpoint, tls: identity.UserClient(), report: report.Report{Reads: map[uint64]int{}}}
	v.loading, v.stop = context.WithTimeout(context.Background(), longestLoad)
	server := &http.Server{Addr: ":8080", Handler: v.api(), ReadHeaderTimeout: 10 * time.Second}
	go func() { log.Fatal(server.ListenAndServe()) }()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	<-signals
}

// api has a path for each task, and answers with the report so far.
func (v *visitor) api() http.Handler {
	mux := http.NewServeMux()
	for task, perform := range map[report.Task]func(context.Context) error{
		report.Nothing: func(context.Context) error { return nil },
		report.Watch:   v.watch, report.Read: v.read, report.VisitMembers: v.visitMembers,
		report.Count: v.count, report.Store: v.store, report.Stop: v.finish,
	} {
		mux.HandleFunc("POST /"+string(task), func(response http.ResponseWriter, request *http.Request) {
			if err := perform(request.Context()); err != nil {
				http.Error(response, err.Error(), http.StatusInternalServerError)
				return
			}
			v.note(func(r *report.Report) {
				if err := json.NewEncoder(response).Encode(r); err != nil {
					log.Print(err)
				}
			})
		})
	}
	return mux
}

func (v *visitor) note(change func(*report.Report)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.report)
}

func (v *visitor) fail(err error) {
	log.Print(err)
	v.note(func(r *report.Report) {
		if r.Failures++; r.Failures == 1 {
			r.FirstFailure = err.Error()
		}
	})
}

// repeat makes a call again and again, in the background. Stopping never cuts one short.
func (v *visitor) repeat(limiter *rate.Limiter, call func(context.Context) error) {
	v.running.Go(func() {
		for limiter.Wait(v.loading) == nil {
			ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
			if err := call(ctx); err != nil {
				v.fail(err)
			}
			cancel()
		}
	})
}

func (v *visitor) finish(context.Context) error {
	v.stop()
	v.running.Wait()
	return nil
}
