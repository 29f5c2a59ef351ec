// Package fleet keeps the operator in touch with the pods of one cluster. It holds a Watch stream to each, says
// when something that matters has changed, and tells each node where the others are. No pod can delay another.
package fleet

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"sync"
	"time"

	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// Endpoint says where a pod's node listens.
type Endpoint struct {
	// UID tells a pod from its successor, which may get the same IP.
	UID string
	// Address is the ip:port of its admin API.
	Address string
}

// Report is the latest word of one pod.
type Report struct {
	// Status is nil unless the node is answering. Do not change it.
	Status *membership.Status
	// Err says why it is not answering. It is nil until the first attempt has ended.
	Err error
	// FirstHeard is when it first answered.
	FirstHeard time.Time
}

// Fleet is safe for concurrent use.
type Fleet struct {
	ctx     context.Context
	cancel  context.CancelFunc
	changed func()
	running sync.WaitGroup

	mu        sync.Mutex
	tls       *tls.Config
	links     map[string]*link
	addresses map[membership.ID]string
}

// New makes a fleet with no pods. It calls changed, from any goroutine, after each report that matters.
func New(ctx context.Context, changed func()) *Fleet {
	ctx, cancel := context.WithCancel(ctx)
	return &Fleet{ctx: ctx, cancel: cancel, changed: changed, links: map[string]*link{}}
}

// Close ends every stream.
func (f *Fleet) Close() {
	f.cancel()
	f.running.Wait()
}

// Follow sets the pods to keep in touch with, by name, and the credentials for new connections.
func (f *Fleet) Follow(pods map[string]Endpoint, credentials *tls.Config) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tls = credentials
	for name, l := range f.links {
		if pods[name] != l.endpoint {
			l.cancel()
			delete(f.links, name)
		}
	}
	for name, endpoint := range pods {
		if f.links[name] == nil {
			ctx, cancel := context.WithCancel(f.ctx)
			l := &link{fleet: f, name: name, endpoint: endpoint, cancel: cancel, moved: make(chan struct{}, 1), heard: time.Now()}
			f.links[name] = l
			f.running.Go(func() { l.run(ctx) })
		}
	}
}

// Reports gives the latest word of each pod, by name.
func (f *Fleet) Reports() map[string]Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	reports := make(map[string]Report, len(f.links))
	for name, l := range f.links {
		reports[name] = l.report
	}
	return reports
}

// Node gives the admin API of a pod that is answering.
func (f *Fleet) Node(pod string) (admin.Backend, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.links[pod]; l != nil && l.client != nil {
		return l.client, nil
	}
	return nil, fmt.Errorf("pod %s is not answering", pod)
}

// Introduce has every node told these addresses: soon if they are new, and again whenever it comes back.
func (f *Fleet) Introduce(addresses map[membership.ID]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !maps.Equal(f.addresses, addresses) {
		f.addresses = maps.Clone(addresses)
		for _, l := range f.links {
			l.oweIntroduction()
		}
	}
}
