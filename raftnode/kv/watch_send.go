package kv

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

func (s *watchStream) sendBatches(batches []batch, revision int64) error {
	header := s.header(revision)
	var last encodedEvents
	for _, b := range batches {
		b.watcher.quiet = false
		for rest := b.changes; len(rest) > 0; {
			count, inside := cut(rest, b.watcher.fragment)
			if err := last.set(rest[:count]); err != nil {
				return err
			}
			response := &pb.WatchResponse{Header: header, WatchId: b.watcher.id, Fragment: inside}
			// Protobuf copies these bytes to the end of the message, where they read as its events.
			response.ProtoReflect().SetUnknown(last.bytes)
			if err := s.send(response); err != nil {
				return err
			}
			rest = rest[count:]
		}
	}
	return nil
}

// encodedEvents lets watchers of the same keys share the work of encoding.
type encodedEvents struct {
	changes []change
	bytes   []byte
}

func (e *encodedEvents) set(changes []change) (err error) {
	if !slices.EqualFunc(e.changes, changes, change.same) {
		e.changes = changes
		e.bytes, err = proto.Marshal(&pb.WatchResponse{Events: events(changes)})
	}
	return err
}

// same goes by address, as a record is never copied or changed.
func (c change) same(other change) bool {
	return &c.record[:1][0] == &other.record[:1][0] && (c.previous == nil) == (other.previous == nil)
}

// cut says how many changes go in one message, and whether that ends it inside a revision.
func cut(changes []change, fragment bool) (count int, inside bool) {
	size, whole := int64(0), 0
	for i, c := range changes {
		if i > 0 && c.record.modified() != changes[i-1].record.modified() {
			whole = i
		}
		switch size += c.cost(); {
		case size <= streamChunkBytes:
		case whole > 0:
			return whole, false
		case fragment && i > 0:
			return i, true
		}
	}
	return len(changes), false
}

func events(changes []change) []*mvccpb.Event {
	block := make([]struct {
		event mvccpb.Event
		kv    mvccpb.KeyValue
	}, len(changes))
	list := make([]*mvccpb.Event, len(changes))
	for i, c := range changes {
		list[i] = &block[i].event
		list[i].Kv = c.record.fill(&block[i].kv)
		if c.record.deletion() {
			list[i].Type = mvccpb.Event_DELETE
		}
		if c.previous != nil {
			list[i].PrevKv = c.previous.fill(new(mvccpb.KeyValue))
		}
	}
	return list
}
