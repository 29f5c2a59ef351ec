package kv

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"

	"quorate.dev/quorate/raftnode"
)

var benchValue = make([]byte, 256)

// benchKey visits the keys in a scattered order.
func benchKey(i, keys int) []byte { return fmt.Appendf(nil, "/bench/%09d", i*7919%keys) }

func filled(b *testing.B, keys int) *fakeNode {
	node := newFakeNode()
	node.configure(b, Settings{Quota: 1 << 40})
	for i := range keys {
		must(node.Propose(b.Context(), Name, encodePut(&pb.PutRequest{Key: benchKey(i, keys), Value: benchValue})))(b)
	}
	return node
}

func BenchmarkStore(b *testing.B) {
	for _, keys := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			before := heapBytes()
			store := filled(b, keys).store
			perKey := float64(heapBytes()-before) / float64(keys)
			requests := make([]*pb.RangeRequest, keys/10)
			for i := range requests {
				requests[i] = &pb.RangeRequest{Key: benchKey(i, keys)}
			}
			each := func(name string, do func(i int) error) {
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					for i := 0; b.Loop(); i++ {
						if err := do(i % len(requests)); err != nil {
							b.Fatal(err)
						}
					}
					b.ReportMetric(perKey, "heap-B/key")
				})
			}
			each("get", func(i int) error {
				_, err := store.read(requests[i])
				return err
			})
			each("page of 500", func(i int) error {
				_, err := store.read(&pb.RangeRequest{Key: requests[i].Key, RangeEnd: []byte("0"), Limit: 500, Revision: int64(keys - 100)})
				return err
			})
			each("save", func(int) error { return store.view().save(io.Discard) })
			snapshot := saved(b, store)
			each("restore", func(int) error { return NewStore().Restore(bytes.NewReader(snapshot)) })
			each("encode and apply a put", func(i int) error {
				_, err := store.Apply(raftnode.Command{Data: encodePut(&pb.PutRequest{Key: requests[i].Key, Value: benchValue})})
				return err
			})
		})
	}
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// emptyService is the floor: it answers at once and stores nothing.
type emptyService struct{ pb.UnimplementedKVServer }

func (emptyService) Range(_ context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	return &pb.RangeResponse{Header: &pb.ResponseHeader{}, Kvs: []*mvccpb.KeyValue{{Key: r.Key, Value: benchValue}}}, nil
}

func (emptyService) Put(context.Context, *pb.PutRequest) (*pb.PutResponse, error) {
	return &pb.PutResponse{Header: &pb.ResponseHeader{}}, nil
}

// BenchmarkServer has 512 callers on 8 connections, and no Raft.
func BenchmarkServer(b *testing.B) {
	const keys = 100_000
	node := filled(b, keys)
	empty := &Server{grpc: grpc.NewServer(), health: health.NewServer()}
	pb.RegisterKVServer(empty.grpc, emptyService{})
	servers := map[string]string{"store": listen(b, NewServer(node.store, node, Options{})), "empty": listen(b, empty)}
	value := string(benchValue)
	for _, c := range []struct{ op, server string }{{"get", "store"}, {"get", "empty"}, {"put", "store"}, {"put", "empty"}} {
		b.Run(c.op+"/"+c.server, func(b *testing.B) {
			var clients [8]*etcd.Client
			for i := range clients {
				clients[i] = dial(b, servers[c.server], nil)
			}
			var calls atomic.Int64
			b.SetParallelism(max(1, 512/runtime.GOMAXPROCS(0)))
			b.ResetTimer()
			b.RunParallel(func(more *testing.PB) {
				for more.Next() {
					i := int(calls.Add(1))
					op := etcd.OpGet(string(benchKey(i, keys)))
					if c.op == "put" {
						op = etcd.OpPut(string(op.KeyBytes()), value)
					}
					if _, err := clients[i%len(clients)].Do(b.Context(), op); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}
}
