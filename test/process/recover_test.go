//go:build linux

package process

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"quorate.dev/quorate/internal/loopback"
	"quorate.dev/quorate/raftnode/membership"
)

func (c *cluster) expectData(want map[string]stored, members ...*member) {
	c.t.Helper()
	if got := c.sameData(members...); !maps.Equal(got, want) {
		c.t.Errorf("%v hold %d keys that differ from the %d expected", names(members...), len(got), len(want))
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	c, old := founded(t, 2, snapshotOften...)
	dir := t.TempDir()
	path, other := filepath.Join(dir, "a backup"), filepath.Join(dir, "other")
	c.fill(old[0], "key/", 100, 4096)
	w := c.load(old...)
	w.awaitWrites(20)
	c.says(c.run("backup", via(old[1]), path), "Saved and verified")
	w.finish(old...)
	want := c.sameData(old...)
	c.run("backup", via(old[0]), path)
	backup, err := os.ReadFile(path)
	must(t, err)
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file: %v, %v", info, err)
	}

	fresh := c.blank(3)
	for _, bad := range [][]byte{backup[:len(backup)/2], flipIn("key/")(backup), []byte("some notes")} {
		must(t, os.WriteFile(other, bad, 0o600))
		c.refused("not a whole Quorate backup", "restore", other, fresh[0].PeerAddr)
	}
	c.refused("only a backup is replaced", "backup", via(old...), other)
	c.refused("in no cluster", "backup", via(fresh...), path)
	if files, err := os.ReadDir(dir); err != nil || len(files) != 2 {
		t.Errorf("left behind: %v, %v", files, err)
	}
	c.refused("do not fill rows", slices.Concat([]string{"restore", path, "--columns=2"}, loopback.PeerAddrs(fresh...))...)
	c.says(c.run("restore", append([]string{path}, loopback.PeerAddrs(fresh...)...)...), "holds the backup", "to 3 voters")
	c.expectData(want, fresh...)

	latest, err := c.client(old...).Put(c.context(), "after the backup", "")
	must(t, err)
	c.refused("--replace-data", "restore", path, old[0].PeerAddr, old[1].PeerAddr)
	c.refused("would go on serving", "restore", path, old[0].PeerAddr, "--replace-data")
	if _, held := c.sameData(old...)["after the backup"]; !held {
		t.Fatal("a refused restore changed the data")
	}
	c.says(c.run("restore", path, old[0].PeerAddr, old[1].PeerAddr, "--replace-data"), old[1].PeerAddr+" serves nothing")
	c.awaitStatus(old[1], "the fence", func(s membership.Status) bool { return s.State == membership.Fenced })
	c.expectData(want, old[0])
	if next, err := c.client(old[0]).Put(c.context(), "next", ""); err != nil || next.Header.Revision <= latest.Header.Revision {
		t.Errorf("after revision %d came %v, %v", latest.Header.Revision, next, err)
	}
}

func TestRecoverChoosesTheBestSurvivor(t *testing.T) {
	t.Parallel()
	c, voters := founded(t, 3)
	learner, behind := c.blank(1)[0], voters[0]
	c.run("add", via(voters...), learner.PeerAddr)
	c.refused("needs no recovery", "recover", via(behind), "--lost=m1,m2")
	c.awaitStatus(behind, "the learner", func(s membership.Status) bool { return len(s.Configuration.Members) == 4 })
	must(t, behind.Stop())
	c.fill(learner, "key/", 20, 64)
	want := c.sameData(learner)
	c.wipe(voters[1])
	c.wipe(voters[2])
	c.start(behind, voters[1])

	shown := c.refused("nothing has changed", "recover", via(behind))
	c.says(shown, "m3 goes on as the only voter", "Lost: {m1, m2}", "Acknowledged writes can be lost")
	c.refused("nothing has changed", "recover", via(behind), "--lost=m1")
	c.refused("nothing has changed", "recover", via(behind), "--lost=m1,m2,m3")
	if state := c.status(learner).State; state != membership.Follower {
		t.Fatalf("the learner is %s", state)
	}
	confirmation := strings.Fields(shown[strings.LastIndex(shown, "--lost="):])[0]
	c.says(c.run("recover", via(behind), confirmation), "Recovered: "+learner.PeerAddr, behind.PeerAddr+" serves nothing")
	// Running it again must not make a second cluster of the survivor that was passed over.
	c.refused("cannot be compared", "recover", via(behind), confirmation)

	c.wipe(behind)
	c.start(behind)
	c.run("add", via(learner), behind.PeerAddr, voters[1].PeerAddr)
	c.run("voters", via(learner), "m0", "m1", "m3")
	c.expectData(want, learner, behind, voters[1])
}

func TestRecoverOffline(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	members := c.blank(2)
	// A write needs both, so either is a read quorum.
	c.run("bootstrap", append(loopback.PeerAddrs(members...), "--write=2")...)
	c.fill(members[0], "key/", 20, 64)
	want := c.sameData(members...)
	c.Close()
	moved := c.NewMember()
	moved.DataDir = members[0].DataDir
	for _, step := range []struct {
		args     []string
		succeeds bool
		says     string
	}{
		{[]string{"--data-dir", members[1].DataDir}, false, "need no recovery"},
		{[]string{"--data-dir", moved.DataDir}, false, "the same member"},
		{nil, false, "Lost: {m1}. No acknowledged write is lost"},
		{[]string{"--lost=m1", "--address=nowhere"}, false, "missing port"},
		{[]string{"--lost=m1", "--address", moved.PeerAddr}, true, "Start it at " + moved.PeerAddr},
	} {
		output, err := c.bare(append([]string{"recover", "--data-dir", moved.DataDir}, step.args...)...)
		if c.says(output, step.says); (err == nil) != step.succeeds {
			t.Fatalf("%v: %v", step.args, err)
		}
	}
	c.start(moved)
	c.expectData(want, moved)
}
