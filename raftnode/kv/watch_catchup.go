package kv

import "math"

const (
	// catchUpEvents is how far a stream reads history before it turns to its other watchers.
	catchUpEvents = 1 << 16
	// rejoinEvents is how much history may be read while Apply waits.
	rejoinEvents = 1 << 10
)

// laggards are the watchers of one stream that are behind. They read history together, in one pass.
type laggards struct {
	watchers []*watcher
	index    watchIndex
}

func (l *laggards) add(w *watcher) {
	l.watchers = append(l.watchers, w)
	l.index.add(w)
}

// next is the first revision that any of them needs.
func (l *laggards) next() int64 {
	next := int64(math.MaxInt64)
	for _, w := range l.watchers {
		next = min(next, w.next)
	}
	return next
}

// read moves them on through a view that has not compacted what they need.
func (l *laggards) read(view *state) (batches []batch) {
	var bytes int64
	places := map[*watcher]int{}
	collect := func(w *watcher, c change) {
		if c.record.modified() < w.next {
			return
		}
		place, known := places[w]
		if !known {
			place, places[w] = len(batches), len(batches)
			batches = append(batches, batch{watcher: w})
		}
		batches[place].changes = append(batches[place].changes, c)
		bytes += c.cost()
	}
	next, start, last := view.revision+1, view.history.after(l.next()-1), int64(0)
	for position := start; position < view.history.end; position++ {
		r := view.history.at(position).record
		if r.modified() > last && (bytes >= feedBytes || position-start >= catchUpEvents) {
			next = r.modified()
			break
		}
		last = r.modified()
		l.index.match(view, r, collect)
	}
	for _, w := range l.watchers {
		w.next = max(w.next, next)
	}
	return batches
}

// rejoin has Apply queue their changes again, if they are nearly there.
func (s *Store) rejoin(l *laggards) {
	next := l.next()
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	position := s.state.history.after(next - 1)
	if next < s.state.compacted || s.state.history.end-position > rejoinEvents {
		return
	}
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	for _, w := range l.watchers {
		w.behind = false
	}
	l.index.enqueue(s.state, position)
}
