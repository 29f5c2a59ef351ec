//go:build linux

package process

import (
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// gated starts a blank member that its peers reach through a relay, which asks before it passes anything on.
func (c *cluster) gated(gate func()) (*member, string) {
	m := c.NewMember()
	own := netip.MustParseAddrPort(m.PeerAddr)
	relayed := netip.AddrPortFrom(own.Addr().Next(), own.Port())
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", relayed.String())
	must(c.t, err)
	c.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go func() {
				defer func() { _ = near.Close() }()
				far, err := new(net.Dialer).DialContext(c.t.Context(), "tcp", m.PeerAddr)
				if err != nil {
					return
				}
				go func() { _, _ = io.Copy(gatedWriter{far, gate}, near); _ = far.Close() }()
				_, _ = io.Copy(near, far)
			}()
		}
	}()
	m.Flags = []string{"--advertise-host", relayed.Addr().String()}
	c.start(m)
	return m, relayed.String()
}

type gatedWriter struct {
	io.Writer
	gate func()
}

func (w gatedWriter) Write(p []byte) (int, error) {
	w.gate()
	return w.Writer.Write(p)
}

func TestC11TheNewVotersDieInAJointConfiguration(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			c, abc := founded(t, 3, snapshotOften...)
			ctx := c.context()

			// A joint configuration lasts a few milliseconds. The relays hold it open until the signal is sent.
			var armed atomic.Bool
			joint, signalled := make(chan struct{}, 1), make(chan struct{})
			leaders := c.admin(abc[0])
			gate := func() {
				if !armed.Load() {
					return
				}
				if status, _ := leaders.Status(ctx); status.Configuration.Next != nil {
					select {
					case joint <- struct{}{}:
					default:
					}
					select {
					case <-signalled:
					case <-ctx.Done():
					}
				}
			}
			var def []*member
			var ids []membership.ID
			for range 3 {
				m, address := c.gated(gate)
				c.run("add", via(abc...), address)
				def, ids = append(def, m), append(ids, c.status(m).ID)
			}
			c.run("transfer-leader", via(abc...), abc[0].Name)
			w := c.load(abc...)
			w.awaitWrites(300)
			_, before := c.leader(abc[0])
			memory := c.peakMemory(abc[0])

			armed.Store(true)
			outcome := make(chan membership.Outcome, 1)
			go func() {
				change := membership.Change{Base: before.ConfigurationIndex, Members: before.Configuration.Members, Rules: quorum.Majority(ids...)}
				for {
					// On a busy machine, a learner can be too slow for the change to begin.
					if ended, err := leaders.Change(ctx, target(before), change); membership.ReasonOf(err) == "" {
						outcome <- ended
						return
					}
				}
			}()
			select {
			case <-joint:
			case ended := <-outcome:
				t.Fatalf("the change ended as %q before the joint configuration was seen", ended)
			}
			for _, m := range def {
				must(t, m.Process().Signal(signal))
			}
			death := time.Now()
			armed.Store(false)
			close(signalled)

			if ended := <-outcome; ended != membership.Aborted {
				t.Fatalf("the change ended as %q", ended)
			}
			t.Logf("aborted, and committing again, %v after the signal; the election timeout is 1s", time.Since(death).Round(time.Millisecond))
			w.awaitWrites(600)
			_, after := c.leader(abc...)
			if !after.Configuration.Rules.Equal(before.Configuration.Rules) || after.Configuration.Transition.Kind != membership.Joint {
				t.Errorf("%v are not the voters again: %+v", names(abc...), after.Configuration)
			}
			grown := c.peakMemory(abc[0]) - memory
			if t.Logf("the leader's peak memory grew by %.1f MiB, from %.1f", grown, memory); grown > 32 {
				t.Error("that is not flat")
			}
			if summary := w.finish(abc...); summary.FailedWrites > 0 {
				t.Error(summary)
			}
		})
	}
}
