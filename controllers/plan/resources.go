package plan

import (
	"fmt"
	"math/bits"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"quorate.dev/quorate/raftnode/kv/quota"
)

// overhead is the memory of the program and its buffers.
const overhead = 32 << 20

// growVolumes brings the claims to spec.storage.size.
func (w *world) growVolumes() Plan {
	size := w.spec.Storage.Size
	var wait Plan
	for i := range w.replicas {
		s := &w.slots[i]
		switch claim := s.claim; {
		case s.doomed() || claim.Stamp.Cluster != w.id || !w.ours(s) || claim.Capacity == 0 || claim.Capacity >= size.Value():
		case claim.CannotExpand != "":
			wait = graver(wait, stalled(CannotExpand, "cannot expand claim %s to %s: %s; kubectl raft replace gives a member a new volume of that size",
				w.claimName(s), &size, claim.CannotExpand))
		case claim.Requested < size.Value():
			return act(ExpandClaim{Ordinal: i, Object: claim.Object, Size: size.Value()}, Expanding, "expanding claim %s to %s", w.claimName(s), &size)
		default:
			next := waiting(Expanding, "waiting for the volume of claim %s to grow to %s", w.claimName(s), &size)
			next.overdue = overdue{w.claimName(s), CannotExpand, fmt.Sprintf("the volume of claim %s has not grown to %s; some grow only "+
				"with kubectl raft restart, and kubectl raft replace gives a member a new volume of that size", w.claimName(s), &size)}
			wait = graver(wait, next)
		}
	}
	return wait
}

// growClaimTemplate has later claims made with the new size. A StatefulSet's claim template cannot change, so the
// StatefulSet goes, without its pods, and resize makes it again.
func (w *world) growClaimTemplate() Plan {
	set, size := w.seen.StatefulSet, w.spec.Storage.Size
	if set.ClaimSize == 0 || set.ClaimSize >= size.Value() || set.Terminating || !w.settled() || set.Replicas != w.size() || w.keepsTemplate() {
		return Plan{}
	}
	return act(OrphanPods{Object: set.Object}, Expanding, "making StatefulSet %s again, without touching its pods, so that new claims get %s", w.cluster.Name, &size)
}

// VolumeSize gives the room that every member has now, which is the spec's only once all volumes have grown.
func VolumeSize(wanted resource.Quantity, claims []Claim) resource.Quantity {
	var sizes []int64
	for _, claim := range claims {
		if claim.Capacity > 0 && !claim.Foreign {
			sizes = append(sizes, min(claim.Capacity, claim.Requested))
		}
	}
	if sizes == nil {
		return wanted
	}
	return *resource.NewQuantity(slices.Min(sizes), resource.BinarySI)
}

// keepsTemplate reports whether the StatefulSet must not get the spec's template: any pod that died would get it too.
func (w *world) keepsTemplate() bool {
	return w.spec.Paused || w.seen.Invalid != "" || w.checkMemory().Reason != ""
}

// awaitTemplate keeps a paused cluster from being Ready on an earlier template, of which its pods show nothing.
func (w *world) awaitTemplate() Plan {
	if w.spec.Paused && w.seen.StatefulSet.Outdated {
		return stalled(Paused, "spec.paused is set, and holds back the new pod template")
	}
	return Plan{}
}

// checkMemory stalls a rollout that lowers the memory limit below what the data needs.
func (w *world) checkMemory() Plan {
	limit, set := w.seen.MemoryLimit, w.seen.StatefulSet
	if limit == 0 || set.UID == "" || set.MemoryLimit != 0 && limit >= set.MemoryLimit {
		return Plan{}
	}
	// Every member holds the same data, so what one has more than another is passing.
	var heaps []uint64
	unheard := false
	for i := range w.slots {
		s := &w.slots[i]
		if w.joined(s.node) && s.node.Ready && s.node.LiveHeap > 0 {
			heaps = append(heaps, s.node.LiveHeap)
		}
		unheard = unheard || s.node == nil && s.pod != nil && s.pod.Ready && !s.pod.HostDown
	}
	if heaps == nil && unheard {
		return waiting(Unreachable, "waiting to hear from a member whether the lower memory limit holds the data")
	} else if heaps == nil {
		return Plan{}
	}
	// Half as much again lets the collector work.
	heap := slices.Min(heaps)
	need := heap/2*3 + overhead
	if w.spec.KV.Quota == nil && heap > overhead+quota.Least {
		// The default quota falls with the limit, and below the data it would refuse every write.
		need = max(need, uint64(quota.MemoryFor(int64(heap-overhead))))
	}
	if need <= uint64(limit) {
		if w.seen.Fresh || w.spec.Paused {
			return Plan{}
		}
		// Once the StatefulSet has the limit, nothing checks it again.
		return act(Refresh{}, Restarting, "checking that the lower memory limit holds the data")
	}
	// A round figure, or the status would change with every collection.
	advice := resource.NewQuantity(1<<bits.Len64(need), resource.BinarySI)
	return stalled(MemoryTooLow, "a memory limit of %s cannot hold the data, so no pod gets the new template: raise the limit, say to %s, or delete data",
		resource.NewQuantity(limit, resource.BinarySI), advice)
}

// checkCertificates reports a Secret of the user's that cannot be used. Members keep what they had.
func (w *world) checkCertificates() Plan {
	if w.seen.BadSecret != "" {
		return stalled(BadSecret, "%s", w.seen.BadSecret)
	}
	return Plan{}
}
