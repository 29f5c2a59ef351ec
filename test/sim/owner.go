package sim

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

// owner has a RaftCluster on Kubernetes: edits its spec, meddles with its objects, and leaves the rest to the operator.
type owner struct {
	w        *world
	k        *kubernetes
	operator *operator
	// gap is the usual time between its deeds.
	gap time.Duration
	// forgetful: it may lose the RaftCluster's status, and then deletes no claim. Both together start a new cluster.
	forgetful bool
	// impossible: the spec's rule can never be had.
	impossible bool
}

func newOwner(w *world) *owner {
	k := &kubernetes{w: w, slowness: pick(w.dice, timeout/20, timeout/2), cluster: &v1alpha1.RaftCluster{}}
	o := &operator{w: w, k: k, staleness: pick(w.dice, 0, 3, 15), frailty: pick(w.dice, 0, 0, 2, 8)}
	k.onChange, o.cache.cluster = o.apiChanged, k.cluster
	// Each step of the operator takes several of the core's, so the storm is longer and thinner.
	w.mix.storm += 4 * timeout
	w.mix.faultGap *= 2
	w.mix.callGap *= 3
	return &owner{w: w, k: k, operator: o, gap: pick(w.dice, timeout, 2*timeout), forgetful: w.percent(30)}
}

func (o *owner) name() string { return "operator" }

func (o *owner) begin() {
	o.k.cluster.ObjectMeta = metav1.ObjectMeta{Name: "demo", Namespace: "default", UID: o.k.newObject().UID}
	o.k.cluster.Spec.Timing.ReplaceAfter.Duration = pick(o.w.dice, 2*timeout, 6*timeout)
	o.editSpec(o.reshape)
	o.meddleLater()
}

func (o *owner) calm() {
	o.operator.cutUntil = [addresses]time.Duration{}
	o.editSpec(func(spec *v1alpha1.RaftClusterSpec) {
		if spec.Paused = false; *spec.Replicas == 0 {
			o.reshape(spec)
		}
	})
}

func (o *owner) editSpec(edit func(*v1alpha1.RaftClusterSpec)) {
	o.k.editCluster(func(c *v1alpha1.RaftCluster) {
		edit(&c.Spec)
		c.Generation++
	})
	o.w.say("the spec is %v", printedSpec{&o.k.cluster.Spec})
}

func (o *owner) meddleLater() {
	o.w.after(o.w.upTo(2*o.gap), func() {
		if o.w.storm {
			o.meddle()
			o.meddleLater()
		}
	})
}

func (o *owner) meddle() {
	w, k := o.w, o.k
	switch deed, live := w.IntN(100), k.livePods(); {
	case deed < 55 || len(live) == 0:
		o.editSpec(o.reshape)
	case deed < 58:
		o.editSpec(func(spec *v1alpha1.RaftClusterSpec) { spec.Replicas = new(int32(0)) })
	case deed < 61:
		o.editSpec(func(spec *v1alpha1.RaftClusterSpec) { spec.Paused = !spec.Paused })
	case deed < 69:
		w.say("the pod template changes")
		k.template++
		o.editSpec(func(*v1alpha1.RaftClusterSpec) {})
		k.changed(pods)
	case deed < 72 && k.set.UID != "":
		w.say("FAULT someone scales the StatefulSet")
		k.resize(w.IntN(7))
	case deed < 75:
		w.say("FAULT someone deletes the StatefulSet")
		k.deleteSet()
	case deed < 83 && o.forgetful:
		w.say("FAULT the RaftCluster is deleted and applied again")
		k.editCluster(func(c *v1alpha1.RaftCluster) { c.UID, c.Status = k.newObject().UID, v1alpha1.RaftClusterStatus{} })
		if w.percent(70) {
			k.deleteSet()
		}
	case deed < 88:
		w.say("FAULT someone deletes a pod")
		k.deletePod(pick(w.dice, live...), false)
	case deed < 94:
		k.failHost(pick(w.dice, live...), w.spell(12*timeout))
	default:
		w.say("FAULT the operator is cut off from some pods")
		length := w.spell(4 * timeout)
		for _, p := range some(w.dice, live) {
			o.operator.cutUntil[p.Ordinal] = w.now + length
		}
		w.after(length, func() { o.operator.wake(0) })
	}
}

func (o *owner) noticed(process *process, _ *view) {
	p := o.k.podOf(process)
	if p == nil {
		return
	}
	if p.Ready != process.isReady() {
		p.Ready = process.isReady()
		o.k.changed(pods)
	}
	o.operator.report(p)
}

func (o *owner) exited(process *process) {
	if p := o.k.podOf(process); p != nil {
		o.k.exited(p)
	}
}

func (o *owner) lose(process *process) {
	w, p := o.w, o.k.podOf(process)
	w.lose(process.disk)
	switch how := w.IntN(4); {
	case how == 0:
		w.say("it is corrupt")
		p.claim.corrupt = true
	case how == 1:
		o.k.failHost(p, never)
	case how == 2 && !o.forgetful:
		w.say("someone deletes its claim and its pod")
		o.k.deleteClaim(p.claim)
		o.k.deletePod(p, false)
	default:
		w.say("it is wiped")
		p.claim.disk = w.newDisk(p.Ordinal)
	}
}

// condition gives the reason of one that is true of the present spec, or "".
func (o *owner) condition(kind string) plan.Reason {
	c := meta.FindStatusCondition(o.k.cluster.Status.Conditions, kind)
	if c == nil || c.Status != metav1.ConditionTrue || c.ObservedGeneration != o.k.cluster.Generation {
		return ""
	}
	return plan.Reason(c.Reason)
}

func (o *owner) reached() bool { return o.condition(v1alpha1.Ready) != "" && o.matchesSpec() }

// excuse is the reason of the Stalled condition, if that is true.
func (o *owner) excuse() string {
	reason := o.condition(v1alpha1.Stalled)
	switch reason {
	case plan.InvalidQuorum:
		if o.impossible {
			return "Stalled, InvalidQuorum: the rule is impossible"
		}
	case plan.VolumesLost, plan.NoQuorum, plan.NoHealthyQuorum:
		if o.w.quorumLost() || o.foundersLost() {
			return "Stalled, " + string(reason) + ": a quorum of disks is lost"
		}
	case plan.PodStuck, plan.ForeignData:
		// With no leader to vouch for the others, no volume may be deleted.
		lost := slices.ContainsFunc(o.k.livePods(), func(p *pod) bool { return p.claim.disk.lost })
		if lost && o.w.founding.cluster == 0 {
			return "Stalled, " + string(reason) + ": a disk was lost before the founding"
		}
	default:
	}
	return ""
}

// foundersLost reports whether too few of those chosen to found the cluster are left to do so.
func (o *owner) foundersLost() bool {
	founders, lost := o.k.cluster.Status.Founders, 0
	for _, founder := range founders {
		for _, d := range o.w.disks {
			if d.lost && d.id.String() == founder.ID {
				lost++
			}
		}
	}
	return o.w.commits.last.Index == 0 && lost > 0 && 2*lost >= len(founders)
}
