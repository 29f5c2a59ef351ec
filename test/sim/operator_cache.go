package sim

import (
	"slices"
	"time"

	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// cache is the operator's copy of the API. It gets each kind in order, and late.
type cache struct {
	objects
	arrivals [resources]time.Duration
}

// stream is the operator's watch of one node.
type stream struct {
	latest *membership.Status
	since  time.Time
	// sent is the gist of the last status that left the node, at sentAt. It comes at arrival.
	sent            gist
	sentAt, arrival time.Duration
}

// gist is the part of a status whose change is news.
type gist struct {
	state                       membership.State
	leader                      membership.ID
	configuration               uint64
	settled, ready              bool
	answering, caughtUp, drains int
}

// lag is how late the next news reaches the operator.
func (o *operator) lag() time.Duration {
	if o.w.storm && o.w.percent(o.staleness) {
		return o.w.upTo(3 * timeout)
	}
	return o.w.latency()
}

func (o *operator) apiChanged(kind resource) {
	w, update := o.w, o.k.read(kind)
	o.cache.arrivals[kind] = max(o.cache.arrivals[kind], w.now+o.lag())
	w.after(o.cache.arrivals[kind]-w.now, func() {
		update(&o.cache.objects)
		o.wake(0)
	})
	if kind == pods {
		for _, p := range o.k.pods {
			if p != nil && p.process == nil {
				o.report(p)
			}
		}
	}
}

// report sends a node's status if there is news, and anyway once a second.
func (o *operator) report(p *pod) {
	w, s := o.w, &p.stream
	var now gist
	if p.process != nil {
		status := &p.process.status
		now = gist{
			state: status.State, leader: status.Leader, configuration: status.ConfigurationIndex,
			settled: status.Settled, ready: p.process.isReady(),
		}
		for i := range status.Progress {
			progress := &status.Progress[i]
			now.answering |= bit(progress.Answering, i)
			now.caughtUp |= bit(progress.CaughtUp, i)
			now.drains |= bit(progress.Draining, i)
		}
	} else if p.Running {
		now.state = membership.Corrupt
	}
	news := now != s.sent
	if !news && w.now-s.sentAt < time.Second {
		return
	}
	status := p.status()
	s.sent, s.sentAt, s.arrival = now, w.now, max(s.arrival, w.now+o.lag())
	w.after(s.arrival-w.now, func() {
		if s.latest = status; s.since.IsZero() && status != nil {
			s.since = w.wallClock()
		}
		if news {
			o.wake(0)
		}
	})
}

func bit(set bool, place int) int {
	if set {
		return 1 << place
	}
	return 0
}

// reach gives the pod, if it is still the one that was seen and the operator can call it.
func (o *operator) reach(seen *plan.Pod) *pod {
	p := o.k.pods[seen.Ordinal]
	if p == nil || p.UID != seen.UID || seen.Address == "" || o.w.now < o.cutUntil[seen.Ordinal] {
		return nil
	}
	return p
}

func (o *operator) observation(api *objects, node func(*pod) *membership.Status) *plan.Observation {
	seen := &plan.Observation{StatefulSet: api.set, Pods: slices.Clone(api.pods), Claims: api.claims}
	for i := range seen.Pods {
		if p := o.reach(&seen.Pods[i]); p != nil {
			seen.Pods[i].Node, seen.Pods[i].AnsweringSince = node(p), p.stream.since
		}
	}
	return seen
}

// refresh makes a Fresh observation, one read after another, while the world moves on.
func (o *operator) refresh(api *objects, kind resource) {
	w := o.w
	o.then(w.latency(), func() {
		if kind < resources {
			o.k.read(kind)(api)
			o.refresh(api, kind+1)
			return
		}
		seen := o.observation(api, func(p *pod) *membership.Status {
			if p.process != nil && p.process.busyUntil > w.now+timeout/2 {
				return nil
			}
			return p.status()
		})
		seen.Fresh = true
		leader := plan.LeaderOf(api.cluster, seen.Pods)
		if leader == nil {
			o.decide(api.cluster, seen)
			return
		}
		p := o.k.pods[leader.Ordinal]
		process, answered := p.process, o.once(timeout, func() { o.decide(api.cluster, seen) })
		w.call(process, false).then = func() {
			status := p.status()
			answered(func() { seen.Leader = status })
		}
	})
}
