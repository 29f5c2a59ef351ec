package etcd

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/internal/certs"
)

const patroniConfig = `
scope: db
name: first
watchdog: {mode: "off"}
restapi: {listen: "API", connect_address: "API"}
etcd3: {hosts: "HOSTS", protocol: https, cacert: DIR/ca.crt, cert: DIR/tls.crt, key: DIR/tls.key}
bootstrap:
  dcs: {ttl: 30, loop_wait: 1, retry_timeout: 10}
  initdb: [no-sync, auth: scram-sha-256, locale: C]
postgresql:
  listen: "SQL"
  connect_address: "SQL"
  bin_dir: BIN
  data_dir: DIR/data
  pgpass: DIR/pgpass
  parameters: {unix_socket_directories: DIR, fsync: "off"}
  authentication:
    superuser: {username: postgres, password: SECRET}
    replication: {username: replicator, password: SECRET}
`

// startPatroni gives the address of its API, and its directory. It learns of the Service from the member list.
func startPatroni(t *testing.T, binary, postgres string, c *cluster) (api, dir string) {
	// Not t.TempDir, which another user cannot enter.
	dir = must(os.MkdirTemp("", "quorate-patroni-"))(t)
	t.Cleanup(func() { ok(t, os.RemoveAll(dir)) })
	api = net.JoinHostPort(c.spare(0))
	files := map[string][]byte{"patroni.yaml": []byte(strings.NewReplacer(
		"API", api, "SQL", net.JoinHostPort(c.spare(1)), "DIR", dir, "BIN", filepath.Dir(postgres), "SECRET", rand.Text(),
		"HOSTS", strings.ReplaceAll(urls(c.members...), "https://", ""),
	).Replace(patroniConfig))}
	for _, name := range []string{certs.CAFile, certs.CertFile, certs.KeyFile} {
		files[name] = must(os.ReadFile(c.userFile(name)))(t)
	}

	command := exec.CommandContext(t.Context(), binary, "patroni.yaml")
	command.Dir, command.Env = dir, []string{"PATH=/usr/bin:/bin", "HOME=" + dir}
	// On this signal it stops PostgreSQL too.
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = time.Minute
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		account := must(user.Lookup("postgres"))(t)
		uid, gid = must(strconv.Atoi(account.Uid))(t), must(strconv.Atoi(account.Gid))(t)
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	}
	ok(t, os.Chown(dir, uid, gid))
	for name, content := range files {
		ok(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		ok(t, os.Chown(filepath.Join(dir, name), uid, gid))
	}
	background(t, command)
	return api, dir
}

type patroniStatus struct {
	Role, State string
	Timeline    int
	Started     string `json:"postmaster_start_time"`
	LastSeen    int64  `json:"dcs_last_seen"`
}

// askPatroni reports whether it runs as the primary, and holds the leader's lock.
func askPatroni(api string) (status patroniStatus, leads bool) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(fmt.Sprintf("http://%s/primary", api))
	if err != nil {
		return status, false
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err == nil && response.StatusCode == http.StatusOK
}

func TestPatroniKeepsItsLeader(t *testing.T) {
	t.Parallel()
	binary, err := exec.LookPath("patroni")
	servers := must(filepath.Glob("/usr/lib/postgresql/*/bin/postgres"))(t)
	if err != nil || len(servers) == 0 {
		t.Skip("needs Debian's packages patroni, python3-etcd, python3-idna and postgresql")
	}
	// Patroni seldom reads the member list, so all the members that it knows may be gone at once.
	c := newClusterWithService(t)
	api, dir := startPatroni(t, binary, servers[0], c)
	client := c.client(c.Members...)
	var first patroniStatus
	eventually(t, "Patroni leads", func() (leads bool) {
		first, leads = askPatroni(api)
		return leads
	})
	lock := func() string {
		kvs := must(client.Get(t.Context(), "/service/db/leader"))(t).Kvs
		equal(t, "locks", len(kvs), 1)
		return fmt.Sprintf("%s since %d with lease %x", kvs[0].Value, kvs[0].CreateRevision, kvs[0].Lease)
	}
	firstLock := lock()
	getOn := func() {
		since := time.Now().Unix()
		eventually(t, "Patroni reaches the store again", func() bool {
			now, _ := askPatroni(api)
			return now.LastSeen > since
		})
		equal(t, "the lock", lock(), firstLock)
	}
	c.churn(getOn)
	c.crash(c.leader())
	getOn()

	// Its watch still works, and its lease is still renewed.
	must(client.Put(t.Context(), "/service/db/config", `{"ttl":30,"loop_wait":1,"retry_timeout":10,"maximum_lag_on_failover":12345}`))(t)
	eventually(t, "Patroni takes up its new configuration", func() bool {
		applied, err := os.ReadFile(filepath.Join(dir, "data", "patroni.dynamic.json"))
		return err == nil && strings.Contains(string(applied), "12345")
	})
	lease := clientv3.LeaseID(must(client.Get(t.Context(), "/service/db/leader"))(t).Kvs[0].Lease)
	left := func() time.Duration {
		return time.Duration(must(client.TimeToLive(t.Context(), lease))(t).TTL) * time.Second
	}
	// It counts whole seconds, so a lease that is renewed every second may always show the same. Its end still moves.
	before := left()
	latestEnd := time.Now().Add(before + time.Second)
	eventually(t, "Patroni renews its lease", func() bool {
		now := time.Now()
		return now.Add(left()).After(latestEnd) && left() > 0
	})
	last, leads := askPatroni(api)
	last.LastSeen = first.LastSeen
	equal(t, "it leads", leads, true)
	equal(t, "PostgreSQL, which a demotion would have restarted", last, first)
}
