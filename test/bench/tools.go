package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/internal/certs"
)

// measureTools times the programs that an administrator calls: raftnode, beside etcdctl and etcdutl.
func measureTools(ctx context.Context, c *cluster) error {
	leader, clients, err := c.connectToLeader(ctx)
	if err != nil {
		return err
	}
	if _, err := (load{callers: 16, count: manyKeys / keysPerTxn}).through(ctx, clients, putMany); err != nil {
		return err
	}
	file := filepath.Join(c.dir, "backup")
	for _, work := range []struct {
		name          string
		quorate, etcd []string
	}{
		{"The status command", []string{"status"}, []string{"endpoint", "status", "--cluster"}},
		{"The backup command, a million keys", []string{"backup", file}, []string{"snapshot", "save", file}},
	} {
		start := time.Now()
		if c.system == quorate {
			err = c.admin(ctx, append(work.quorate, "-e", leader.peerAddr)...)
		} else {
			err = run(ctx, c.etcdctl, slices.Concat(work.etcd, c.etcdctlFlags(leader))...)
		}
		if err != nil {
			return err
		}
		c.recordTime(work.name, time.Since(start))
	}
	return c.measureRestore(ctx, file)
}

// measureRestore goes from three empty directories until every member answers a linearizable get.
func (c *cluster) measureRestore(ctx context.Context, file string) error {
	for _, m := range c.members {
		m.stop(syscall.SIGKILL)
		if err := os.RemoveAll(m.dir); err != nil {
			return err
		}
	}
	start, restore := time.Now(), []string{"restore", "--timeout", "5m", file}
	for _, m := range c.members {
		restore = append(restore, m.peerAddr)
		if c.system == etcd {
			err := run(ctx, c.etcdutl, "snapshot", "restore", file, "--name", m.name, "--data-dir", m.dir,
				"--initial-cluster", c.initialCluster(), "--initial-advertise-peer-urls", c.url(m.peerAddr))
			if err != nil {
				return err
			}
		}
		if err := c.start(m); err != nil {
			return err
		}
	}
	if c.system == quorate {
		if err := c.admin(ctx, restore...); err != nil {
			return err
		}
	}
	for _, m := range c.members {
		if err := c.awaitGet(ctx, m); err != nil {
			return err
		}
	}
	c.recordTime("Restore of a million keys, until three members serve", time.Since(start))
	return nil
}

func (c *cluster) awaitGet(ctx context.Context, m *member) error {
	return poll(ctx, func() (bool, error) {
		return true, c.once(ctx, m, func(ctx context.Context, client *clientv3.Client) error {
			return get("", manyKeys, smallValue)(ctx, client, 0)
		})
	})
}

func (c *cluster) etcdctlFlags(m *member) []string {
	flags := []string{"--endpoints", c.url(m.clientAddr)}
	if c.tls {
		file := func(name string) string { return filepath.Join(c.tlsDir(), certs.UserDir, name) }
		flags = append(flags, "--cacert", file(certs.CAFile), "--cert", file(certs.CertFile), "--key", file(certs.KeyFile))
	}
	return flags
}

func run(ctx context.Context, program string, arguments ...string) error {
	if output, err := exec.CommandContext(ctx, program, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", filepath.Base(program), arguments[0], err, output)
	}
	return nil
}
