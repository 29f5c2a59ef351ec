package controllers

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/fleet"
	"quorate.dev/quorate/controllers/plan"
)

// memory is what this process keeps of one cluster between passes. Losing it costs time, and never safety.
type memory struct {
	uid     types.UID
	started time.Time

	fleet       *fleet.Fleet
	credentials *tls.Config

	// written holds the results of our own writes until the cache has them.
	written sync.Map
	// settled holds, for each object, the difference from what we wrote that the API server insists on.
	settled map[string][sha256.Size]byte
	// rejected is the API server's last refusal of an object that the spec asks for.
	rejected rejection
	// unexpandable holds its last refusal to expand each claim, by ordinal.
	unexpandable [v1alpha1.MaxReplicas]claimRejection
	// stranded holds since when each pod has been out of reach, where Kubernetes keeps no such time.
	stranded map[types.UID]time.Time
	// missing holds the pods that did not exist in the last pass.
	missing map[int]plan.Absence
	// mark and streak go from each pass to the next plan.
	mark   plan.Mark
	streak plan.Streak
	// announced is the last action that got an Event. A plan on reports that lag may repeat it.
	announced plan.Action
}

// rejection holds until the spec changes. The cause may also lie elsewhere, as a quota does, so it expires too.
type rejection struct {
	message    string
	generation int64
	until      time.Time
}

func (r rejection) holds(cluster *v1alpha1.RaftCluster, now time.Time) bool {
	return r.generation == cluster.Generation && now.Before(r.until)
}

// wrote notes the result of a write. It is safe for concurrent use.
func (m *memory) wrote(object client.Object) {
	kept := object.DeepCopyObject().(client.Object)
	kept.SetManagedFields(nil) // as the cache does: they are its largest part
	m.written.Store(object.GetUID(), write{kept, time.Now()})
}

type write struct {
	object client.Object
	at     time.Time
}

// newest gives an object as it was read, or as we have since written it, so that the next step need not wait for
// the cache.
func newest[T client.Object](m *memory, read T) T {
	if entry, found := m.written.Load(read.GetUID()); found {
		written := entry.(write).object
		if order, err := resourceversion.CompareResourceVersion(written.GetResourceVersion(), read.GetResourceVersion()); err == nil && order > 0 {
			return written.DeepCopyObject().(T)
		}
	}
	return read
}

func (m *memory) forgetOldWrites(now time.Time) {
	m.written.Range(func(uid, entry any) bool {
		if now.Sub(entry.(write).at) > time.Minute {
			m.written.Delete(uid)
		}
		return true
	})
}

// memories holds a memory for each cluster.
type memories struct {
	// news names the clusters whose nodes have reported something.
	news chan event.GenericEvent

	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex
	of     map[client.ObjectKey]*memory
}

func newMemories() *memories {
	ctx, cancel := context.WithCancel(context.Background())
	return &memories{news: make(chan event.GenericEvent), ctx: ctx, cancel: cancel, of: map[client.ObjectKey]*memory{}}
}

func (all *memories) recall(cluster *v1alpha1.RaftCluster, now time.Time) *memory {
	key := client.ObjectKeyFromObject(cluster)
	all.mu.Lock()
	defer all.mu.Unlock()
	if m := all.of[key]; m != nil {
		if m.uid == cluster.UID {
			m.forgetOldWrites(now)
			return m
		}
		m.fleet.Close()
	}
	news := event.GenericEvent{Object: &v1alpha1.RaftCluster{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}}
	m := &memory{uid: cluster.UID, started: now, settled: map[string][sha256.Size]byte{}}
	m.fleet = fleet.New(ctrl.LoggerInto(all.ctx, ctrl.Log.WithValues("RaftCluster", key)), func() {
		select {
		case all.news <- news:
		case <-all.ctx.Done():
		}
	})
	all.of[key] = m
	return m
}

func (all *memories) forget(key client.ObjectKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if m := all.of[key]; m != nil {
		m.fleet.Close()
		delete(all.of, key)
	}
}

func (all *memories) closeAtEnd(ctx context.Context) error {
	<-ctx.Done()
	all.cancel()
	return nil
}
