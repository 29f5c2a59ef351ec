package kv

import "sync"

// feedBytes bounds what waits for one stream. It is counted as the quota counts, though the memory is the store's.
const feedBytes = 8 << 20

// change is an event for a watcher. The previous record is there if it was asked for, and can still be read.
type change struct{ record, previous record }

func (c change) cost() int64 {
	if c.previous == nil {
		return c.record.cost()
	}
	return c.record.cost() + c.previous.cost()
}

// watcher is one watch of a stream. Either Apply queues its changes, or it is behind, and its stream reads them
// from history. So a slow client costs bounded memory, and holds nobody up.
type watcher struct {
	id                                int64
	keys                              span
	noPut, noDelete, prevKV, fragment bool
	start                             int64
	feed                              *feed

	// notify and quiet belong to the stream: it is to report progress, and has sent no event since it last could.
	notify, quiet bool

	// The hub's mutex guards the rest, but next belongs to the stream while the watcher is behind.
	// No change before next is still to be queued or read.
	next           int64
	behind, listed bool
	queue          []change
}

func (w *watcher) wants(r record) bool {
	if r.deletion() {
		return !w.noDelete && w.keys.holds(r)
	}
	return !w.noPut && w.keys.holds(r)
}

// feed is what waits for one stream. The hub's mutex guards it.
type feed struct {
	wake chan struct{}
	// ready are the watchers that have a queue, or are behind.
	ready []*watcher
	bytes int64
}

func (f *feed) list(w *watcher) {
	if !w.listed {
		w.listed, f.ready = true, append(f.ready, w)
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
}

// hub has the watchers of a store. Its mutex is taken after the store's.
type hub struct {
	mutex sync.Mutex
	index watchIndex
	// revision is the last whose changes have been queued.
	revision int64
}

// add starts a watcher, and gives the revision that it finds.
func (h *hub) add(w *watcher) int64 {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.index.add(w)
	if w.next = w.start; w.start == 0 {
		w.next = h.revision + 1
	} else if w.start <= h.revision {
		w.fallBehind(w.start)
	}
	return h.revision
}

func (h *hub) remove(w *watcher) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.index.remove(w)
	w.queue, w.behind = nil, false
}

func (h *hub) present() int64 {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.revision
}

// publish queues the changes from a position of history on.
func (h *hub) publish(s *state, position int) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.revision = s.revision
	h.index.enqueue(s, position)
}

func (x *watchIndex) enqueue(s *state, position int) {
	for ; len(x.lengths) > 0 && position < s.history.end; position++ {
		x.match(s, s.history.at(position).record, (*watcher).enqueue)
	}
}

func (w *watcher) enqueue(c change) {
	revision := c.record.modified()
	switch {
	case w.behind || revision < w.next:
	case w.feed.bytes+c.cost() > feedBytes:
		w.fallBehind(revision)
	default:
		w.feed.bytes += c.cost()
		w.queue = append(w.queue, c)
		w.feed.list(w)
	}
}

// fallBehind leaves a revision, whole, and all later ones to the stream.
func (w *watcher) fallBehind(revision int64) {
	for len(w.queue) > 0 && w.queue[len(w.queue)-1].record.modified() >= revision {
		w.queue = w.queue[:len(w.queue)-1]
	}
	w.next, w.behind = revision, true
	w.feed.list(w)
}

// jump is for a store that has reached a revision by other means than commands.
func (h *hub) jump(revision int64) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, watchers := range h.index.byPrefix {
		for _, w := range watchers {
			if !w.behind {
				w.fallBehind(max(w.next, h.revision+1))
			}
		}
	}
	h.revision = revision
}

// batch is changes for one watcher, in whole revisions.
type batch struct {
	watcher *watcher
	changes []change
}

// take empties a feed. With those batches, every watcher that is not behind has all up to the revision.
func (h *hub) take(f *feed) (batches []batch, behind []*watcher, revision int64) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	ready := f.ready
	f.ready, f.bytes = nil, 0
	for _, w := range ready {
		if len(w.queue) > 0 {
			batches = append(batches, batch{w, w.queue})
		}
		w.queue, w.listed = nil, false
		if w.behind {
			behind = append(behind, w)
			f.list(w)
		}
	}
	return batches, behind, h.revision
}
