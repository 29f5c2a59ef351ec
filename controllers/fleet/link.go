package fleet

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"

	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// A pod is dialed again after a twentieth of the time that it has been out of touch, within these bounds.
const (
	minRedial = 10 * time.Millisecond
	maxRedial = time.Second
)

const introduceTimeout = 2 * time.Second

// link is the connection to one pod.
type link struct {
	fleet    *Fleet
	name     string
	endpoint Endpoint
	cancel   context.CancelFunc
	// moved holds a token while the node is owed an introduction.
	moved chan struct{}
	// heard is when it last answered, or was first dialed.
	heard time.Time

	// The fleet's lock guards the rest.
	report Report
	client *admin.Client
}

func (l *link) run(ctx context.Context) {
	for {
		err := l.watch(ctx)
		if ctx.Err() != nil {
			return
		}
		l.record(nil, nil, err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(time.Since(l.heard)/20, minRedial), maxRedial)):
		}
	}
}

// watch follows one connection to its end.
func (l *link) watch(ctx context.Context) (err error) {
	l.fleet.mu.Lock()
	credentials := l.fleet.tls
	l.fleet.mu.Unlock()
	// TLS has a read buffer already. A second one, of 32 KiB for every pod, would be the largest thing in the heap.
	client, err := admin.Dial(l.endpoint.Address, credentials, grpc.WithReadBufferSize(0))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var introducing sync.WaitGroup
	introducing.Go(func() { l.introduce(ctx, client) })
	defer func() {
		cancel()
		introducing.Wait()
		err = errors.Join(err, client.Close())
	}()

	for status, err := range client.Watch(ctx) {
		if err != nil {
			return err
		}
		if status.Name != l.name {
			return fmt.Errorf("%s answers as %q", l.endpoint.Address, status.Name)
		}
		l.heard = time.Now()
		l.record(client, &status, nil)
	}
	return admin.ErrWatchEnded
}

// record stores the node's latest word, and wakes whoever must know.
func (l *link) record(client *admin.Client, status *membership.Status, err error) {
	l.fleet.mu.Lock()
	old := l.report
	l.client, l.report.Status, l.report.Err = client, status, err
	if status != nil && old.FirstHeard.IsZero() {
		l.report.FirstHeard = l.heard
	}
	l.fleet.mu.Unlock()

	if status != nil && (old.Status == nil || old.Status.Cluster != status.Cluster) {
		l.oweIntroduction()
	}
	if (old.Err == nil) != (err == nil) || !reflect.DeepEqual(whatMatters(old.Status), whatMatters(status)) {
		l.fleet.changed()
	}
}

// whatMatters leaves out what moves with every write or with time, so that a busy cluster is not reconciled
// over and over.
func whatMatters(status *membership.Status) *membership.Status {
	if status == nil {
		return nil
	}
	s := *status
	s.Last, s.Snapshot, s.TransitionTook, s.LiveHeap = membership.Position{}, 0, 0, 0
	s.Commit, s.Applied = min(s.Commit, s.ConfigurationIndex), min(s.Applied, s.ConfigurationIndex)
	s.Progress = slices.Clone(s.Progress)
	for i := range s.Progress {
		progress := &s.Progress[i]
		progress.Match, progress.Lag, progress.SilentFor, progress.SnapshotPercent = min(progress.Match, s.ConfigurationIndex), 0, 0, 0
	}
	return &s
}

func (l *link) oweIntroduction() {
	select {
	case l.moved <- struct{}{}:
	default:
	}
}

// introduce tells the node where the others are, whenever that is owed.
func (l *link) introduce(ctx context.Context, client *admin.Client) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.moved:
		case <-retry:
		}
		retry = nil
		l.fleet.mu.Lock()
		status, addresses := l.report.Status, l.fleet.addresses
		l.fleet.mu.Unlock()
		if status == nil || len(addresses) == 0 || status.State == membership.Corrupt || status.State == membership.Unusable {
			continue
		}
		call, cancel := context.WithTimeout(ctx, introduceTimeout)
		err := client.Introduce(call, admin.Target{Cluster: status.Cluster, Member: status.ID}, addresses)
		cancel()
		if err != nil {
			logr.FromContextOrDiscard(ctx).V(1).Info("Could not introduce the members", "pod", l.name, "error", err)
			retry = time.After(maxRedial)
		}
	}
}
