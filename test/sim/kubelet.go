package sim

import (
	"time"

	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// never is the end of what does not end.
const never = 1000 * time.Hour

type pod struct {
	plan.Pod
	claim    *claim
	template int
	// process is nil while the container is down, and also if its disk is corrupt.
	process *process
	// pendingUntil is when the scheduler finds room for it.
	pendingUntil time.Duration
	stream       stream
}

func (k *kubernetes) createPod(ordinal int) {
	w := k.w
	if k.claims[ordinal] == nil {
		k.createClaim(ordinal)
	}
	p := &pod{
		Pod:   plan.Pod{Ordinal: ordinal, UID: k.newObject().UID, Created: w.wallClock()},
		claim: k.claims[ordinal], template: k.template,
	}
	if w.storm && w.percent(5) {
		p.pendingUntil = w.now + w.spell(8*timeout)
	}
	k.pods[ordinal] = p
	k.changed(pods)
	k.runLater(p)
}

func (k *kubernetes) runLater(p *pod) {
	k.w.after(k.w.spell(2*k.slowness), func() { k.run(p) })
}

// run starts the pod's container, or tries again later.
func (k *kubernetes) run(p *pod) {
	w, c := k.w, p.claim
	if k.pods[p.Ordinal] != p || p.Running {
		return
	}
	if down := w.now < c.downUntil; down || w.now < p.pendingUntil {
		if p.Topology == nil && p.Problem == "" {
			if p.Problem = "Unschedulable"; down {
				p.OutOfReachSince = w.wallClock()
			}
			k.changed(pods)
		}
		w.after(timeout/2, func() { k.run(p) })
		return
	}
	if p.Terminating {
		k.removePod(p)
		return
	}
	if !c.Bound {
		c.Bound, c.ResourceVersion = true, k.nextVersion()
		k.changed(claims)
	}
	p.Running, p.Address, p.Topology, p.Problem = true, string(p.UID), c.topology, ""
	p.HostDown, p.OutOfReachSince = false, time.Time{}
	if !c.corrupt {
		p.process = w.start(c.disk)
	}
	k.changed(pods)
}

// status is what the pod's node would answer now, or nil.
func (p *pod) status() *membership.Status {
	switch {
	case p.process != nil:
		status := p.process.status
		status.Ready = p.process.isReady()
		return &status
	case p.Running && p.claim.corrupt:
		return &membership.Status{State: membership.Corrupt, Problem: "a checksum does not match"}
	}
	return nil
}

func (k *kubernetes) podOf(p *process) *pod {
	if owner := k.pods[p.disk.address]; owner != nil && owner.process == p {
		return owner
	}
	return nil
}

func (k *kubernetes) exited(p *pod) {
	p.process, p.Running, p.Ready = nil, false, false
	k.changed(pods)
	k.runLater(p)
}

func (k *kubernetes) deletePod(p *pod, force bool) {
	switch {
	case p == nil || p.Terminating && !force:
		return
	case force || p.Topology == nil:
		k.removePod(p)
	default:
		p.Terminating = true
		k.changed(pods)
	}
	if p.process != nil {
		p.process.drain(k.w.spell(timeout))
	} else if p.Running {
		k.exited(p)
	}
}

func (k *kubernetes) removePod(p *pod) {
	k.pods[p.Ordinal] = nil
	if p.process != nil {
		// Two processes never share a volume.
		k.w.stop(p.process, false)
		p.process = nil
	}
	k.changed(pods)
}

// failHost takes down the Kubernetes node of a pod. Kubernetes notices only later.
func (k *kubernetes) failHost(p *pod, length time.Duration) {
	w, c := k.w, p.claim
	if p.process == nil {
		return
	}
	w.say("FAULT the Kubernetes node of %s is down (%v)", c.disk.id, length)
	c.downUntil, c.troubled = w.now+length, true
	w.stop(p.process, true)
	w.after(timeout, func() {
		if k.pods[p.Ordinal] == p && w.now < c.downUntil {
			p.HostDown, p.OutOfReachSince = true, w.wallClock()
			k.changed(pods)
		}
	})
}
