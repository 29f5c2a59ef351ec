package sim

import (
	"reflect"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// operator stands in for the reconciler around the real planner: observe, plan, report, act.
type operator struct {
	w     *world
	k     *kubernetes
	cache cache
	// staleness is the chance that news is very late, and frailty that of a restart at each step, in percent.
	staleness, frailty int
	// cutUntil keeps it from calling the pod of each ordinal.
	cutUntil [addresses]time.Duration

	// life counts its restarts. What an earlier life was about to do is dropped.
	life int
	// wakeAt is the time of the next pass, or zero. again: there has been news during the present one.
	wakeAt         time.Duration
	passing, again bool
	pass           passStart
}

// passStart is how the world was when a pass began. The operator can be blamed only for what it could know.
type passStart struct {
	at        time.Duration
	committed core.Position
}

// passGap lets news gather, which keeps runs short.
const passGap = timeout / 10

func (o *operator) wake(delay time.Duration) {
	w := o.w
	if o.passing {
		o.again = true
		return
	}
	at := w.now + delay + 1 + w.upTo(passGap)
	if o.wakeAt != 0 && o.wakeAt <= w.now+delay+passGap {
		return
	}
	o.wakeAt = at
	w.after(at-w.now, func() {
		if o.wakeAt != at {
			return
		}
		o.wakeAt, o.passing, o.again = 0, true, false
		o.pass = passStart{w.now, w.commits.last}
		o.decide(o.cache.cluster, o.observation(&o.cache.objects, func(p *pod) *membership.Status { return p.stream.latest }))
	})
}

func (o *operator) endPass(after time.Duration) {
	if o.passing = false; o.again {
		after = 0
	}
	o.wake(after)
}

// then goes on with the pass after a delay, unless the operator dies first.
func (o *operator) then(delay time.Duration, do func()) {
	w, life := o.w, o.life
	w.after(delay, func() {
		switch {
		case life != o.life:
		case w.storm && w.percent(o.frailty):
			w.say("FAULT the operator restarts")
			w.paths.mark(operatorRestartInPass, true)
			o.life++
			for _, p := range o.k.livePods() {
				p.stream.since = w.wallClock()
			}
			w.after(w.spell(timeout), func() { o.endPass(0) })
		default:
			do()
		}
	})
}

// once goes on with the pass when the function that it gives is called, or else after a limit.
func (o *operator) once(limit time.Duration, do func()) func(first func()) {
	done, life := false, o.life
	finish := func(first func()) {
		if !done && life == o.life {
			done = true
			first()
			o.then(o.w.latency(), do)
		}
	}
	o.w.after(limit, func() { finish(func() {}) })
	return finish
}

func (o *operator) decide(cluster *v1alpha1.RaftCluster, seen *plan.Observation) {
	w := o.w
	next := plan.Next(cluster, seen, w.wallClock())
	if _, refresh := next.Action.(plan.Refresh); refresh {
		if seen.Fresh {
			w.fail("convergence", "the planner asks to refresh a fresh observation")
		}
		o.refresh(&objects{}, clusters)
		return
	}
	// As in the reconciler, the status often waits until there is nothing to do.
	if _, record := next.Action.(plan.Record); next.Action == nil || next.Reason == plan.Restarting || !record && w.percent(30) {
		status := plan.Summarize(cluster, seen, next, w.wallClock()).Status
		if cluster.ResourceVersion == o.k.cluster.ResourceVersion && !reflect.DeepEqual(&status, &cluster.Status) {
			w.say("the operator reports %s (stalled: %t): %s", next.Reason, next.Stalled, next.Message)
			o.k.editCluster(func(c *v1alpha1.RaftCluster) { c.Status = status })
		}
	}
	if next.Action == nil {
		o.endPass(next.After)
		return
	}
	o.then(w.latency(), func() {
		w.say("the operator acts (fresh: %t): %s", seen.Fresh, next.Message)
		done := o.once(2*timeout, func() { o.endPass(next.After) })
		if change, changes := next.Action.(plan.Change); changes {
			o.callNode(change.Leader, func(p *process) {
				p.change(change.Change, func(core.ChangeResult) { done(func() {}) })
			})
			return
		}
		o.act(next)
		done(func() {})
	})
}

// callNode reaches the process at the target's address, which refuses if it is not the member that was meant.
func (o *operator) callNode(target plan.Target, do func(*process)) {
	p := o.k.pods[target.Ordinal]
	if p == nil || p.process == nil || p.process.disk.id != target.Member || o.w.now < o.cutUntil[target.Ordinal] {
		return
	}
	process := p.process
	process.input(o.w.latency(), func() { do(process) })
}

// act carries out an action if its preconditions hold.
func (o *operator) act(next plan.Plan) {
	w, k := o.w, o.k
	switch action := next.Action.(type) {
	case plan.Record:
		if action.ResourceVersion == k.cluster.ResourceVersion {
			w.paths.mark(adoption, next.Reason == plan.Adopting)
			k.editCluster(func(c *v1alpha1.RaftCluster) {
				c.Status.ClusterID, c.Status.Founders = action.ClusterID, action.Founders
			})
		}
	case plan.StampClaims:
		for _, stamped := range action.Claims {
			if c := k.claims[stamped.Ordinal]; c != nil && c.Object == stamped.Object && (!w.storm || w.percent(90)) {
				c.Stamp, c.ResourceVersion = stamped.Stamp, k.nextVersion()
				k.changed(claims)
			}
		}
	case plan.Resize:
		if action.Object == k.set.Object {
			k.resize(action.Replicas)
		}
	case plan.Touch:
		if k.set.UID != "" {
			k.set.Touched = action.Token
			k.resize(k.set.Replicas)
		}
	case plan.Found:
		first := &core.Configuration{Members: action.Members, Rules: action.Rules}
		for _, target := range action.Targets {
			if !w.storm || w.percent(80) {
				// A refusal is in the transcript, and the planner sees what follows from it.
				o.callNode(target, func(p *process) { _ = p.found(target.Cluster, first) })
			}
		}
	case plan.Transfer:
		o.callNode(action.Leader, func(p *process) { p.transfer(action.To) })
	case plan.DeletePod:
		if p := k.pods[action.Ordinal]; p != nil && p.UID == action.UID {
			w.paths.mark(rollingRestart, next.Reason == plan.Restarting)
			w.paths.mark(deadHostReplaced, action.Force)
			k.deletePod(p, action.Force)
		}
	case plan.DeleteClaim:
		if c := k.claims[action.Ordinal]; c != nil && c.Object == action.Object {
			w.paths.mark(claimDeleted, true)
			w.checkVolume(c, o.pass)
			c.disk.givenUp = true
			k.deleteClaim(c)
		}
	default:
		w.fail("convergence", "the simulator does not model the action %T", action)
	}
}
