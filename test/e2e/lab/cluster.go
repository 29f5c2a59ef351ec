package lab

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
)

// Cluster is a RaftCluster in a Lab.
type Cluster struct {
	*Lab
	Name string

	mu       sync.Mutex
	versions []*v1alpha1.RaftCluster
}

// Apply tracks a RaftCluster, and runs kubectl apply on it. The spec is YAML in flow style, such as "{replicas: 5}".
func (l *Lab) Apply(name, spec string) *Cluster {
	l.T.Helper()
	c := l.Track(name)
	_, err := l.TryKubectl(Manifest(name, spec), "apply", "--filename=-")
	l.Must(err)
	return c
}

// Track gives a RaftCluster that is about to be made. Every version of its status is checked for what must always hold.
func (l *Lab) Track(name string) *Cluster {
	l.T.Helper()
	c := &Cluster{Lab: l, Name: name}
	l.Follow(&v1alpha1.RaftClusterList{}, func(object client.Object) {
		if object.GetName() == name {
			c.record(object.(*v1alpha1.RaftCluster))
		}
	})
	return c
}

// Manifest gives the text that Apply applies.
func Manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: RaftCluster\nmetadata: {name: %s}\nspec: %s\n", v1alpha1.GroupVersion, name, spec)
}

// Follow calls seen, from one goroutine, with each later version of each object of the list's kind.
func (l *Lab) Follow(list client.ObjectList, seen func(client.Object)) {
	l.T.Helper()
	ctx := l.T.Context()
	l.Must(l.API.List(ctx, list))
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return l.anywhere.Watch(ctx, list, &client.ListOptions{Namespace: l.Namespace, Raw: &options})
		},
	})
	l.Must(err)
	var following sync.WaitGroup
	l.T.Cleanup(following.Wait)
	following.Go(func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(client.Object); ok {
				seen(object)
			} else if ctx.Err() == nil {
				l.T.Errorf("watching a %T: %v", list, event.Object)
			}
		}
	})
}

func (c *Cluster) record(version *v1alpha1.RaftCluster) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := &version.Status
	if n := len(c.versions); n > 0 && c.versions[n-1].UID == version.UID {
		if founded := c.versions[n-1].Status.ClusterID; founded != "" && founded != status.ClusterID &&
			(version.Spec.Request == nil || !slices.Contains(status.Predecessors, founded)) {
			c.T.Errorf("the cluster's id went from %q to %q", founded, status.ClusterID)
		}
	}
	if replicas := *version.Spec.Replicas; replicas > 0 && condition(version, v1alpha1.Ready) == nil {
		unhealthy := slices.ContainsFunc(status.Members, func(m v1alpha1.Member) bool { return !m.Healthy })
		if unhealthy || status.Voters+status.Learners != replicas {
			c.T.Errorf("Ready for %d replicas, with the members %+v", replicas, status.Members)
		}
	}
	c.versions = append(c.versions, version)
}

// Versions gives every version of the RaftCluster so far, the oldest first.
func (c *Cluster) Versions() []*v1alpha1.RaftCluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.versions)
}

// Pod gives the name of the pod with an ordinal.
func (c *Cluster) Pod(ordinal int) string { return fmt.Sprintf("%s-%d", c.Name, ordinal) }

// Claim gives the name of that pod's claim.
func (c *Cluster) Claim(ordinal int) string { return "data-" + c.Pod(ordinal) }

// Status reads the status as it is now.
func (c *Cluster) Status() v1alpha1.RaftClusterStatus {
	c.T.Helper()
	var cluster v1alpha1.RaftCluster
	c.Must(c.Get(c.Name, &cluster))
	return cluster.Status
}

// Scale runs kubectl scale.
func (c *Cluster) Scale(replicas int) {
	c.T.Helper()
	c.Kubectl("scale", "raft/"+c.Name, fmt.Sprint("--replicas=", replicas))
}

// Patch merges YAML in flow style into the spec.
func (c *Cluster) Patch(spec string) {
	c.T.Helper()
	c.Kubectl("patch", "raft/"+c.Name, "--type=merge", "--patch=spec: "+spec)
}

// AwaitStatus waits for a status that speaks of the current spec and meets the condition.
func (c *Cluster) AwaitStatus(what string, met func(*v1alpha1.RaftCluster) error) v1alpha1.RaftClusterStatus {
	c.T.Helper()
	var cluster *v1alpha1.RaftCluster
	c.Await(what, func() error {
		cluster = &v1alpha1.RaftCluster{}
		if err := c.Get(c.Name, cluster); err != nil {
			return err
		}
		if cluster.Status.ObservedGeneration != cluster.Generation {
			return fmt.Errorf("the status is of generation %d, not %d", cluster.Status.ObservedGeneration, cluster.Generation)
		}
		return met(cluster)
	})
	return cluster.Status
}

// AwaitCondition waits until a condition, such as Stalled, is true of the current spec.
func (c *Cluster) AwaitCondition(kind string) metav1.Condition {
	c.T.Helper()
	status := c.AwaitStatus(kind, func(cluster *v1alpha1.RaftCluster) error { return condition(cluster, kind) })
	return *meta.FindStatusCondition(status.Conditions, kind)
}

// AwaitReady waits until the cluster is Ready, and requires it to have these members then.
func (c *Cluster) AwaitReady(voters, learners int32) v1alpha1.RaftClusterStatus {
	c.T.Helper()
	status := c.AwaitStatus("Ready", func(cluster *v1alpha1.RaftCluster) error { return condition(cluster, v1alpha1.Ready) })
	if status.Voters != voters || status.Learners != learners {
		c.T.Fatalf("Ready with %d voters and %d learners, want %d and %d", status.Voters, status.Learners, voters, learners)
	}
	return status
}

func condition(cluster *v1alpha1.RaftCluster, kind string) error {
	found := meta.FindStatusCondition(cluster.Status.Conditions, kind)
	if found == nil {
		return fmt.Errorf("there is no condition %s", kind)
	}
	return Expect(found.Status == metav1.ConditionTrue && found.ObservedGeneration == cluster.Generation,
		"%s is %s of generation %d: %s: %s", kind, found.Status, found.ObservedGeneration, found.Reason, found.Message)
}

// Objects gives the UID of each of the cluster's pods and claims, by name. One that is being deleted has none.
func (c *Cluster) Objects() map[string]types.UID {
	c.T.Helper()
	uids := map[string]types.UID{}
	for _, kind := range []string{"Pod", "PersistentVolumeClaim"} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
		c.Must(c.API.List(c.T.Context(), &list, client.MatchingLabels{v1alpha1.ClusterLabel: c.Name}))
		for _, item := range list.Items {
			if uids[item.Name] = item.UID; item.DeletionTimestamp != nil {
				uids[item.Name] = ""
			}
		}
	}
	return uids
}

// AwaitGone waits until these ordinals have neither pod nor claim.
func (c *Cluster) AwaitGone(ordinals ...int) {
	c.T.Helper()
	c.Await("pods and claims to go", func() error {
		objects := c.Objects()
		for _, ordinal := range ordinals {
			for _, name := range []string{c.Pod(ordinal), c.Claim(ordinal)} {
				if _, there := objects[name]; there {
					return fmt.Errorf("%s is still there", name)
				}
			}
		}
		return nil
	})
}

// MemberOf finds the member in a pod. If there is none, it is zero.
func MemberOf(status v1alpha1.RaftClusterStatus, pod string) v1alpha1.Member {
	if i := slices.IndexFunc(status.Members, func(m v1alpha1.Member) bool { return m.Name == pod }); i >= 0 {
		return status.Members[i]
	}
	return v1alpha1.Member{}
}
