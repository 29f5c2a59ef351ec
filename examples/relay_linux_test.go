package examples

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// relay carries all traffic between peers, and can hold back what goes to or from one of them.
type relay struct {
	t *testing.T
	// cut is nil while everything passes.
	cut     atomic.Pointer[cut]
	workers sync.WaitGroup
}

type cut struct {
	pod    *pod
	pid    int
	healed chan struct{}

	mu sync.Mutex
	// owns says, by local and remote port, which connections the pod holds. It is kept, as it is slow to read.
	owns map[[2]string]bool
}

func newRelay(t *testing.T) *relay {
	r := &relay{t: t}
	t.Cleanup(func() { r.heal(); r.workers.Wait() })
	return r
}

func (r *relay) cutOff(p *pod) {
	c := &cut{pod: p, pid: p.command.Process.Pid, healed: make(chan struct{})}
	c.survey()
	r.cut.Store(c)
}

func (r *relay) heal() {
	if c := r.cut.Swap(nil); c != nil {
		close(c.healed)
	}
}

// forward listens on the pod's peer port at another loopback address, since a node can advertise only another host.
func (r *relay) forward(p *pod) string {
	address, err := net.ResolveTCPAddr("tcp", p.PeerAddr)
	must(r.t, err)
	address.IP.To4()[3] = address.IP.To4()[3]%254 + 1
	listener, err := net.ListenTCP("tcp", address)
	must(r.t, err)
	r.t.Cleanup(func() { _ = listener.Close() })
	r.workers.Go(func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", p.PeerAddr)
			if err != nil {
				_ = in.Close()
				continue
			}
			r.workers.Go(func() { r.carry(in, out, p, in) })
			r.workers.Go(func() { r.carry(out, in, p, in) })
		}
	})
	return address.String()
}

func (r *relay) carry(from, to net.Conn, target *pod, accepted net.Conn) {
	defer func() { _, _ = from.Close(), to.Close() }()
	var passed *cut
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		if c := r.cut.Load(); c != nil && c != passed {
			if c.pod == target || c.dialled(accepted) {
				<-c.healed
			}
			passed = c
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// dialled reports whether the pod holds the other end of a connection. Under TLS, only the kernel can tell.
func (c *cut) dialled(accepted net.Conn) bool {
	port := func(address net.Addr) string { return fmt.Sprintf("%04X", address.(*net.TCPAddr).Port) }
	ports := [2]string{port(accepted.RemoteAddr()), port(accepted.LocalAddr())}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.owns[ports]; !known {
		c.survey()
	}
	return c.owns[ports]
}

func (c *cut) survey() {
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", c.pid))
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", c.pid))
	for i, path := range descriptors {
		descriptors[i], _ = os.Readlink(path)
	}
	c.owns = map[[2]string]bool{}
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		_, local, _ := strings.Cut(fields[1], ":")
		_, remote, _ := strings.Cut(fields[2], ":")
		ports := [2]string{local, remote}
		c.owns[ports] = c.owns[ports] || slices.Contains(descriptors, "socket:["+fields[9]+"]")
	}
}
