package examples

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/loopback"
)

// binaries is the directory of the examples and of raftnode.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "quorate-examples-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binaries, "./counter", "./hashicorp", "./job", "../cmd/raftnode")
	if output, err := build.CombinedOutput(); err != nil {
		panic(string(output))
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !reached(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// fleet runs an example as the operator would: with no arguments, and its settings in variables.
type fleet struct {
	t       *testing.T
	cluster *loopback.Cluster
	client  *http.Client
	relay   *relay
	example string
	env     []string
	pods    []*pod
}

type pod struct {
	*loopback.Member
	// address is its peer address at the relay, the only one that others know.
	address string
	command *exec.Cmd
}

func newFleet(t *testing.T, example string, env ...string) *fleet {
	t.Parallel()
	cluster, err := loopback.New(filepath.Join(binaries, "raftnode"), t.TempDir())
	must(t, err)
	user, err := certs.Load(filepath.Join(cluster.TLSDir, certs.UserDir), nil)
	must(t, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: user.UserClient()}}
	return &fleet{t: t, cluster: cluster, client: client, relay: newRelay(t), example: example, env: env}
}

func (f *fleet) newPod() *pod {
	p := &pod{Member: f.cluster.NewMember()}
	p.address = f.relay.forward(p)
	f.pods = append(f.pods, p)
	f.t.Cleanup(func() {
		if p.command != nil {
			_ = p.end(syscall.SIGKILL)
		}
		if f.t.Failed() {
			f.t.Logf("%s:\n%s", p.Name, p.log())
		}
	})
	f.start(p)
	return p
}

func (f *fleet) start(p *pod) {
	log, err := os.OpenFile(p.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(f.t, err)
	host, _, err := net.SplitHostPort(p.address)
	must(f.t, err)
	command := exec.Command(filepath.Join(binaries, f.example))
	command.Env = append([]string{
		"QUORATE_NAME=" + p.Name, "QUORATE_DATA_DIR=" + p.DataDir, "QUORATE_TLS_DIR=" + f.cluster.TLSDir,
		"QUORATE_CLIENT_ADDR=" + p.ClientAddr, "QUORATE_PEER_ADDR=" + p.PeerAddr, "QUORATE_HTTP_ADDR=" + p.HTTPAddr,
		"QUORATE_ADVERTISE_HOST=" + host, "QUORATE_SNAPSHOT_AFTER_BYTES=2000",
	}, f.env...)
	command.Stdout, command.Stderr = log, log
	must(f.t, cmp.Or(command.Start(), log.Close()))
	p.command = command
}

func (p *pod) log() string {
	text, _ := os.ReadFile(p.LogFile)
	return string(text)
}

func (p *pod) end(signal os.Signal) error {
	command := p.command
	p.command = nil
	return cmp.Or(command.Process.Signal(signal), command.Wait())
}

func (f *fleet) admin(args ...string) {
	f.t.Helper()
	_, err := f.cluster.Admin(f.t.Context(), args...)
	must(f.t, err)
}

// growTo founds the cluster with its first pod, and makes every pod a voter.
func (f *fleet) growTo(size int) {
	f.t.Helper()
	if len(f.pods) == 0 {
		f.admin("bootstrap", f.newPod().address)
	}
	var added []string
	for len(f.pods) < size {
		added = append(added, f.newPod().address)
	}
	if len(added) > 0 {
		f.admin(append([]string{"add", "-e", f.pods[0].address}, added...)...)
		f.admin(append([]string{"voters", "-e", f.pods[0].address}, names(f.pods)...)...)
	}
}

// remove also checks that the leavers exit cleanly on SIGTERM.
func (f *fleet) remove(stayer *pod, leavers ...*pod) {
	f.t.Helper()
	f.admin(append([]string{"remove", "-e", stayer.address}, names(leavers)...)...)
	for _, p := range leavers {
		must(f.t, p.end(syscall.SIGTERM))
	}
}

func names(pods []*pod) (all []string) {
	for _, p := range pods {
		all = append(all, p.Name)
	}
	return all
}

// call waits for the client port to open, and then makes one request.
func (f *fleet) call(p *pod, method, path, body string) (status int, answer string) {
	f.t.Helper()
	eventually(f.t, p.Name+" serves", func() bool {
		connection, err := net.Dial("tcp", p.ClientAddr)
		return err == nil && connection.Close() == nil
	})
	request, err := http.NewRequestWithContext(f.t.Context(), method, "https://"+p.ClientAddr+path, strings.NewReader(body))
	must(f.t, err)
	response, err := f.client.Do(request)
	must(f.t, err)
	text, err := io.ReadAll(response.Body)
	must(f.t, cmp.Or(err, response.Body.Close()))
	return response.StatusCode, strings.TrimSpace(string(text))
}

func (f *fleet) expect(p *pod, method, path, want string) {
	f.t.Helper()
	if status, got := f.call(p, method, path, ""); status != http.StatusOK || got != want {
		f.t.Fatalf("%s %s on %s gave %d %q, want %q", method, path, p.Name, status, got, want)
	}
}
