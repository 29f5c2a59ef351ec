package etcd

import (
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

// newClusterWithService puts a stand-in for a Kubernetes Service before a cluster, and in its member list.
func newClusterWithService(t *testing.T) *cluster {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { ok(t, listener.Close()) })
	c := newCluster(t, "--kv-service-url=https://"+listener.Addr().String())
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go c.forward(client)
		}
	}()
	return c
}

// forward joins a client to any member that serves, until either hangs up.
func (c *cluster) forward(client net.Conn) {
	defer func() { _ = client.Close() }()
	for _, i := range rand.Perm(len(c.Members)) {
		if member, err := net.Dial("tcp", c.Members[i].ClientAddr); err == nil {
			go func() {
				_, _ = io.Copy(member, client)
				_ = member.Close()
			}()
			_, _ = io.Copy(client, member)
			return
		}
	}
}
