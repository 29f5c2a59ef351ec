package controllers_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// program is cmd/quorate-operator. It reaches the API server through a proxy that counts its requests.
type program struct {
	b              *testing.B
	dir, namespace string
	pid            int

	mu   sync.Mutex
	seen requests
}

type requests struct {
	reads, leaseWrites int
	// writes are all the others, Events too.
	writes []string
}

func (r requests) since(before requests) requests {
	return requests{r.reads - before.reads, r.leaseWrites - before.leaseWrites, r.writes[len(before.writes):]}
}

func buildOperator(b *testing.B, namespace string) *program {
	p := &program{b: b, dir: b.TempDir(), namespace: namespace}
	if output, err := exec.Command("go", "build", "-o", p.dir, "../cmd/quorate-operator").CombinedOutput(); err != nil {
		b.Fatalf("building the operator: %v: %s", err, output)
	}
	target, err := url.Parse(operatorConfig.Host)
	must(b, err)
	transport, err := rest.TransportFor(operatorConfig)
	must(b, err)
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			p.count(request.In)
			request.SetURL(target)
		},
	})
	// As with the API server itself, all requests share one connection.
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	b.Cleanup(proxy.Close)
	must(b, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "proxy",
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		Clusters: map[string]*clientcmdapi.Cluster{"proxy": {
			Server: proxy.URL, CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}),
		}},
	}, filepath.Join(p.dir, "kubeconfig")))
	return p
}

func (p *program) count(request *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case request.Method == http.MethodGet:
		p.seen.reads++
	case strings.HasPrefix(request.URL.Path, "/apis/coordination.k8s.io/"):
		p.seen.leaseWrites++
	default:
		p.seen.writes = append(p.seen.writes, request.Method+" "+request.URL.Path)
	}
}

func (p *program) requests() requests {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen
}

// start runs a process, until stop is called or the benchmark ends.
func (p *program) start() (stop func()) {
	command := exec.Command(filepath.Join(p.dir, "quorate-operator"), "--kubeconfig", filepath.Join(p.dir, "kubeconfig"),
		"--namespace", p.namespace, "--member-image=quorate:test", "--cluster-domain=k8s.test", "--metrics-addr=0", "--health-addr=0", "--log-level=error")
	command.Env = []string{"POD_NAME=operator", "POD_NAMESPACE=quorate-system"}
	command.Stderr = os.Stderr
	must(p.b, command.Start())
	p.pid = command.Process.Pid
	var running sync.WaitGroup
	running.Go(func() {
		if err := command.Wait(); err != nil {
			p.b.Errorf("the operator ended with: %v", err)
		}
	})
	stop = func() {
		_ = command.Process.Signal(syscall.SIGTERM) // it may have ended
		running.Wait()
	}
	p.b.Cleanup(stop)
	return stop
}

// awaitQuiet lets the last Events of earlier work through. If the writes never end, it leaves them to be counted.
func (p *program) awaitQuiet() {
	for range 5 {
		before := p.requests()
		time.Sleep(2 * time.Second)
		if len(p.requests().since(before).writes) == 0 {
			return
		}
	}
}

// proc gives the words of one of the process's files that follow a text.
func (p *program) proc(file, after string) []string {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, file))
	must(p.b, err)
	_, words, found := strings.Cut(string(content), after)
	if !found {
		p.b.Fatalf("the operator's %s has no %q: it has ended", file, after)
	}
	return strings.Fields(words)
}

func (p *program) number(word string) float64 {
	n, err := strconv.ParseFloat(word, 64)
	must(p.b, err)
	return n
}

func (p *program) peakMegabytes() float64 {
	return p.number(p.proc("status", "VmHWM:")[0]) * 1024 / 1e6
}

// cpu is the time used so far, in user and kernel mode. Linux counts it in hundredths of a second.
func (p *program) cpu() time.Duration {
	stat := p.proc("stat", ")")
	return time.Duration(p.number(stat[11])+p.number(stat[12])) * 10 * time.Millisecond
}
