package examples

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func TestCounterIsUnder100Lines(t *testing.T) {
	files, err := filepath.Glob("counter/*.go")
	must(t, err)
	lines := 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		lines += bytes.Count(source, []byte("\n"))
	}
	if lines == 0 || lines >= 100 {
		t.Fatalf("it has %d lines", lines)
	}
}

func TestCounterScales(t *testing.T) {
	f, count := newFleet(t, "counter"), 0
	add := func(pods ...*pod) {
		for i := range 30 {
			count++
			f.expect(pods[i%len(pods)], http.MethodPost, "/", strconv.Itoa(count))
			f.expect(pods[(i+1)%len(pods)], http.MethodGet, "/", strconv.Itoa(count))
		}
	}
	f.growTo(1)
	add(f.pods...)
	f.growTo(3)
	add(f.pods...)
	last := f.pods[2]
	f.remove(last, f.pods[:2]...)
	must(t, last.end(syscall.SIGTERM))
	f.start(last)
	add(last)
	if !strings.Contains(last.log(), "Restored a snapshot") {
		t.Error("the counter's snapshots went untested")
	}

	anonymous := f.client.Transport.(*http.Transport).Clone()
	anonymous.TLSClientConfig.Certificates = nil
	if response, err := (&http.Client{Transport: anonymous}).Get("https://" + last.ClientAddr); err == nil {
		_ = response.Body.Close()
		t.Errorf("a client with no certificate got %s", response.Status)
	}
}

func TestHashicorpScales(t *testing.T) {
	f, index := newFleet(t, "hashicorp"), 0
	// onLeader relies on what the service promises: after 421, nothing was done.
	onLeader := func(pods []*pod, method, key, body string) (answer string) {
		eventually(t, "a leader answers", func() bool {
			for _, p := range pods {
				var status int
				if status, answer = f.call(p, method, "/keys/"+key, body); status == http.StatusOK {
					return true
				} else if status != http.StatusMisdirectedRequest {
					t.Fatalf("%s %s gave %d %s", method, key, status, answer)
				}
			}
			return false
		})
		return answer
	}
	write := func(from, to int) {
		for i := from; i < to; i++ {
			next, err := strconv.Atoi(onLeader(f.pods, http.MethodPut, strconv.Itoa(i), fmt.Sprint("value ", i)))
			if err != nil || next <= index {
				t.Fatalf("index %d follows %d: %v", next, index, err)
			}
			index = next
		}
	}
	f.growTo(1)
	write(0, 20)
	f.growTo(3)
	write(20, 40)
	if status, _ := f.call(f.pods[1], http.MethodPut, "/keys/0", "by a follower"); status != http.StatusMisdirectedRequest {
		t.Fatalf("a follower answered %d", status)
	}
	f.remove(f.pods[1], f.pods[0])
	for i := range 40 {
		if got := onLeader(f.pods[1:], http.MethodGet, strconv.Itoa(i), ""); got != fmt.Sprint("value ", i) {
			t.Fatalf("key %d holds %q", i, got)
		}
	}
}

func TestHashicorpImportMode(t *testing.T) {
	f := newFleet(t, "hashicorp")
	dir, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	logs, err := raftboltdb.NewBoltStore(filepath.Join(dir, "raft.db"))
	must(t, err)
	_, err = raft.NewFileSnapshotStore(dir, 1, io.Discard)
	must(t, err)
	command, err := json.Marshal(map[string]any{"key": "imported-key", "value": []byte("v")})
	must(t, err)
	voters := raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}, {ID: "b", Address: "b"}}}
	must(t, cmp.Or(logs.StoreLogs([]*raft.Log{
		{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(voters)},
		{Index: 2, Term: 2, Data: command},
	}), logs.Close()))

	for _, step := range []struct {
		args []string
		want string
	}{
		{[]string{"import", backup, dir}, "1 of 2 voters"},
		{[]string{"import", "-allow-minority", backup, dir}, "through index 2"},
		{[]string{"import", "-allow-minority", backup, dir}, "file exists"},
	} {
		if output, _ := exec.Command(filepath.Join(binaries, "hashicorp"), step.args...).CombinedOutput(); !bytes.Contains(output, []byte(step.want)) {
			t.Fatalf("%v printed %q, want %q", step.args, output, step.want)
		}
	}
	p := f.newPod()
	f.admin("restore", backup, p.address)
	f.expect(p, http.MethodGet, "/keys/imported-key", "v")
}
