package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
	"quorate.dev/quorate/raftnode/membership"
)

func TestMessagesArriveWholeAndInTheOrderOfTheirLane(t *testing.T) {
	a, b := start(t, 1), start(t, 2)
	a.join(t, b)
	random := rand.NewChaCha8([32]byte{1})
	var want [lanes][]core.Message
	for i := range uint64(2000) {
		data := make([]byte, 1+random.Uint64()%5000)
		if i == 1000 {
			data = make([]byte, core.MaxCommand)
		}
		_, err := random.Read(data)
		must(t, err)
		batch := append(heartbeat(2, i), appendOf(2, i+1, data))
		a.Send(batch)
		for lane, m := range batch {
			m.Cluster, m.From = cluster, 1
			want[lane] = append(want[lane], m)
		}
		clear(batch) // The core reuses its slice.
	}
	var got [lanes][]core.Message
	for _, m := range b.awaitMessages(t, 4000) {
		got[laneOf(m.Kind)] = append(got[laneOf(m.Kind)], m)
	}
	if !reflect.DeepEqual(want, got) {
		t.Error("what arrived is not what was sent")
	}
}

func TestHeartbeatsPassEntriesThatAreHeldUp(t *testing.T) {
	opened, open := gate(t)
	a := start(t, 1, func(n *node) { n.limits.laneBytes[bulk] = 4 << 20 })
	b := start(t, 2, func(n *node) {
		n.onReceive = func(messages []core.Message) bool {
			if messages[0].Kind == core.MsgAppend {
				<-opened
			}
			return false
		}
	})
	a.join(t, b)
	data := make([]byte, 1<<20)
	const sent = 200
	for i := range uint64(sent) {
		a.Send(append(heartbeat(2, i), appendOf(2, i+1, data)))
		b.awaitMessages(t, int(i)+1)
	}

	open()
	eventually(t, "the lane to drain", func() bool {
		a.Send([]core.Message{appendOf(2, sent+1, nil)})
		got := b.received()
		return got[len(got)-1].Commit == sent+1
	})
	kept := 0
	for _, m := range b.received() {
		if m.Kind == core.MsgAppend && m.Commit <= sent {
			kept++
		}
	}
	// The lane, the batch that its writer holds, the stream's window, and a frame at each end.
	if limit := 4 + 4 + streamWindow>>20 + 3; kept == 0 || kept > limit {
		t.Errorf("%d MiB waited for the receiver; want 1 to %d", kept, limit)
	}
	a.awaitEvents(t, 2, "up")
}

func TestLaneAgreesWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 3000
		l := newLane(limit)
		var older, newer []core.Message
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				m := appendOf(2, rapid.Uint64().Draw(t, "index"), make([]byte, rapid.IntRange(0, 1500).Draw(t, "size")))
				total := sizeOf(&m)
				for _, queued := range append(older, newer...) {
					total += sizeOf(&queued)
				}
				if want := total <= limit && len(older)+len(newer) == 0; l.push(&m) != want {
					t.Fatalf("push did not report %v", want)
				}
				if total <= limit {
					newer = append(newer, m)
				}
			},
			"expire": func(*rapid.T) {
				l.expire()
				older, newer = newer, nil
			},
			"take": func(t *rapid.T) {
				if got, want := l.take(nil), append(older, newer...); len(got) != len(want) || len(want) > 0 && !reflect.DeepEqual(got, want) {
					t.Fatalf("took %v; want %v", got, want)
				}
				older, newer = nil, nil
			},
		})
	})
}

func TestADroppedPeerGetsWhatWasQueued(t *testing.T) {
	a, b := start(t, 1), start(t, 2)
	a.peerAt(2, b.at)
	a.Send([]core.Message{{Kind: core.MsgRemoved, To: 2}, appendOf(2, 1, nil)})
	a.SetPeers(nil)
	b.awaitMessages(t, 2)
}

func TestCloseFlushesUrgentMessages(t *testing.T) {
	for _, connected := range []bool{true, false} {
		t.Run(fmt.Sprint("connected=", connected), func(t *testing.T) {
			a, b := start(t, 1, func(n *node) { n.limits.flush = patience }), start(t, 2)
			if a.peerAt(2, b.at); connected {
				a.awaitEvents(t, 2, "up")
			}
			a.Send([]core.Message{{Kind: core.MsgResign, To: 2}})
			a.Close()
			if got := b.received(); len(got) != 1 {
				t.Errorf("when Close returned, the peer had %v", got)
			}
			a.Send(heartbeat(2, 1))
			if _, err := a.Call(t.Context(), 2, "", nil); !errors.Is(err, ErrUnreachable) {
				t.Errorf("a call after Close gave %v", err)
			}
		})
	}
}

func TestMalformedFramesEndOnlyTheirStream(t *testing.T) {
	var snapshots atomic.Int32
	a := start(t, 1)
	b := start(t, 2, func(n *node) {
		n.onSnapshot = func(context.Context, core.Message, io.Reader) error { snapshots.Add(1); return nil }
	})
	good := wire.AppendMessages(nil, []core.Message{appendOf(2, 1, []byte("data"))})
	snapshot := wire.AppendMessages(nil, []core.Message{snapshotMessage(2)})
	type attempt struct {
		method string
		frame  []byte
	}
	attempts := []attempt{
		{messagesMethod, snapshot},
		{snapshotMethod, good},
		{snapshotMethod, nil},
		{snapshotMethod, bytes.Repeat(snapshot, 2)},
		{snapshotMethod, wire.AppendMessages(nil, []core.Message{{Kind: core.MsgSnapshot}})},
		{messagesMethod, bytes.Repeat([]byte{0xff}, 1<<20)},
	}
	for i := 1; i < len(good); i++ {
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x10
		attempts = append(attempts, attempt{messagesMethod, good[:i]}, attempt{messagesMethod, flipped})
	}
	for i, attempt := range attempts {
		c, err := a.open(t.Context(), b.at, attempt.method, a.hello(cluster, 2))
		must(t, err)
		must(t, c.stream.SendMsg(frame(attempt.frame)))
		if err := c.listen(patience); status.Code(err) != codes.InvalidArgument {
			t.Errorf("frame %d gave %v", i, err)
		}
		c.close()
	}

	a.join(t, b)
	s, release, err := a.reach(t.Context(), 2)
	must(t, err)
	defer release()
	for _, body := range []frame{nil, {5, 'a'}, bytes.Repeat([]byte{0xff}, 11), make(frame, core.MaxCommand+2)} {
		err := s.connections[bulk].client.Invoke(s.ours.attach(t.Context()), callMethod, body, new(frame))
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("a call of %d bytes gave %v", len(body), err)
		}
	}
	a.Send(heartbeat(2, 1))
	if got := b.awaitMessages(t, 1); len(got) != 1 || got[0].Kind != core.MsgHeartbeat || snapshots.Load() != 0 {
		t.Errorf("the handler got %v and %d snapshots", got, snapshots.Load())
	}
}

func TestCall(t *testing.T) {
	entered := make(chan struct{})
	a := start(t, 1)
	b := start(t, 2, func(n *node) {
		n.onCall = func(ctx context.Context, machine string, request []byte) ([]byte, error) {
			switch machine {
			case "follower":
				return nil, fmt.Errorf("ask elsewhere: %w", core.ErrNotLeader)
			case "broken":
				return nil, errors.New("bad \xff bytes")
			case "huge":
				return make([]byte, core.MaxCommand+1), nil
			case "slow":
				entered <- struct{}{}
				<-ctx.Done()
			}
			return append([]byte(machine), request...), nil
		}
	})
	a.SetPeers([]membership.Member{{ID: 2, Address: b.at}})
	for _, request := range [][]byte{nil, []byte("x"), make([]byte, core.MaxCommand-2)} {
		got, err := a.Call(t.Context(), 2, "kv", request)
		if err != nil || !bytes.Equal(got, append([]byte("kv"), request...)) {
			t.Errorf("a request of %d bytes gave %d bytes and %v", len(request), len(got), err)
		}
	}
	for _, c := range []struct {
		to      core.ID
		machine string
		size    int
		is      error
		text    string
	}{
		{2, "follower", 0, core.ErrNotLeader, "ask elsewhere"},
		{2, "broken", 0, nil, "bad \xff bytes"},
		{2, "huge", 0, nil, "the limit is"},
		{2, "kv", core.MaxCommand, core.ErrTooLarge, ""},
		{3, "kv", 0, ErrUnreachable, "no address"},
	} {
		_, err := a.Call(t.Context(), c.to, c.machine, make([]byte, c.size))
		if err == nil || c.is != nil && !errors.Is(err, c.is) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s at %s gave %v; want %v, %q", c.machine, c.to, err, c.is, c.text)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-entered; cancel() }()
	if _, err := a.Call(ctx, 2, "slow", nil); !errors.Is(err, context.Canceled) || !errors.Is(err, core.ErrUnknownOutcome) {
		t.Errorf("a cancelled call gave %v", err)
	}
	go func() { <-entered; b.Close() }()
	if _, err := a.Call(t.Context(), 2, "slow", nil); !errors.Is(err, core.ErrUnknownOutcome) {
		t.Errorf("a call that was cut off gave %v", err)
	}
	a.awaitEvents(t, 2, "up", "down")
	if _, err := a.Call(t.Context(), 2, "kv", nil); !errors.Is(err, ErrUnreachable) {
		t.Errorf("a call to a stopped peer gave %v", err)
	}
}

// BenchmarkRoundTrip sends an append and waits for its reply, over TLS.
func BenchmarkRoundTrip(b *testing.B) {
	for _, size := range []int{256, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			dir, replied := newTrust(b), make(chan struct{})
			var follower *node
			leader := start(b, 1, secured(b, dir), func(n *node) { n.onReceive = func([]core.Message) bool { replied <- struct{}{}; return true } })
			follower = start(b, 2, secured(b, dir), func(n *node) {
				n.onReceive = func([]core.Message) bool {
					follower.Send([]core.Message{{Kind: core.MsgAppendReply, To: 1}})
					return true
				}
			})
			leader.join(b, follower)
			follower.join(b, leader)
			batch := []core.Message{appendOf(2, 1, make([]byte, size))}
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				leader.Send(batch)
				<-replied
			}
		})
	}
}
