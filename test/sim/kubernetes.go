package sim

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

// kubernetes is the API server, and the controllers of StatefulSets and claims. An ordinal is an address.
type kubernetes struct {
	w *world
	// cluster is replaced and never changed, since copies of the pointer are in caches.
	cluster *v1alpha1.RaftCluster
	set     plan.StatefulSet
	pods    [addresses]*pod
	claims  [addresses]*claim
	// template counts the rollouts.
	template int
	versions int

	// slowness is the longest that a controller or a kubelet takes to act.
	slowness time.Duration
	syncing  bool
	// onChange is told of each write.
	onChange func(resource)
}

// resource is a kind of object. Each is cached by itself, so a cache can show one newer than another.
type resource int

const (
	clusters resource = iota
	sets
	pods
	claims
	resources
)

// objects is what a reader of the API has.
type objects struct {
	cluster *v1alpha1.RaftCluster
	set     plan.StatefulSet
	pods    []plan.Pod
	claims  []plan.Claim
}

// claim has a local volume, so it is also the Kubernetes node that its pod must run on.
type claim struct {
	plan.Claim
	disk     *disk
	topology map[string]string
	corrupt  bool
	// The node is down until this time. troubled: it has been down at some time.
	downUntil time.Duration
	troubled  bool
}

// read gives a function that puts the present objects of one kind into a reader's copy.
func (k *kubernetes) read(kind resource) func(*objects) {
	switch kind {
	case clusters:
		cluster := k.cluster
		return func(o *objects) { o.cluster = cluster }
	case sets:
		set := k.set
		return func(o *objects) { o.set = set }
	case pods:
		list := make([]plan.Pod, 0, k.set.Replicas)
		for _, p := range k.pods {
			if p != nil {
				p.Outdated = p.template != k.template
				list = append(list, p.Pod)
			}
		}
		return func(o *objects) { o.pods = list }
	}
	list := make([]plan.Claim, 0, k.set.Replicas)
	for _, c := range k.claims {
		if c != nil {
			list = append(list, c.Claim)
		}
	}
	return func(o *objects) { o.claims = list }
}

func (k *kubernetes) nextVersion() string {
	k.versions++
	return strconv.Itoa(k.versions)
}

func (k *kubernetes) newObject() plan.Object {
	return plan.Object{UID: types.UID(k.nextVersion()), ResourceVersion: k.nextVersion()}
}

func (k *kubernetes) changed(kind resource) {
	k.onChange(kind)
	if !k.syncing && kind != clusters {
		k.syncing = true
		k.w.after(k.w.spell(k.slowness), k.sync)
	}
}

func (k *kubernetes) editCluster(edit func(*v1alpha1.RaftCluster)) {
	next := *k.cluster
	edit(&next)
	next.ResourceVersion = k.nextVersion()
	k.cluster = &next
	k.changed(clusters)
}

func (k *kubernetes) resize(replicas int) {
	if k.set.UID == "" {
		k.set.Object = k.newObject()
	}
	k.set.Replicas, k.set.ResourceVersion = replicas, k.nextVersion()
	k.changed(sets)
}

func (k *kubernetes) deleteSet() {
	k.set = plan.StatefulSet{}
	for _, p := range k.pods {
		k.deletePod(p, false)
	}
	k.changed(sets)
}

func (k *kubernetes) deleteClaim(c *claim) {
	c.Terminating, c.ResourceVersion = true, k.nextVersion()
	k.changed(claims)
}

// sync is one pass of the controllers.
func (k *kubernetes) sync() {
	k.syncing = false
	for ordinal := range addresses {
		p, c := k.pods[ordinal], k.claims[ordinal]
		switch wanted := ordinal < k.set.Replicas; {
		case p != nil && !wanted:
			k.deletePod(p, false)
		case p == nil && c != nil && c.Terminating:
			k.w.say("claim %d is gone, and with it the disk of %s", ordinal, c.disk.id)
			k.w.lose(c.disk)
			k.claims[ordinal] = nil
			k.changed(claims)
		case p == nil && wanted:
			k.createPod(ordinal)
		}
	}
}

var zones = []string{"x", "y", "z"}

func (k *kubernetes) createClaim(ordinal int) {
	zone := zones[ordinal%len(zones)]
	if k.w.percent(20) {
		zone = pick(k.w.dice, zones...)
	}
	object := k.newObject()
	k.claims[ordinal] = &claim{
		Claim:    plan.Claim{Ordinal: ordinal, Object: object, Provisioned: true},
		disk:     k.w.newDisk(ordinal),
		topology: map[string]string{plan.ZoneKey: zone, plan.HostKey: string(object.UID)},
	}
	k.changed(claims)
}

func (k *kubernetes) livePods() []*pod {
	return slices.DeleteFunc(slices.Clone(k.pods[:]), func(p *pod) bool { return p == nil })
}

// wallClock is the time of Kubernetes and the operator.
func (w *world) wallClock() time.Time { return time.Unix(1e9, 0).Add(w.now) }
