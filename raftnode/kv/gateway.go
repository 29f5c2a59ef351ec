package kv

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"go.etcd.io/etcd/api/v3/etcdserverpb/gw"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"
)

// maxBodyBytes fits the largest request in base64.
const maxBodyBytes = 2 * maxMessageBytes

// gateway is etcd's JSON API, /version and /health. It calls a gRPC server of its own, in memory, which can outlive
// the public one while a shutdown finishes the calls in flight.
type gateway struct {
	replica  *replica
	accepted *handover
	http     *http.Server
	grpc     *grpc.Server
}

func newGateway(r *replica) *gateway {
	return &gateway{
		replica:  r,
		accepted: newHandover(),
		http:     &http.Server{ReadHeaderTimeout: handshakeTimeout, IdleTimeout: 5 * time.Minute},
		grpc:     grpc.NewServer(grpc.MaxRecvMsgSize(maxMessageBytes)),
	}
}

// serve returns after shutdown.
func (g *gateway) serve() error {
	inner := bufconn.Listen(256 << 10)
	client, err := grpc.NewClient("passthrough:///gateway", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return inner.DialContext(ctx) }),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<31-1)))
	if err != nil {
		return err
	}
	var httpErr error
	var serving sync.WaitGroup
	if g.http.Handler, err = g.routes(client); err == nil {
		serving.Go(func() { httpErr = ignoring(http.ErrServerClosed, g.http.Serve(g.accepted)) })
		err = ignoring(grpc.ErrServerStopped, g.grpc.Serve(inner))
		serving.Wait()
	}
	return errors.Join(err, httpErr, client.Close())
}

func ignoring(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func (g *gateway) shutdown(ctx context.Context) {
	if g.http.Shutdown(ctx) != nil {
		_ = g.http.Close() // It can fail only on a listener, and Shutdown has closed those.
	}
	g.grpc.Stop()
}

func (g *gateway) routes(client *grpc.ClientConn) (http.Handler, error) {
	calls := runtime.NewServeMux(runtime.WithMarshalerOption(runtime.MIMEWildcard, &runtime.JSONPb{
		MarshalOptions:   protojson.MarshalOptions{UseProtoNames: true},
		UnmarshalOptions: protojson.UnmarshalOptions{DiscardUnknown: true},
	}))
	for _, register := range []func(context.Context, *runtime.ServeMux, *grpc.ClientConn) error{
		gw.RegisterKVHandler, gw.RegisterWatchHandler, gw.RegisterLeaseHandler,
		gw.RegisterClusterHandler, gw.RegisterMaintenanceHandler, gw.RegisterAuthHandler,
	} {
		if err := register(g.replica.stopping, calls, client); err != nil {
			return nil, err
		}
	}
	call := func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = strings.Replace(r.URL.Path, "/v3beta/", "/v3/", 1)
		if r.URL.Path == "/v3/watch" || r.URL.Path == "/v3/lease/keepalive" {
			// Requests may follow the first answer. HTTP/1 always supports this.
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			if r.ContentLength < 0 {
				// Such a body may never end.
				defer context.AfterFunc(g.replica.stopping, func() { _ = control.SetReadDeadline(time.Now().Add(time.Second)) })()
			}
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		calls.ServeHTTP(w, r)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/v3/", call)
	routes.HandleFunc("/v3beta/", call)
	routes.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string]string{"etcdserver": etcdVersion, "etcdcluster": etcdVersion, "storage": etcdVersion})
	})
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, r *http.Request) {
		if reason := g.illness(r); reason != "" {
			reply(w, http.StatusServiceUnavailable, map[string]string{"health": "false", "reason": reason})
		} else {
			reply(w, http.StatusOK, map[string]string{"health": "true", "reason": ""})
		}
	})
	return routes, nil
}

// illness gives etcd's reason for failing /health, if there is one.
func (g *gateway) illness(request *http.Request) string {
	query := request.URL.Query()
	serializable := query.Get("serializable") == "true"
	switch {
	case len(g.replica.alarms(g.replica.store.summary())) > 0 && !slices.Contains(query["exclude"], "NOSPACE"):
		return "ALARM NOSPACE"
	case !serializable && g.replica.node.Status().Leader == 0:
		return "RAFT NO LEADER"
	}
	if err := g.replica.awaitRead(request.Context(), serializable); err != nil {
		return "RANGE ERROR:" + err.Error()
	}
	return ""
}

func reply(w http.ResponseWriter, code int, body map[string]string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}
