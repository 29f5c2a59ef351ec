//go:build linux

package process

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/raftnode/membership"
)

const privateVariable = "QUORATE_TEST_PRIVATE_MOUNTS"

// inPrivateMounts runs the calling test again in a mount namespace of its own, and is true only in there.
func inPrivateMounts(t *testing.T) bool {
	if os.Getenv(privateVariable) != "" {
		return true
	}
	t.Parallel()
	flags := "-Urm"
	if os.Getuid() == 0 {
		flags = "-m"
	}
	if output, err := exec.Command("unshare", flags, "mount", "-t", "tmpfs", "tmpfs", t.TempDir()).CombinedOutput(); err != nil {
		t.Skipf("a full disk needs a tmpfs in a mount namespace: %v %s", err, output)
	}
	inner := exec.CommandContext(t.Context(), "unshare", flags, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	inner.Env = append(os.Environ(), privateVariable+"=1")
	if output, err := inner.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS")) {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// smallDisks are three members, each on a tmpfs of 64 MiB, and the keys that they have acknowledged and refused.
type smallDisks struct {
	*cluster
	members []*member
	present map[string]bool
}

func onSmallDisks(t *testing.T, flags ...string) *smallDisks {
	d := &smallDisks{cluster: newCluster(t, flags...), present: map[string]bool{}}
	for range 3 {
		m := d.NewMember()
		must(t, os.Mkdir(m.DataDir, 0o700))
		must(t, syscall.Mount("tmpfs", m.DataDir, "tmpfs", 0, "size=64m"))
		mount := m.DataDir
		t.Cleanup(func() { must(t, syscall.Unmount(mount, syscall.MNT_DETACH)) })
		m.DataDir = filepath.Join(mount, "data")
		d.members = append(d.members, m)
	}
	d.start(d.members...)
	d.bootstrap(d.members...)
	return d
}

func filler(m *member) string { return filepath.Join(filepath.Dir(m.DataDir), "filler") }

func (d *smallDisks) fillUp(members ...*member) {
	for _, m := range members {
		if err := os.WriteFile(filler(m), make([]byte, 64<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			d.t.Fatalf("filling the disk gave %v", err)
		}
	}
}

// put fails the test on any answer but success or etcd's "database space exceeded".
func (d *smallDisks) put(client *clientv3.Client, bytes int) (accepted bool) {
	d.t.Helper()
	key := fmt.Sprint("key/", len(d.present))
	_, err := client.Put(d.context(), key, strings.Repeat("v", bytes))
	if !errors.Is(err, rpctypes.ErrNoSpace) {
		must(d.t, err)
	}
	d.present[key] = err == nil
	return err == nil
}

func (d *smallDisks) putUntilRefused(m *member, bytes int) {
	d.t.Helper()
	client := d.client(m)
	d.await("a refusal from "+m.Name, func() error { return unless(!d.put(client, bytes), "it takes more") })
}

// expectReadsAndDeletes deletes a key through each member, and then reads exactly what was acknowledged.
func (d *smallDisks) expectReadsAndDeletes() {
	d.t.Helper()
	for _, m := range d.members {
		for key, present := range d.present {
			if present {
				_, err := d.client(m).Delete(d.context(), key)
				must(d.t, err)
				d.present[key] = false
				break
			}
		}
	}
	data := d.sameData(d.members...)
	for key, want := range d.present {
		if _, held := data[key]; held != want {
			d.t.Errorf("%s is held: %t", key, held)
		}
	}
}

func (d *smallDisks) expectRecovery() {
	d.t.Helper()
	for _, m := range d.members {
		d.awaitStatus(m, "room again", func(s membership.Status) bool { return s.Problem == "" })
		client := d.client(m)
		d.await("a write", func() error { return unless(d.put(client, 10), "it was refused") })
		d.await("the reserve", func() error { _, err := os.Stat(filepath.Join(m.DataDir, "quorate.reserve")); return err })
	}
	d.expectReadsAndDeletes()
}

func TestF11OtherFilesFillTheDisk(t *testing.T) {
	if !inPrivateMounts(t) {
		return
	}
	d := onSmallDisks(t)
	client := d.client(d.members...)
	for range 30 {
		d.put(client, 10)
	}
	for _, whose := range []string{"a follower", "the leader", "two of three", "all"} {
		t.Log(whose)
		leader, _ := d.leader(d.members...)
		followers := without(d.members, leader)
		full := map[string][]*member{"a follower": followers[:1], "the leader": {leader}, "two of three": followers, "all": d.members}[whose]
		d.fillUp(full...)
		for _, m := range full {
			d.putUntilRefused(m, 64<<10)
			d.awaitStatus(m, "a problem", func(s membership.Status) bool { return strings.Contains(s.Problem, "nearly full") })
		}
		switch roomy := without(d.members, full...); len(roomy) {
		case 2:
			// The other two can commit by themselves, so one of them leads and they take writes.
			d.leader(roomy...)
			client := d.client(roomy...)
			d.await("a write", func() error { return unless(d.put(client, 10), "it was refused") })
		case 1:
			// It has room, but would use up what the others need for deletes.
			d.putUntilRefused(roomy[0], 10)
		case 0:
			for _, m := range full {
				m.Kill()
			}
			d.start(full...)
			d.awaitReady(full...)
			d.putUntilRefused(leader, 10)
		}
		d.expectReadsAndDeletes()
		for _, m := range full {
			must(t, os.Remove(filler(m)))
		}
		d.expectRecovery()
	}
}

func TestF11TheDataFillsEveryDisk(t *testing.T) {
	if !inPrivateMounts(t) {
		return
	}
	d := onSmallDisks(t, "--snapshot-after-bytes=1048576", "--kv-keep-history=100ms", "--election-timeout=400ms")
	d.putUntilRefused(d.members[0], 256<<10)
	d.expectReadsAndDeletes()
	_, err := d.client(d.members...).Delete(d.context(), "key/", clientv3.WithPrefix())
	must(t, err)
	for key := range d.present {
		d.present[key] = false
	}
	d.expectRecovery()
}

// The log fills the disk just after a large snapshot, so its growth alone would not bring another.
func TestF11DeletedDataLeavesTheSnapshot(t *testing.T) {
	if !inPrivateMounts(t) {
		return
	}
	d := onSmallDisks(t, "--snapshot-after-bytes=12582912", "--kv-keep-history=100ms", "--election-timeout=400ms")
	client := d.client(d.members...)
	for range 49 {
		d.put(client, 256<<10)
	}
	for _, m := range d.members {
		d.awaitStatus(m, "a snapshot", func(s membership.Status) bool { return s.Snapshot > 0 })
	}
	d.fillUp(d.members...)
	for _, m := range d.members {
		d.putUntilRefused(m, 64<<10)
	}
	_, err := client.Delete(d.context(), "key/", clientv3.WithPrefix())
	must(t, err)
	for _, m := range d.members {
		d.await("a small snapshot on "+m.Name, func() error {
			info, err := os.Stat(filepath.Join(m.DataDir, snapshotFile))
			return unless(err == nil && info.Size() < 1<<20, "it is as large as before, or %v", err)
		})
	}
}

func TestF11AMemberUsesUpItsReserveToo(t *testing.T) {
	if !inPrivateMounts(t) {
		return
	}
	d := onSmallDisks(t)
	leader, _ := d.leader(d.members...)
	full := without(d.members, leader)[0]
	d.fillUp(full)
	client := d.client(leader)
	for range 18 {
		d.await("a write", func() error { return unless(d.put(client, 1<<20), "it was refused") })
	}
	d.await("clients sent elsewhere", func() error { return unless(d.probe(full, "/readyz") != http.StatusOK, "it is ready") })
	if _, status := d.leader(d.members...); status.ProgressOf(d.status(full).ID).Lag == 0 {
		t.Error("it acknowledged more than fits")
	}
	full.Kill()
	d.start(full)
	must(t, os.Remove(filler(full)))
	// The volume grows, as what it holds now might leave too little for a reserve.
	must(t, syscall.Mount("", filepath.Dir(full.DataDir), "", syscall.MS_REMOUNT, "size=128m"))
	d.expectRecovery()
}
