// Package loopback runs a cluster of raftnode processes on this machine, for the local demo, tests and benchmarks.
package loopback

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/internal/certs"
)

// firstPort is below the ephemeral ports, so that no outgoing connection takes a stopped member's.
const firstPort = 22379

// Cluster is a set of processes that share certificates.
type Cluster struct {
	// Members are all that were ever made.
	Members []*Member
	// TLSDir is as `raftnode certs` writes it.
	TLSDir string

	// Host is the IP of members that are yet to be made. The client certificate is also good for ::1.
	Host string

	binary, dir string
	flags       []string
}

// Member is one process, running or not, and its data directory.
type Member struct {
	Name, DataDir, LogFile         string
	ClientAddr, PeerAddr, HTTPAddr string
	// Flags follow the cluster's, from its next start on.
	Flags []string

	cluster *Cluster
	process *exec.Cmd
}

// New makes a cluster with no members yet. Everything goes in dir, and each `raftnode serve` gets the flags.
func New(binary, dir string, flags ...string) (*Cluster, error) {
	c := &Cluster{TLSDir: filepath.Join(dir, "tls"), binary: binary, dir: dir, Host: "127.0.0.1", flags: flags}
	if runtime.GOOS == "linux" {
		// Linux answers on all of 127/8, so clusters can run side by side on the same ports.
		c.Host = net.IPv4(127, 1+rand.N[byte](254), rand.N[byte](255), 1+rand.N[byte](254)).String()
	}
	return c, certs.WriteDirectory(c.TLSDir, []string{c.Host}, time.Now())
}

// NewMember names one more member, and does not start it.
func (c *Cluster) NewMember() *Member {
	name := "m" + strconv.Itoa(len(c.Members))
	address := func(offset int) string {
		return net.JoinHostPort(c.Host, strconv.Itoa(firstPort+3*len(c.Members)+offset))
	}
	m := &Member{
		Name: name, DataDir: filepath.Join(c.dir, name), LogFile: filepath.Join(c.dir, name+".log"),
		ClientAddr: address(0), PeerAddr: address(1), HTTPAddr: address(2), cluster: c,
	}
	c.Members = append(c.Members, m)
	return m
}

// Start starts so many blank members.
func (c *Cluster) Start(count int) ([]*Member, error) {
	members := make([]*Member, count)
	for i := range members {
		members[i] = c.NewMember()
		if err := members[i].Start(); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// Admin runs a raftnode subcommand with the cluster's certificates, and gives what it printed.
func (c *Cluster) Admin(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, c.binary, append([]string{args[0], "--tls-dir", c.TLSDir}, args[1:]...)...)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("raftnode %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// Client gives a stock etcd client that spreads its calls over the members.
func (c *Cluster) Client(members ...*Member) (*clientv3.Client, error) {
	identity, err := certs.Load(filepath.Join(c.TLSDir, certs.UserDir), nil)
	if err != nil {
		return nil, err
	}
	config := clientv3.Config{TLS: identity.UserClient()}
	for _, m := range members {
		config.Endpoints = append(config.Endpoints, m.ClientAddr)
	}
	return clientv3.New(config)
}

// Close kills every process.
func (c *Cluster) Close() {
	for _, m := range c.Members {
		m.Kill()
	}
}

// PeerAddrs gives the members' peer addresses.
func PeerAddrs(members ...*Member) []string {
	addresses := make([]string, len(members))
	for i, m := range members {
		addresses[i] = m.PeerAddr
	}
	return addresses
}

// Start starts the process, on whatever its data directory holds.
func (m *Member) Start() error {
	log, err := os.OpenFile(m.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	process := exec.Command(m.cluster.binary, slices.Concat([]string{
		"serve", "--name", m.Name, "--data-dir", m.DataDir, "--tls-dir", m.cluster.TLSDir,
		"--client-addr", m.ClientAddr, "--peer-addr", m.PeerAddr, "--http-addr", m.HTTPAddr,
	}, m.cluster.flags, m.Flags)...)
	process.Stdout, process.Stderr, process.SysProcAttr = log, log, diesWithParent()
	if err = process.Start(); err == nil {
		m.process = process
	}
	return errors.Join(err, log.Close())
}

// Process is the running process, or nil.
func (m *Member) Process() *os.Process {
	if m.process == nil {
		return nil
	}
	return m.process.Process
}

// Stop sends SIGTERM and waits. It fails unless the process exits with status 0.
func (m *Member) Stop() error { return m.end(syscall.SIGTERM) }

// Kill is kill -9. It does nothing if the member is not running.
func (m *Member) Kill() { _ = m.end(syscall.SIGKILL) }

func (m *Member) end(signal os.Signal) error {
	process := m.process
	if process == nil {
		return fmt.Errorf("%s is not running", m.Name)
	}
	m.process = nil
	return errors.Join(process.Process.Signal(signal), process.Wait())
}
