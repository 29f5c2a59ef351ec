package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"quorate.dev/quorate/internal/certs"
)

const voters = 3

// cluster is the processes of one system.
type cluster struct {
	*trial
	snapshotRate int64
	members      []*member
	clients      []*clientv3.Client
}

type member struct {
	name, dir                      string
	clientAddr, peerAddr, httpAddr string
	process                        *exec.Cmd
}

func onCluster(measure func(context.Context, *cluster) error, snapshotRate int64) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		c := &cluster{trial: t, snapshotRate: snapshotRate}
		defer c.close()
		if err := c.form(ctx); err != nil {
			return err
		}
		return measure(ctx, c)
	}
}

func (c *cluster) form(ctx context.Context) error {
	if err := certs.WriteDirectory(c.tlsDir(), nil, time.Now()); err != nil {
		return err
	}
	size := voters
	if c.system == empty {
		size = 1
	}
	for range size {
		c.newMember()
	}
	for _, m := range c.members {
		if err := c.start(m); err != nil {
			return err
		}
	}
	if c.system == quorate {
		if err := c.admin(ctx, "bootstrap", c.members[0].peerAddr, c.members[1].peerAddr, c.members[2].peerAddr); err != nil {
			return err
		}
	}
	_, err := c.leader(ctx)
	return err
}

func (t *trial) tlsDir() string { return filepath.Join(t.dir, "tls") }

func (c *cluster) newMember() *member {
	// Below the ephemeral ports, so that no connection takes that of a stopped member.
	address := func(offset int) string { return "127.0.0.1:" + strconv.Itoa(23379+3*len(c.members)+offset) }
	name := "m" + strconv.Itoa(len(c.members))
	m := &member{name: name, dir: filepath.Join(c.dir, name), clientAddr: address(0), peerAddr: address(1), httpAddr: address(2)}
	c.members = append(c.members, m)
	return m
}

func (c *cluster) start(m *member) error {
	log, err := os.OpenFile(m.dir+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	arguments := c.commandLine(m)
	process := exec.Command(arguments[0], arguments[1:]...)
	process.Stdout, process.Stderr = log, log
	if err = process.Start(); err == nil {
		m.process = process
	}
	return errors.Join(err, log.Close())
}

func (m *member) stop(signal syscall.Signal) {
	if m.process != nil {
		// How it ends is of no interest: etcd dies by its signal.
		_ = m.process.Process.Signal(signal)
		_ = m.process.Wait()
		m.process = nil
	}
}

// memory gives a field of /proc/PID/status in MB, or 0 where there is none.
func (m *member) memory(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.process.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6
}

func (c *cluster) mostMemory(field string) float64 {
	var most float64
	for _, m := range c.members {
		most = max(most, m.memory(field))
	}
	return most
}

// processorTime gives what all members have used so far, or 0 where there is no /proc.
func (c *cluster) processorTime() time.Duration {
	const tick = 10 * time.Millisecond
	var total time.Duration
	for _, m := range c.members {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", m.process.Process.Pid))
		_, afterName, _ := strings.Cut(string(stat), ") ")
		if fields := strings.Fields(afterName); len(fields) > 12 {
			user, _ := strconv.Atoi(fields[11])
			system, _ := strconv.Atoi(fields[12])
			total += time.Duration(user+system) * tick
		}
	}
	return total
}

func (c *cluster) close() {
	for _, client := range c.clients {
		_ = client.Close()
	}
	for _, m := range c.members {
		m.stop(syscall.SIGKILL)
	}
}

// connect gives stock clients, each with one connection, dealt out over the members.
func (c *cluster) connect(count int, members ...*member) ([]*clientv3.Client, error) {
	config := clientv3.Config{Logger: zap.NewNop()}
	if c.tls {
		identity, err := certs.Load(filepath.Join(c.tlsDir(), certs.UserDir), nil)
		if err != nil {
			return nil, err
		}
		config.TLS = identity.UserClient()
	}
	for i := range count {
		config.Endpoints = []string{members[i%len(members)].clientAddr}
		client, err := clientv3.New(config)
		if err != nil {
			return nil, err
		}
		c.clients = append(c.clients, client)
	}
	return c.clients[len(c.clients)-count:], nil
}

func (c *cluster) connectToLeader(ctx context.Context) (*member, []*clientv3.Client, error) {
	leader, err := c.leader(ctx)
	if err != nil {
		return nil, nil, err
	}
	clients, err := c.connect(connections, leader)
	return leader, clients, err
}

// leader waits until every member answers and one of them leads.
func (c *cluster) leader(ctx context.Context) (*member, error) {
	var leader *member
	err := poll(ctx, func() (bool, error) {
		leader = nil
		for _, m := range c.members {
			status, err := c.status(ctx, m)
			if err != nil || status.Leader == 0 {
				return false, err
			}
			if status.Leader == status.Header.MemberId {
				leader = m
			}
		}
		return leader != nil, nil
	})
	return leader, err
}

// status dials anew each time, so that no wait includes a client's backoff.
func (c *cluster) status(ctx context.Context, m *member) (*clientv3.StatusResponse, error) {
	var status *clientv3.StatusResponse
	err := c.once(ctx, m, func(ctx context.Context, client *clientv3.Client) (err error) {
		status, err = client.Status(ctx, m.clientAddr)
		return err
	})
	return status, err
}

func (c *cluster) once(ctx context.Context, m *member, call func(context.Context, *clientv3.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	probe, err := dialer.DialContext(ctx, "tcp", m.clientAddr)
	if err != nil {
		return err
	}
	clients, err := c.connect(1, m)
	if err = errors.Join(err, probe.Close()); err != nil {
		return err
	}
	c.clients = c.clients[:len(c.clients)-1]
	return errors.Join(call(ctx, clients[0]), clients[0].Close())
}

// poll takes an error for "not yet", and reports the last one if time runs out.
func poll(ctx context.Context, reached func() (bool, error)) error {
	for {
		done, err := reached()
		if done && err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
