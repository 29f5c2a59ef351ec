package sim

import "time"

// event is something that will happen.
type event struct {
	at time.Duration
	// order breaks ties, first come first served.
	order uint64
	// to is the process that it is an input of, if any. It waits while that is paused, and dies with it.
	to *process
	// One of these is set, or neither for a timer. Messages are too many to take a closure each.
	packet *packet
	do     func()
}

// queue is a binary heap of events. container/heap would allocate for each.
type queue struct {
	now     time.Duration
	events  []event
	pushed  uint64
	handled int
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

func (q *queue) push(e event) {
	q.pushed++
	e.order = q.pushed
	q.events = append(q.events, e)
	i := len(q.events) - 1
	for ; i > 0 && e.before(&q.events[(i-1)/2]); i = (i - 1) / 2 {
		q.events[i] = q.events[(i-1)/2]
	}
	q.events[i] = e
}

func (q *queue) pop() event {
	first, size := q.events[0], len(q.events)-1
	last, i := q.events[size], 0
	for child := 1; child < size; i, child = child, 2*child+1 {
		if child+1 < size && q.events[child+1].before(&q.events[child]) {
			child++
		}
		if !q.events[child].before(&last) {
			break
		}
		q.events[i] = q.events[child]
	}
	q.events[i] = last
	q.events = q.events[:size]
	return first
}

func (q *queue) after(delay time.Duration, do func()) { q.push(event{at: q.now + delay, do: do}) }

func (w *world) runUntil(end time.Duration) {
	for len(w.events) > 0 && w.events[0].at <= end {
		e := w.pop()
		w.now = e.at
		if w.handled++; w.handled > maxEvents {
			w.fail("convergence", "the run has taken %d events", maxEvents)
		}
		if e.to == nil {
			e.do()
		} else {
			e.to.handle(e)
		}
	}
	w.now = end
}
