package controllers_test

import (
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
)

const (
	byCluster = "cluster"
	// probeEach is how often a pod that is not ready is looked at again.
	probeEach = 50 * time.Millisecond
	players   = 4
)

// crowd is a world of many clusters. Kubernetes is played only for those of which there is news.
type crowd struct {
	*world
	cached cache.Cache
	// news holds a token when a RaftCluster has changed.
	news chan struct{}
}

func newCrowd(b *testing.B) *crowd {
	caches := make(chan cache.Cache)
	c := &crowd{news: make(chan struct{}, 1)}
	c.world = newWorldPlayedBy(b, func(_ *world, _ context.Context, cached cache.Cache) { caches <- cached })
	c.cached = <-caches

	c.follow(&v1alpha1.RaftCluster{}, func(client.Object) {
		select {
		case c.news <- struct{}{}:
		default:
		}
	})
	queue := workqueue.NewTypedDelayingQueue[string]()
	for _, kind := range []client.Object{&appsv1.StatefulSet{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &policyv1.PodDisruptionBudget{}} {
		must(b, c.cached.IndexField(b.Context(), kind, byCluster, func(object client.Object) []string {
			return []string{object.GetLabels()[v1alpha1.ClusterLabel]}
		}))
		c.follow(kind, func(object client.Object) { queue.Add(object.GetLabels()[v1alpha1.ClusterLabel]) })
	}
	var playing sync.WaitGroup
	for range players {
		playing.Go(func() { c.play(b.Context(), queue) })
	}
	b.Cleanup(func() {
		queue.ShutDown()
		playing.Wait()
	})
	return c
}

func (c *crowd) follow(kind client.Object, seen func(client.Object)) {
	informer, err := c.cached.GetInformer(c.t.Context(), kind)
	must(c.t, err)
	tell := func(object any) {
		if object, ok := object.(client.Object); ok {
			seen(object)
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: tell, UpdateFunc: func(_, object any) { tell(object) }, DeleteFunc: tell,
	})
	must(c.t, err)
}

func (c *crowd) play(ctx context.Context, queue workqueue.TypedDelayingInterface[string]) {
	for {
		name, ended := queue.Get()
		if ended {
			return
		}
		var pods corev1.PodList
		only := client.MatchingFields{byCluster: name}
		if c.playOnce(ctx, c.cached, only) && c.cached.List(ctx, &pods, only) == nil &&
			slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return !isReady(&pod) }) {
			queue.AddAfter(name, probeEach)
		}
		queue.Done(name)
	}
}

// awaitAll waits until each of these clusters has had a status of its current spec that meets the condition.
func (c *crowd) awaitAll(what string, met func(*v1alpha1.RaftCluster) bool, names ...string) {
	c.t.Helper()
	for _, name := range names {
		for deadline := time.Now().Add(4 * patience); ; {
			var cluster v1alpha1.RaftCluster
			must(c.t, client.IgnoreNotFound(c.cached.Get(c.t.Context(), client.ObjectKey{Namespace: c.namespace, Name: name}, &cluster)))
			if cluster.UID != "" && cluster.Status.ObservedGeneration == cluster.Generation && met(&cluster) {
				break
			}
			if c.t.Failed() || time.Now().After(deadline) {
				c.t.Fatalf("%s: waited in vain for %s: %+v", name, what, cluster.Status)
			}
			select {
			case <-c.news:
			case <-time.After(time.Second):
			}
		}
	}
}

// blackHole relays connections to peer ports until it swallows. From then on they stay open, and nothing arrives.
type blackHole struct {
	b          *testing.B
	swallowing atomic.Bool
}

func (h *blackHole) swallow() { h.swallowing.Store(true) }

// relayTo gives a new IP that leads to this one.
func (h *blackHole) relayTo(ip string) (string, error) {
	front, port := nextIP(), strconv.Itoa(v1alpha1.PeerPort)
	listener, err := net.Listen("tcp", net.JoinHostPort(front, port))
	if err != nil {
		return "", err
	}
	context.AfterFunc(h.b.Context(), func() { _ = listener.Close() })
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			node, err := net.Dial("tcp", net.JoinHostPort(ip, port))
			if err != nil {
				_ = caller.Close()
				continue
			}
			go h.pass(caller, node)
			go h.pass(node, caller)
		}
	}()
	return front, nil
}

func (h *blackHole) pass(from, to net.Conn) {
	_, _ = io.Copy(swallower{h, to}, from) // an error ends the connection, as its end does
	if h.swallowing.Load() {
		<-h.b.Context().Done()
	}
	_ = to.Close()
}

type swallower struct {
	hole *blackHole
	to   io.Writer
}

func (s swallower) Write(data []byte) (int, error) {
	if s.hole.swallowing.Load() {
		return len(data), nil
	}
	return s.to.Write(data)
}
