package kv

import (
	"bytes"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const (
	// progressInterval is what Kubernetes' installers set etcd's to.
	progressInterval = 5 * time.Second
	mostWatchers     = 100_000
	// noWatch stands for a watch's id in a refusal, and in an answer for the whole stream.
	noWatch = -1
	// A message costs both ends far more than an event in it. So a stream that has just served many watchers rests for
	// this long for each, up to longestRest, and the events that come meanwhile share messages.
	restPerWatcher = 100 * time.Microsecond
	longestRest    = 20 * time.Millisecond
	fewWatchers    = 10
)

// watchService is etcd's Watch service.
type watchService struct {
	pb.UnimplementedWatchServer
	*replica
}

// watchStream is one call of Watch. One goroutine runs it, so its answers are in order.
type watchStream struct {
	*replica
	send     func(*pb.WatchResponse) error
	feed     feed
	watchers map[int64]*watcher
	nextID   int64
	// asked and due say that progress is to be reported: for the stream, and for each watcher that wants it.
	asked, due bool
}

func (s watchService) Watch(stream pb.Watch_WatchServer) error {
	ctx, end := s.streamContext(stream.Context())
	defer end(nil)
	w := &watchStream{replica: s.replica, send: stream.Send, watchers: map[int64]*watcher{}}
	w.feed.wake = make(chan struct{}, 1)
	defer func() {
		for _, watcher := range w.watchers {
			w.drop(watcher)
		}
	}()
	requests := receive(ctx, end, 0, stream.Recv)
	progress := time.NewTicker(progressInterval)
	defer progress.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return causeOr(ctx, nil)
		case request, open := <-requests:
			if !open {
				// Its watches go on.
				requests = nil
				continue
			}
			err = w.handle(request)
		case <-progress.C:
			w.due = true
			err = w.deliver()
		case <-w.feed.wake:
			err = w.deliver()
		}
		if err != nil {
			return err
		}
	}
}

func (s *watchStream) handle(request *pb.WatchRequest) error {
	switch {
	case request.GetCreateRequest() != nil:
		return s.send(s.create(request.GetCreateRequest()))
	case request.GetCancelRequest() != nil:
		if w := s.watchers[request.GetCancelRequest().WatchId]; w != nil {
			s.drop(w)
			return s.send(&pb.WatchResponse{Header: s.header(s.store.hub.present()), WatchId: w.id, Canceled: true})
		}
	case request.GetProgressRequest() != nil:
		s.asked = true
		return s.deliver()
	}
	return nil
}

func (s *watchStream) create(request *pb.WatchCreateRequest) *pb.WatchResponse {
	w := &watcher{
		id: request.WatchId, keys: span{request.Key, request.RangeEnd}, start: request.StartRevision, feed: &s.feed,
		noPut:    slices.Contains(request.Filters, pb.WatchCreateRequest_NOPUT),
		noDelete: slices.Contains(request.Filters, pb.WatchCreateRequest_NODELETE),
		prevKV:   request.PrevKv, fragment: request.Fragment, notify: request.ProgressNotify, quiet: true,
	}
	if len(w.keys.key) == 0 {
		w.keys.key = []byte{0}
	}
	if reason := s.objection(w); reason != "" {
		return &pb.WatchResponse{
			Header: s.header(s.store.hub.present()), WatchId: noWatch, Created: true, Canceled: true, CancelReason: reason,
		}
	}
	if w.id == 0 {
		for s.watchers[s.nextID] != nil {
			s.nextID++
		}
		w.id = s.nextID
		s.nextID++
	}
	s.watchers[w.id] = w
	return &pb.WatchResponse{Header: s.header(s.store.hub.add(w)), WatchId: w.id, Created: true}
}

// objection says, in etcd's words where it has some, why a watcher cannot be made.
func (s *watchStream) objection(w *watcher) string {
	switch {
	case w.start < 0:
		return rpctypes.ErrCompacted.Error()
	case !w.keys.single() && !w.keys.open() && bytes.Compare(w.keys.key, w.keys.end) >= 0:
		return "mvcc: watcher range is empty"
	case w.id != 0 && s.watchers[w.id] != nil:
		return "mvcc: duplicate watch ID provided on the WatchStream"
	case len(s.watchers) >= mostWatchers:
		return "a stream may have at most 100,000 watches"
	}
	return ""
}

func (s *watchStream) drop(w *watcher) {
	delete(s.watchers, w.id)
	s.store.hub.remove(w)
}

// deliver sends what waits. Progress is reported only with nobody behind, as clients resume from it.
func (s *watchStream) deliver() error {
	batches, behind, revision := s.store.hub.take(&s.feed)
	if err := s.sendBatches(batches, revision); err != nil {
		return err
	}
	if len(batches) > fewWatchers {
		time.Sleep(min(time.Duration(len(batches))*restPerWatcher, longestRest))
	}
	if len(behind) > 0 {
		return s.catchUp(behind)
	}
	if s.asked || s.due {
		return s.reportProgress(revision)
	}
	return nil
}

func (s *watchStream) catchUp(behind []*watcher) error {
	var lagging laggards
	var lost []*watcher
	view := s.store.view()
	for _, w := range behind {
		if w.next < view.compacted {
			lost = append(lost, w)
		} else {
			lagging.add(w)
		}
	}
	// The view is let go before anything is sent, so that a slow client does not keep it in memory.
	batches, revision, compacted := lagging.read(view), view.revision, view.compacted
	s.store.rejoin(&lagging)
	for _, w := range lost {
		s.drop(w)
		if err := s.send(&pb.WatchResponse{Header: s.header(0), WatchId: w.id, Canceled: true, CompactRevision: compacted}); err != nil {
			return err
		}
	}
	return s.sendBatches(batches, revision)
}

func (s *watchStream) reportProgress(revision int64) error {
	header, whole := s.header(revision), s.asked && len(s.watchers) > 0
	for _, w := range s.watchers {
		// A client would resume too early from a revision before its start.
		started := w.start <= revision
		whole = whole && started
		if s.due && w.notify && w.quiet && started {
			if err := s.send(&pb.WatchResponse{Header: header, WatchId: w.id}); err != nil {
				return err
			}
		}
		w.quiet = w.quiet || s.due
	}
	s.asked, s.due = false, false
	if whole {
		return s.send(&pb.WatchResponse{Header: header, WatchId: noWatch})
	}
	return nil
}
