//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
	"quorate.dev/quorate/test/e2e/lab"
)

// It runs alone, so that other tests cannot slow it past the life of the cached miss.
func TestS8JoiningWaitsForNoCachedMiss(t *testing.T) {
	// Only there is it known that the one DNS server keeps misses.
	needOwnNetwork(t)
	if os.Getenv("QUORATE_DNS_TTL") == "0" {
		t.Skip("needs a DNS cache")
	}
	cluster, writer := start(t, "s8", "{}")
	resolves := func(pod string) bool { return writer.Resolves(pod + ".demo-peers." + cluster.Namespace + ".svc") }
	cluster.Must(lab.Expect(writer.Resolves("demo."+cluster.Namespace+".svc"), "the Service's name does not resolve"))
	cluster.Must(lab.Expect(!resolves("demo-3") && !resolves("demo-4"), "a name resolves before its pod exists"))

	cluster.Scale(5)
	wantTransitions(t, cluster.AwaitReady(5, 0), "Joint 3 to 5 Committed")
	if resolves("demo-3") || resolves("demo-4") {
		t.Error("the members joined only after the cached miss had expired")
	}
	writer.FinishWithoutFailure()
}

func TestS9AnotherClusterDomain(t *testing.T) {
	t.Parallel()
	domain := os.Getenv("QUORATE_DOMAIN")
	if domain == "" || domain == "cluster.local" {
		t.Skip("needs another QUORATE_DOMAIN than cluster.local")
	}
	cluster := lab.New(t, "s9").Apply("demo", "{}")
	leader := cluster.AwaitReady(3, 0).Leader
	// The client checks that the certificate holds the name that it dials.
	writer := cluster.StartWriter(fmt.Sprintf("--endpoint=demo.%s.svc.%s:2379", cluster.Namespace, domain))
	for _, member := range cluster.Node(leader).Configuration.Members {
		host, _, err := net.SplitHostPort(member.Address)
		cluster.Must(err)
		cluster.Await(host+" to resolve", func() error { return lab.Expect(writer.Resolves(host), "no such name") })
	}
	writer.FinishWithoutFailure()
}

// Three processes know each other by IPv6 addresses that exist only seconds later.
func TestS9IPv6OnANetworkThatComesUpLate(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	l, dir := lab.New(t, "s9-ipv6"), t.TempDir()
	host := func(i int) string { return fmt.Sprint("fd00:77::", i+1) }
	l.Run("go", "build", "-o", dir, "quorate.dev/quorate/cmd/raftnode")
	l.Must(certs.WriteDirectory(dir, []string{host(0), host(1), host(2)}, time.Now()))
	adminIdentity, adminErr := certs.Load(filepath.Join(dir, certs.AdminDir), nil)
	user, userErr := certs.Load(filepath.Join(dir, certs.UserDir), nil)
	l.Must(errors.Join(adminErr, userErr))

	var (
		nodes   []*admin.Client
		members []membership.Member
		ids     []membership.ID
	)
	for i := range 3 {
		name, peerPort := fmt.Sprint("node-", i), 12380+10*i
		startProcess(t, filepath.Join(dir, "raftnode"), "serve", "--name", name, "--data-dir", filepath.Join(dir, name), "--tls-dir", dir,
			"--advertise-host", host(i), "--http-addr=", fmt.Sprint("--peer-addr=[::]:", peerPort), fmt.Sprint("--client-addr=[::]:", peerPort-1))
		node, err := admin.Dial(fmt.Sprint("[::1]:", peerPort), adminIdentity.PeerClient())
		l.Must(err)
		l.Cleanup(func(context.Context) error { return node.Close() })
		var status membership.Status
		l.Await(name, func() (err error) {
			status, err = node.Status(t.Context())
			return errors.Join(err, lab.Expect(status.ID != 0, "it has no id"))
		})
		nodes, ids = append(nodes, node), append(ids, status.ID)
		members = append(members, membership.Member{ID: status.ID, Name: name, Address: fmt.Sprintf("[%s]:%d", host(i), peerPort)})
	}
	for i, node := range nodes {
		l.Must(node.Found(t.Context(), admin.Target{Cluster: 9, Member: ids[i]}, members, quorum.Majority(ids...)))
	}
	all := func(met func(membership.Status) bool) func() error {
		return func() (err error) {
			for _, node := range nodes {
				status, statusErr := node.Status(t.Context())
				err = errors.Join(err, statusErr, lab.Expect(met(status), "%+v", status))
			}
			return err
		}
	}
	l.Throughout(4*time.Second, "no leader without a network", all(func(s membership.Status) bool { return s.Leader == 0 }))

	for i := range nodes {
		l.Run("ip", "address", "add", host(i), "dev", "lo")
		l.Cleanup(func(ctx context.Context) error {
			return exec.CommandContext(ctx, "ip", "address", "delete", host(i)+"/128", "dev", "lo").Run()
		})
	}
	began := time.Now()
	l.Await("the cluster to form", all(func(s membership.Status) bool { return s.Ready }))
	t.Logf("it formed %v after the network came up", time.Since(began).Round(time.Millisecond))

	// Each member reads what the one before wrote.
	var written string
	for i := range nodes {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{fmt.Sprintf("[%s]:%d", host(i), 12379+10*i)}, TLS: user.UserClient()})
		l.Must(err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		response, err := client.Put(ctx, "key", host(i), clientv3.WithPrevKV())
		cancel()
		l.Must(err)
		equal(t, "the value before", string(response.PrevKv.GetValue()), written)
		written = host(i)
		if err := client.Close(); !wait.Interrupted(err) {
			l.Must(err)
		}
	}
}

// startProcess runs a program until the test ends, and shows its output if the test fails.
func startProcess(t *testing.T, program string, args ...string) {
	t.Helper()
	var output strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdout, command.Stderr = &output, &output
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := command.Wait(); t.Failed() {
			t.Logf("%s: %v\n%s", command, err, &output)
		}
	})
}
