package etcd

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/loopback"
)

// etcdctl makes a command of words that spaces part.
func (c *cluster) etcdctl(words string, members ...*loopback.Member) *exec.Cmd {
	if len(members) == 0 {
		members = c.members
	}
	return exec.CommandContext(c.t.Context(), program(c.t, "etcdctl"), append([]string{
		"--endpoints", urls(members...), "--cacert", c.userFile(certs.CAFile), "--cert", c.userFile(certs.CertFile),
		"--key", c.userFile(certs.KeyFile), "--dial-timeout=1m", "--command-timeout=1m",
	}, strings.Fields(words)...)...)
}

// prints runs a command, which must succeed or fail as said, and gives the groups of a pattern in its output.
func prints(t *testing.T, command *exec.Cmd, succeeds bool, pattern string) []string {
	t.Helper()
	output, err := command.CombinedOutput()
	groups := regexp.MustCompile(pattern).FindStringSubmatch(string(output))
	if groups == nil || (err == nil) != succeeds {
		t.Fatalf("%v ended with %v, and printed:\n%s\nwant %s", command.Args[1:], err, output, pattern)
	}
	return groups
}

// follow starts a command, and gives a function that reads its next line.
func follow(t *testing.T, command *exec.Cmd) func() string {
	lines := bufio.NewScanner(must(command.StdoutPipe())(t))
	ok(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
	return func() string {
		t.Helper()
		if !lines.Scan() {
			t.Fatalf("%v has ended", command.Args[1:])
		}
		return lines.Text()
	}
}

func TestEtcdctl(t *testing.T) {
	t.Parallel()
	program(t, "etcdctl")
	c := newCluster(t)
	run := func(words, pattern string) []string {
		t.Helper()
		return prints(t, c.etcdctl(words), true, pattern)
	}
	refused := func(words, pattern string) {
		t.Helper()
		prints(t, c.etcdctl(words), false, pattern)
	}

	run("put a 1", `^OK\n$`)
	run("get a", `^a\n1\n$`)
	txn := c.etcdctl("txn")
	txn.Stdin = strings.NewReader("value(\"a\") = \"1\"\n\nput b 2\n\nput b 3\n\n")
	prints(t, txn, true, `^SUCCESS\n\nOK\n$`)
	run("del a", `^1\n$`)
	watch := follow(t, c.etcdctl("watch --rev=3 --prefix b"))
	run("put bb 4", "OK")
	equal(t, "events", []string{watch(), watch(), watch(), watch(), watch(), watch()}, []string{"PUT", "b", "2", "PUT", "bb", "4"})
	run("compact 4", "compacted revision 4")
	refused("get a --rev=3", "required revision has been compacted")

	lease := run("lease grant 600", `lease (\w+) granted with TTL\(600s\)`)[1]
	run("put held 1 --lease="+lease, "OK")
	run("lease timetolive --keys "+lease, `remaining\(\d{3}s\), attached keys\(\[held\]\)`)
	run("lease keep-alive --once "+lease, `keepalived with TTL\(600\)`)
	run("lease list", "found 1 leases\n"+lease)
	run("lease revoke "+lease, "revoked")
	run("get held", `^$`)

	run("lock mutex echo inside", `^inside\n$`)
	candidate := c.etcdctl("elect office first")
	elected := follow(t, candidate)
	key := elected()
	observed := follow(t, c.etcdctl("elect --listen office"))
	equal(t, "the election", []string{elected(), observed(), observed()}, []string{"first", key, "first"})
	follow(t, c.etcdctl("elect office second"))
	ok(t, candidate.Process.Signal(syscall.SIGINT))
	observed()
	equal(t, "the successor", observed(), "second")

	run("member list", `^(\w+, started, m\d, https://\S+, https://\S+, false\n){3}$`)
	run("endpoint status --cluster -w table", `(?s)(3\.7\.0.*){3}`)
	run("endpoint health --cluster", `(?s)(is healthy.*){3}`)
	hashes := run("endpoint hashkv --rev=5", `, (\d+), 5\n.*, (\d+), 5\n.*, (\d+), 5\n`)
	equal(t, "hashes", hashes[2:], []string{hashes[1], hashes[1]})
	run("alarm list", `^$`)
	run("defrag", `(?s)(Finished defragmenting.*){3}`)
	run("auth status", "Authentication Status: false")
	refused("user add someone --no-password", "no users or roles")
	refused("auth enable", "no users or roles")
	refused("member remove 1", "RaftCluster")

	target := c.others(c.leader())[0]
	id := must(c.client(target).Status(t.Context(), target.ClientAddr))(t).Header.MemberId
	run(fmt.Sprintf("move-leader %x", id), "Leadership transferred")
	equal(t, "the leader", c.leader().Name, target.Name)
}

func TestRestoreOfASnapshotFromEtcdctl(t *testing.T) {
	t.Parallel()
	etcdctl := program(t, "etcdctl")
	for name, start := range map[string]func(*testing.T) (*clientv3.Client, func(path string) *exec.Cmd){
		"Quorate": func(t *testing.T) (*clientv3.Client, func(string) *exec.Cmd) {
			c := newCluster(t)
			return c.client(c.members...), func(path string) *exec.Cmd { return c.etcdctl("snapshot save "+path, c.members[1]) }
		},
		"etcd": func(t *testing.T) (*clientv3.Client, func(string) *exec.Cmd) {
			client := startEtcd(t)
			return client, func(path string) *exec.Cmd {
				return exec.CommandContext(t.Context(), etcdctl, "--endpoints", client.Endpoints()[0], "--dial-timeout=1m", "snapshot", "save", path)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, path := t.Context(), filepath.Join(t.TempDir(), "snapshot.db")
			source, save := start(t)
			lease := must(source.Grant(ctx, 600))(t).ID
			for _, op := range []clientv3.Op{
				clientv3.OpPut("a", "1"), clientv3.OpPut("gone", "1"), clientv3.OpPut("a", "2"),
				clientv3.OpPut("leased", "3", clientv3.WithLease(lease)), clientv3.OpDelete("gone"),
			} {
				must(source.Do(ctx, op))(t)
			}
			before := must(source.Get(ctx, "", clientv3.WithPrefix()))(t)
			prints(t, save(path), true, "Snapshot saved")

			c := blankCluster(t)
			must(c.Admin(ctx, append([]string{"restore", path}, loopback.PeerAddrs(c.members...)...)...))(t)
			c.awaitServing(c.members...)
			client := c.client(c.members[2])
			equal(t, "keys", fmt.Sprint(must(client.Get(ctx, "", clientv3.WithPrefix()))(t).Kvs), fmt.Sprint(before.Kvs))
			if resumed := <-client.Watch(ctx, "a", clientv3.WithRev(before.Header.Revision+1)); resumed.CompactRevision <= before.Header.Revision {
				t.Errorf("a watch from before the restore got %+v", resumed)
			}
			equal(t, "time to live", must(client.KeepAliveOnce(ctx, lease))(t).TTL, 600)
			must(client.Revoke(ctx, lease))(t)
			equal(t, "keys without the lease", must(client.Get(ctx, "", clientv3.WithPrefix()))(t).Count, 1)
		})
	}
}

func startEtcd(t *testing.T) *clientv3.Client {
	// This cluster only lends its addresses.
	m := must(loopback.New(raftnodeBinary, t.TempDir()))(t).NewMember()
	clients, peers := "http://"+m.ClientAddr, "http://"+m.PeerAddr
	background(t, exec.CommandContext(t.Context(), program(t, "etcd"), "--data-dir", m.DataDir,
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers))
	eventually(t, "etcd listens", func() bool { return accepts(m.ClientAddr) })
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{clients}}))(t)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestEtcdctlCheckPerf(t *testing.T) {
	if os.Getenv("QUORATE_CHECK_PERF") == "" {
		t.Skip("takes a minute, and judges timings: set QUORATE_CHECK_PERF=1 on an idle machine")
	}
	t.Log(prints(t, newCluster(t).etcdctl("check perf"), true, `(PASS: .*\n){3}PASS\n`)[0])
}
