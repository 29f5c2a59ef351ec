package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func snapshotMessage(to core.ID) core.Message {
	return core.Message{Kind: core.MsgSnapshot, Cluster: cluster, From: 1, To: to, Snapshot: &core.Snapshot{
		Position:           core.Position{Index: 7},
		ConfigurationIndex: 1,
		Configuration:      &core.Configuration{Members: []membership.Member{{ID: 1, Address: "a:1"}}, Rules: quorum.Majority(1)},
	}}
}

func endless() io.Reader { return rand.NewChaCha8([32]byte{}) }

func onSnapshot(receive func(context.Context, core.Message, io.Reader) error) func(*node) {
	return func(n *node) { n.onSnapshot = receive }
}

// discarding reads each snapshot, and tells how that ended.
func discarding(ended chan<- error) func(*node) {
	return onSnapshot(func(_ context.Context, _ core.Message, file io.Reader) error {
		_, err := io.Copy(io.Discard, file)
		ended <- err
		return err
	})
}

func TestASnapshotArrivesWhole(t *testing.T) {
	for _, size := range []int64{0, 1, maxChunk, 2*streamWindow + 5} {
		want, err := io.ReadAll(io.LimitReader(endless(), size))
		must(t, err)
		stored := make(chan []byte, 1)
		a := start(t, 1)
		b := start(t, 2, onSnapshot(func(_ context.Context, m core.Message, file io.Reader) error {
			if diff := cmp.Diff(snapshotMessage(2), m); diff != "" {
				t.Error(diff)
			}
			got, err := io.ReadAll(file)
			stored <- got
			return err
		}))
		a.peerAt(2, b.at)
		must(t, a.SendSnapshot(t.Context(), snapshotMessage(2), bytes.NewReader(want)))
		if got := <-stored; !bytes.Equal(got, want) {
			t.Errorf("sent %d bytes, and %d others arrived", size, len(got))
		}
	}
}

func TestASnapshotThatIsCutShortNeverLooksWhole(t *testing.T) {
	ended, errDisk := make(chan error, 1), errors.New("bad sector")
	started := make(chan struct{})
	a := start(t, 1)
	b := start(t, 2, onSnapshot(func(_ context.Context, _ core.Message, file io.Reader) error {
		close(started)
		_, err := io.Copy(io.Discard, file)
		ended <- err
		return err
	}))
	a.join(t, b)
	file := io.MultiReader(io.LimitReader(endless(), 1000), pause(started), iotest.ErrReader(errDisk))
	if err := a.SendSnapshot(t.Context(), snapshotMessage(2), file); !errors.Is(err, errDisk) {
		t.Errorf("the sender got %v", err)
	}
	if err := <-ended; err == nil {
		t.Error("the receiver saw a clean end")
	}
}

// pause is an empty file that ends when the channel is closed.
type pause <-chan struct{}

func (p pause) Read([]byte) (int, error) {
	<-p
	return 0, io.EOF
}

func TestTheSenderHearsTheReceiversVerdict(t *testing.T) {
	for _, verdict := range []error{nil, errors.New("the disk is full")} {
		a, b := start(t, 1), start(t, 2, onSnapshot(func(context.Context, core.Message, io.Reader) error { return verdict }))
		a.join(t, b)
		err := a.SendSnapshot(t.Context(), snapshotMessage(2), endless())
		if (err == nil) != (verdict == nil) || err != nil && !strings.Contains(err.Error(), verdict.Error()) {
			t.Errorf("got %v; want %v", err, verdict)
		}
	}
}

func TestAStuckSnapshotEnds(t *testing.T) {
	const short = 50 * time.Millisecond
	stuck := func(entered func()) func(*node) {
		return onSnapshot(func(ctx context.Context, _ core.Message, _ io.Reader) error {
			entered()
			<-ctx.Done()
			return ctx.Err()
		})
	}
	send := func(ctx context.Context, t *testing.T, a *node, file io.Reader, want error) {
		if err := a.SendSnapshot(ctx, snapshotMessage(2), file); !errors.Is(err, want) {
			t.Errorf("got %v; want %v", err, want)
		}
	}
	t.Run("the receiver stops reading", func(t *testing.T) {
		a := start(t, 1, func(n *node) { n.limits.stall = short })
		a.join(t, start(t, 2, stuck(func() {})))
		send(t.Context(), t, a, endless(), errStalled)
	})
	t.Run("the receiver never answers", func(t *testing.T) {
		a := start(t, 1, func(n *node) { n.limits.store = short })
		a.join(t, start(t, 2, stuck(func() {})))
		send(t.Context(), t, a, strings.NewReader("all"), errStalled)
	})
	t.Run("the network goes silent", func(t *testing.T) {
		paths := make(chan *relay, 1)
		a := start(t, 1, func(n *node) { n.limits.silence = 10 * short })
		path := startRelay(t, start(t, 2, stuck(func() { (<-paths).partition() })).at)
		paths <- path
		a.peerAt(2, path.at)
		send(t.Context(), t, a, endless(), errSilent)
	})
	t.Run("the caller leaves, and heartbeats pass meanwhile", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		a := start(t, 1)
		a.join(t, start(t, 2, stuck(func() { a.Send(heartbeat(2, 1)) }), func(n *node) {
			n.onReceive = func([]core.Message) bool { cancel(); return true }
		}))
		send(ctx, t, a, endless(), context.Canceled)
	})
	t.Run("the sender closes", func(t *testing.T) {
		a := start(t, 1)
		a.join(t, start(t, 2, stuck(a.Close)))
		send(t.Context(), t, a, endless(), errStopping)
	})
	t.Run("the sender stops sending", func(t *testing.T) {
		a, b := start(t, 1), start(t, 2, discarding(make(chan error, 1)), func(n *node) { n.limits.stall = short })
		c, err := a.open(t.Context(), b.at, snapshotMethod, a.hello(cluster, 2))
		must(t, err)
		defer c.close()
		// If it has stalled already, listen says so.
		_ = c.stream.SendMsg(frame(wire.AppendMessages(nil, []core.Message{snapshotMessage(2)})))
		if err := c.listen(patience); err == nil || !strings.Contains(err.Error(), errStalled.Error()) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSnapshotsShareOneBucket(t *testing.T) {
	if bucket := start(t, 1, func(n *node) { n.config.SnapshotBytesPerSecond = 5000 }).bucket; bucket.Limit() != 5000 || bucket.Burst() != 100 {
		t.Errorf("the bucket fills at %v and holds %d", bucket.Limit(), bucket.Burst())
	}

	// A bucket that all but never refills shows what was taken from it, whatever the clock does.
	a := start(t, 1)
	a.bucket = rate.NewLimiter(1e-6, 1000)
	a.SetPeers([]membership.Member{
		{ID: 2, Address: start(t, 2, discarding(make(chan error, 2))).at},
		{ID: 3, Address: start(t, 3, discarding(make(chan error, 2))).at},
	})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var both errgroup.Group
	for _, to := range []core.ID{2, 3} {
		both.Go(func() error { return a.SendSnapshot(ctx, snapshotMessage(to), io.LimitReader(endless(), 400)) })
	}
	must(t, both.Wait())
	if left := int(a.bucket.Tokens()); left != 200 {
		t.Errorf("%d tokens are left; want 200", left)
	}
	if err := a.SendSnapshot(ctx, snapshotMessage(2), io.LimitReader(endless(), 400)); err == nil {
		t.Error("a snapshot went beyond the rate")
	}
}
