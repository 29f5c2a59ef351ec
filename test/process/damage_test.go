//go:build linux

package process

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
)

const logFile, journalFile, snapshotFile = "quorate.db", "quorate.journal", "quorate.snapshot"

// damage changes a file in place, as a disk would under a process that has it open.
func (c *cluster) damage(m *member, name string, harm func([]byte) []byte) {
	file, err := os.OpenFile(filepath.Join(m.DataDir, name), os.O_RDWR|os.O_CREATE, 0o600)
	must(c.t, err)
	before, err := os.ReadFile(file.Name())
	must(c.t, err)
	after := harm(bytes.Clone(before))
	if bytes.Equal(before, after) {
		c.t.Fatalf("%s of %s came to no harm", name, m.Name)
	}
	for at := 0; at < len(after); at += 512 {
		if sector := after[at:min(at+512, len(after))]; !bytes.HasPrefix(before[min(at, len(before)):], sector) {
			_, err := file.WriteAt(sector, int64(at))
			must(c.t, err)
		}
	}
	if len(after) < len(before) {
		must(c.t, file.Truncate(int64(len(after))))
	}
	must(c.t, file.Close())
}

// flipIn flips one bit wherever the text is, which makes a wrong value that looks right.
func flipIn(text string) func([]byte) []byte {
	return func(data []byte) []byte {
		return bytes.ReplaceAll(data, []byte(text), append([]byte{text[0] ^ 1}, text[1:]...))
	}
}

func (c *cluster) probe(m *member, path string) int {
	request, err := http.NewRequestWithContext(c.context(), http.MethodGet, "http://"+m.HTTPAddr+path, nil)
	must(c.t, err)
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	must(c.t, err)
	must(c.t, response.Body.Close())
	return response.StatusCode
}

func (c *cluster) expectCorrupt(m *member) {
	c.t.Helper()
	status := c.awaitStatus(m, "corruption", func(s membership.Status) bool { return s.State == membership.Corrupt })
	if live, ready := c.probe(m, "/livez"), c.probe(m, "/readyz"); status.Problem == "" || live != http.StatusOK || ready == http.StatusOK {
		c.t.Errorf("/livez gives %d and /readyz %d, with the problem %q", live, ready, status.Problem)
	}
	c.await("the client port closed", func() error {
		connection, err := new(net.Dialer).DialContext(c.t.Context(), "tcp", m.ClientAddr)
		if err == nil {
			_ = connection.Close()
		}
		return unless(err != nil, "it is open")
	})
}

// replace is what the manual says to do about a corrupt member.
func (c *cluster) replace(m *member, voters []*member) {
	c.t.Helper()
	others := via(without(voters, m)...)
	c.run("remove", others, m.Name)
	c.wipe(m)
	c.start(m)
	c.run("add", others, m.PeerAddr)
	c.run("voters", append(names(voters...), others)...)
}

func TestDamageInEachKindOfFileIsNeverServed(t *testing.T) {
	t.Parallel()
	c, members := founded(t, 3, "--snapshot-after-bytes=65536")
	random, victim := rand.New(rand.NewPCG(*seed, 1)), members[2]
	c.fill(members[0], "early/", 100, 1024)
	c.awaitStatus(members[0], "a snapshot", func(s membership.Status) bool { return s.Snapshot > 0 })
	c.awaitStatus(members[1], "a snapshot", func(s membership.Status) bool { return s.Snapshot > 0 })

	const corrupt, sound, either = 0, 1, 2
	for _, test := range []struct {
		name, file string
		harm       func([]byte) []byte
		want       int
	}{
		{"a flipped value", logFile, flipIn("stored/"), corrupt},
		{"a flipped value", journalFile, flipIn("latest/"), corrupt},
		{"cut short", journalFile, func(data []byte) []byte { return data[:10_000] }, corrupt},
		{"a torn meta page", logFile, func(data []byte) []byte { clear(data[4096+40 : 8192]); return data }, corrupt},
		{"cut short", logFile, func(data []byte) []byte { return data[:10_000] }, corrupt},
		{"any bit", logFile, func(data []byte) []byte { data[random.IntN(len(data))] ^= 4; return data }, either},
		{"a flipped value", snapshotFile, flipIn("early/"), corrupt},
		{"a torn end", snapshotFile, func(data []byte) []byte { return data[:len(data)-3] }, corrupt},
		{"half written", "quorate.partial-1", func([]byte) []byte { return []byte("QUORSN") }, sound},
		{"overwritten and cut", "quorate.reserve", func([]byte) []byte { return []byte("noise") }, sound},
	} {
		t.Log(test.file+":", test.name)
		if test.file == logFile {
			// This is too large for the journal.
			c.fill(victim, "stored/", 1, 300<<10)
		}
		c.fill(victim, "latest/", 2, 64)
		want := c.sameData(members...)
		c.awaitStatus(victim, "a snapshot", func(s membership.Status) bool { return s.Snapshot > 0 })
		// A member applies what is committed even before its own disk has it.
		c.await("the write on disk", func() error {
			_, leader := c.leader(members...)
			return unless(leader.ProgressOf(c.status(victim).ID).Match == leader.Last.Index, "%+v", leader)
		})
		victim.Kill()
		c.damage(victim, test.file, test.harm)
		c.start(victim)
		if test.want == corrupt || test.want == either && c.status(victim).State == membership.Corrupt {
			c.expectCorrupt(victim)
			c.replace(victim, members)
		}
		c.awaitReady(victim)
		if !maps.Equal(c.sameData(members...), want) {
			t.Fatal("the data has changed")
		}
	}
}

func TestDamageUnderARunningLeaderIsNeverSentOn(t *testing.T) {
	t.Parallel()
	for file, flags := range map[string][]string{snapshotFile: {"--snapshot-after-bytes=65536"}, logFile: nil} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			c, members := founded(t, 3, flags...)
			c.fill(members[0], "early/", 10, 1024)
			// This is more than the log keeps in memory.
			c.fill(members[0], "bulk/", 10, 1<<20)
			want := c.sameData(members...)
			leader, _ := c.leader(members...)
			if file == snapshotFile {
				// No later snapshot may replace the damaged one, and the next is due when the log has grown by half of it.
				const step = 64 << 10
				filled := c.status(leader).Commit
				c.await("a snapshot with none to follow", func() error {
					c.fill(leader, "step/", 1, step)
					status := c.status(leader)
					info, err := os.Stat(filepath.Join(leader.DataDir, snapshotFile))
					return unless(err == nil && status.Snapshot >= filled && int64(status.Commit-status.Snapshot)*step < info.Size()/3, "%+v", status)
				})
				want = c.sameData(members...)
			}
			c.damage(leader, file, flipIn("early/"))

			newcomer := c.blank(1)[0]
			// The leader may give up before it has answered.
			_, _ = c.Admin(t.Context(), "add", via(without(members, leader)...), newcomer.PeerAddr)
			c.expectCorrupt(leader)
			c.run("add", via(without(members, leader)...), newcomer.PeerAddr)
			leader.Kill()
			c.start(leader)
			c.expectCorrupt(leader)
			c.replace(leader, members)
			if !maps.Equal(c.sameData(append(members, newcomer)...), want) {
				t.Error("the data has changed")
			}
		})
	}
}
