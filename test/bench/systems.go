package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"quorate.dev/quorate/internal/certs"
)

// quota is above anything that a suite stores.
const quota = "8000000000"

var dialer net.Dialer

// commandLine runs each system with its defaults, but for the quota and the limit on sending snapshots, which
// etcd does not have.
func (c *cluster) commandLine(m *member) []string {
	switch c.system {
	case quorate:
		return append([]string{
			c.raftnode, "serve", "--name", m.name, "--data-dir", m.dir, "--kv-quota", quota,
			"--client-addr", m.clientAddr, "--peer-addr", m.peerAddr, "--http-addr", m.httpAddr,
			"--snapshot-bytes-per-second", fmt.Sprint(c.snapshotRate),
		}, c.security()...)
	case etcd:
		return c.etcdCommandLine(m)
	}
	arguments := []string{os.Args[0], "serve-" + c.system, m.clientAddr, "", m.dir, m.peerAddr}
	if c.tls {
		arguments[3] = c.tlsDir()
	}
	for _, other := range c.members {
		arguments = append(arguments, other.peerAddr)
	}
	return arguments
}

func (c *cluster) security() []string {
	if c.tls {
		return []string{"--tls-dir", c.tlsDir()}
	}
	return []string{"--insecure"}
}

func (c *cluster) admin(ctx context.Context, arguments ...string) error {
	return run(ctx, c.raftnode, append(arguments, c.security()...)...)
}

func (c *cluster) url(address string) string {
	if c.tls {
		return "https://" + address
	}
	return "http://" + address
}

func (c *cluster) initialCluster() string {
	var members []string
	for _, m := range c.members {
		members = append(members, m.name+"="+c.url(m.peerAddr))
	}
	return strings.Join(members, ",")
}

func (c *cluster) etcdCommandLine(m *member) []string {
	state := "new"
	if len(c.members) > voters {
		state = "existing"
	}
	arguments := []string{
		c.etcd, "--name", m.name, "--data-dir", m.dir, "--quota-backend-bytes", quota, "--log-level", "error",
		"--listen-client-urls", c.url(m.clientAddr), "--advertise-client-urls", c.url(m.clientAddr),
		"--listen-peer-urls", c.url(m.peerAddr), "--initial-advertise-peer-urls", c.url(m.peerAddr),
		"--initial-cluster", c.initialCluster(), "--initial-cluster-state", state,
	}
	if !c.tls {
		return arguments
	}
	// With HTTP on the same TLS port, etcd serves gRPC through net/http, which is far slower. Its makers advise this.
	arguments = append(arguments, "--listen-client-http-urls", c.url(m.httpAddr))
	file := func(dir, name string) string { return filepath.Join(c.tlsDir(), dir, name) }
	for _, prefix := range []string{"--", "--peer-"} {
		arguments = append(arguments, prefix+"client-cert-auth", prefix+"trusted-ca-file", file(certs.ClientDir, certs.CAFile),
			prefix+"cert-file", file(certs.ClientDir, certs.CertFile), prefix+"key-file", file(certs.ClientDir, certs.KeyFile),
			prefix+"client-cert-file", file(certs.UserDir, certs.CertFile), prefix+"client-key-file", file(certs.UserDir, certs.KeyFile))
	}
	return arguments
}
