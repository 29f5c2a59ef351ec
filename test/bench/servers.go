package main

import (
	"context"
	"path/filepath"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"quorate.dev/quorate/internal/certs"
)

// servers are the systems that this program itself runs, as processes. Their arguments are the client address,
// the TLS directory or "", the data directory, the peer address, and every member's peer address.
var servers = map[string]func(arguments []string) error{
	"serve-" + empty:     func(arguments []string) error { return serveKV(arguments[0], arguments[1], emptyKV{}) },
	"serve-" + hashicorp: serveHashicorp,
}

// backend is the part of etcd's API that the load suite calls.
type backend interface {
	pb.KVServer
	leads() (known, itself bool)
}

func serveKV(address, tlsDir string, kv backend) error {
	// Tuned as well as we know how, since it stands for the ceiling.
	options := []grpc.ServerOption{grpc.NumStreamWorkers(512), grpc.InitialWindowSize(1 << 20), grpc.InitialConnWindowSize(16 << 20)}
	if tlsDir != "" {
		identity, err := certs.Load(filepath.Join(tlsDir, certs.ClientDir), nil)
		if err != nil {
			return err
		}
		options = append(options, grpc.Creds(credentials.NewTLS(identity.ClientServer())))
	}
	listener, err := listen(address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(options...)
	pb.RegisterKVServer(server, kv)
	pb.RegisterMaintenanceServer(server, maintenance{kv: kv})
	return server.Serve(listener)
}

type maintenance struct {
	pb.UnimplementedMaintenanceServer
	kv backend
}

func (m maintenance) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	status := &pb.StatusResponse{Header: &pb.ResponseHeader{MemberId: 1}}
	if known, itself := m.kv.leads(); itself {
		status.Leader = 1
	} else if known {
		status.Leader = 2
	}
	return status, nil
}

// emptyKV answers at once and stores nothing.
type emptyKV struct {
	pb.UnimplementedKVServer
}

func (emptyKV) leads() (bool, bool) { return true, true }

func (emptyKV) Put(context.Context, *pb.PutRequest) (*pb.PutResponse, error) {
	return &pb.PutResponse{Header: &pb.ResponseHeader{}}, nil
}

func (emptyKV) Range(_ context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	return found(request.Key, smallValue), nil
}

func found(key, value []byte) *pb.RangeResponse {
	return &pb.RangeResponse{Header: &pb.ResponseHeader{}, Count: 1, Kvs: []*mvccpb.KeyValue{{Key: key, Value: value}}}
}
