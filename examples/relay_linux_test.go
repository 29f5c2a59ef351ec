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
}

func newRelay(t *testing.T) *relay {
	r := &relay{t: t}
	t.Cleanup(func() { r.heal(); r.workers.Wait() })
	return r
}

func (r *relay) cutOff(p *pod) { r.cut.Store(&cut{p, p.command.Process.Pid, make(chan struct{})}) }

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
			if c.pod == target || dialled(c.pid, accepted) {
				<-c.healed
			}
			passed = c
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// dialled reports whether a child process holds the other end of a connection. Under TLS, nothing else tells.
func dialled(pid int, accepted net.Conn) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for i, path := range descriptors {
		descriptors[i], _ = os.Readlink(path)
	}
	port := func(address net.Addr) string { return fmt.Sprintf(":%04X", address.(*net.TCPAddr).Port) }
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", pid))
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if strings.HasSuffix(fields[1], port(accepted.RemoteAddr())) && strings.HasSuffix(fields[2], port(accepted.LocalAddr())) &&
			slices.Contains(descriptors, "socket:["+fields[9]+"]") {
			return true
		}
	}
	return false
}
