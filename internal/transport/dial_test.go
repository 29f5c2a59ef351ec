package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
	"quorate.dev/quorate/raftnode/membership"
)

func TestABlankNodeAnswersItsFirstLeader(t *testing.T) {
	for _, c := range []struct {
		name, listenOn string
		// listening is what the leader believes that it listens on.
		listening net.IP
		advertise string
	}{
		{name: "at its listener's address", listenOn: "127.0.0.1:0"},
		{name: "at the connection's source", listenOn: "127.0.0.1:0", listening: net.IPv6unspecified},
		{name: "at an advertised name", listenOn: "127.0.0.1:0", listening: net.IPv4zero, advertise: "leader.test"},
		{name: "IPv6", listenOn: "[::1]:0"},
		{name: "IPv6 source", listenOn: "[::1]:0", listening: net.IPv6unspecified},
	} {
		t.Run(c.name, func(t *testing.T) {
			leader := start(t, 1, func(n *node) {
				n.listenOn, n.config.AdvertiseHost, n.config.Advertises = c.listenOn, c.advertise, "leader:2379"
				if c.listening != nil {
					n.config.Listening = &net.TCPAddr{IP: c.listening}
				}
			})
			var lookups atomic.Int32
			newcomer := start(t, 2, blank, func(n *node) {
				n.listenOn, n.config.Advertises = c.listenOn, "newcomer:2379"
				n.onLookup = func(context.Context, string) ([]netip.Addr, error) {
					lookups.Add(1)
					return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
				}
			})
			leader.join(t, newcomer)
			leader.Send(heartbeat(2, 1))
			if got := newcomer.awaitMessages(t, 1)[0]; got.Cluster != cluster || got.From != 1 || got.To != 2 {
				t.Errorf("got %+v", got)
			}
			if a, b := newcomer.Advertised(1), leader.Advertised(2); a != "leader:2379" || b != "newcomer:2379" {
				t.Errorf("they advertise %q and %q", a, b)
			}
			newcomer.Send(heartbeat(1, 2))
			leader.awaitMessages(t, 1)
			if (lookups.Load() > 0) != (c.advertise != "") {
				t.Errorf("%d lookups", lookups.Load())
			}
		})
	}
}

func TestACrashIsReportedAndTheNewAddressLearned(t *testing.T) {
	a, b := start(t, 1), start(t, 2)
	a.join(t, b)
	b.Close()
	a.awaitEvents(t, 2, "up", "down")

	moved := start(t, 2)
	moved.join(t, a)
	a.awaitEvents(t, 2, "up", "down", "up")
	a.Send(heartbeat(2, 1))
	moved.awaitMessages(t, 1)
}

func TestAPeerThatMovesFromADeadHostIsDialedAtOnce(t *testing.T) {
	a, b := start(t, 1), start(t, 2)
	host := startRelay(t, b.at)
	a.peerAt(2, host.at)
	a.awaitEvents(t, 2, "up")
	host.partition()

	moved := start(t, 2)
	moved.join(t, a)
	a.awaitEvents(t, 2, "up", "up")
	a.Send(heartbeat(2, 1))
	moved.awaitMessages(t, 1)
}

func TestNoCandidateHoldsUpAnother(t *testing.T) {
	t.Run("a lookup that hangs", func(t *testing.T) {
		var asked, answered atomic.Bool
		b := start(t, 2)
		a := start(t, 1, func(n *node) {
			n.onLookup = func(ctx context.Context, _ string) ([]netip.Addr, error) {
				asked.Store(true)
				<-ctx.Done()
				answered.Store(errors.Is(ctx.Err(), context.DeadlineExceeded))
				return nil, ctx.Err()
			}
		})
		a.peerAt(2, "b.test:2380")
		eventually(t, "the lookup", asked.Load)
		a.Introduce(map[core.ID]string{2: b.at})
		if a.awaitEvents(t, 2, "up"); answered.Load() {
			t.Error("it waited for the lookup")
		}
	})
	t.Run("a name that does not resolve", func(t *testing.T) {
		a, b := start(t, 1), start(t, 2)
		a.Introduce(map[core.ID]string{2: b.at})
		a.peerAt(2, "b.test:2380")
		a.awaitEvents(t, 2, "up")
	})
	t.Run("a black hole, and a name that resolves late", func(t *testing.T) {
		var lookups atomic.Int32
		b, hole := start(t, 2), blackHole(t)
		a := start(t, 1, func(n *node) {
			n.onLookup = func(_ context.Context, host string) ([]netip.Addr, error) {
				if lookups.Add(1) < 3 || host != "b.test" {
					return nil, errors.New("the network is not up yet")
				}
				return []netip.Addr{netip.MustParseAddr("::ffff:127.0.0.1")}, nil
			}
		})
		_, port, err := net.SplitHostPort(b.at)
		must(t, err)
		a.Introduce(map[core.ID]string{2: hole.at})
		a.peerAt(2, "b.test:"+port)
		a.awaitEvents(t, 2, "up")
		eventually(t, "a dial of the stale address", func() bool { return hole.accepted.Load() > 0 })
	})
	t.Run("a stale hint that another member has taken", func(t *testing.T) {
		a, b, other := start(t, 1), start(t, 2), start(t, 3)
		a.Introduce(map[core.ID]string{2: other.at})
		a.peerAt(2, b.at)
		a.awaitEvents(t, 2, "up")
	})
}

func TestAnIncomingConnectionRenewsADialThatHangs(t *testing.T) {
	a, b := start(t, 1), start(t, 2)
	path := startRelay(t, b.at)
	path.partition()
	a.peerAt(2, path.at)
	eventually(t, "both lanes to hang", func() bool { return path.accepted.Load() >= lanes })
	path.heal()

	greeting := b.hello(cluster, 1)
	greeting.Address = path.at
	c, err := b.open(t.Context(), a.at, messagesMethod, greeting)
	must(t, err)
	defer c.close()
	a.awaitEvents(t, 2, "up")
}

func TestSilenceIsRedialedAndNotReported(t *testing.T) {
	a := start(t, 1, func(n *node) { n.limits.silence, n.limits.greet = 200*time.Millisecond, 300*time.Millisecond })
	b := start(t, 2, func(n *node) { n.limits.silence, n.limits.greet = time.Second, 2*time.Second })
	path := startRelay(t, b.at)
	a.peerAt(2, path.at)
	eventually(t, "a connection", func() bool { return len(a.eventsOf(2)) > 0 })

	path.partition()
	before := path.accepted.Load()
	eventually(t, "a redial", func() bool { return path.accepted.Load() > before })
	eventually(t, "the dead incoming connections to end", func() bool {
		return inspect(b, func() bool { return b.links[1].incoming == 0 })
	})
	path.heal()
	eventually(t, "delivery", func() bool {
		a.Send(heartbeat(2, 1))
		return len(b.received()) > 0 && len(a.eventsOf(2)) >= 2
	})
	if events := a.eventsOf(2); slices.Contains(events, "down") {
		t.Errorf("the events are %v", events)
	}
}

func TestPulsesGoOnWhileTheHandlerPushesBack(t *testing.T) {
	var held atomic.Bool
	a := start(t, 1)
	b := start(t, 2, func(n *node) {
		n.onReceive = func([]core.Message) bool { held.Store(true); <-t.Context().Done(); return true }
	})
	// The dialer's patience sets the pace, not the acceptor's.
	greeting := a.hello(cluster, 2)
	greeting.Silence = time.Millisecond
	c, err := a.open(t.Context(), b.at, messagesMethod, greeting)
	must(t, err)
	defer c.close()
	defer time.AfterFunc(patience, c.close).Stop()
	must(t, c.stream.SendMsg(frame(wire.AppendMessages(nil, heartbeat(2, 1)))))
	for pulses := 0; pulses < 5; {
		if must(t, c.stream.RecvMsg(new(frame))); held.Load() {
			pulses++
		}
	}
}

func TestAStrangerThatBecomesAPeerIsAnnouncedAgain(t *testing.T) {
	a, b := start(t, 1), start(t, 2)
	a.Introduce(map[core.ID]string{2: b.at})
	a.Send(heartbeat(2, 1))
	a.awaitEvents(t, 2, "up")
	a.peerAt(2, b.at)
	a.awaitEvents(t, 2, "up", "up")
}

func TestStrangersAreBoundedInNumber(t *testing.T) {
	a := start(t, 1, func(n *node) { n.limits.strangers = 2 })
	hole := blackHole(t)
	a.peerAt(100, hole.at)
	for id := range core.ID(50) {
		a.Introduce(map[core.ID]string{id: hole.at})
	}
	if got := a.known(); got != 3 {
		t.Errorf("it knows %d nodes; want one peer and two strangers", got)
	}

	// Callers take the place of mere hints, but not of each other.
	first := start(t, 201)
	first.join(t, a)
	start(t, 202).join(t, a)
	last := start(t, 203)
	last.peerAt(1, a.at)
	last.awaitEvents(t, 1, "down")
	first.Close()
	last.awaitEvents(t, 1, "down", "up")
}

func TestStrangersAndQueuesAreBoundedInTime(t *testing.T) {
	a, b, hole := start(t, 1), start(t, 2), blackHole(t)
	a.SetPeers([]membership.Member{{ID: 2, Address: b.at}, {ID: 3, Address: hole.at}})
	a.awaitEvents(t, 2, "up")
	b.join(t, a)
	a.peerAt(3, hole.at)
	a.Send(heartbeat(3, 1))
	queue := inspect(a, func() *lane { return a.links[3].lanes[urgent] })
	now := time.Now()
	sweep := func() {
		now = now.Add(2 * a.limits.forget)
		a.sweep(now)
	}

	if sweep(); queue.empty() {
		t.Error("a fresh message was dropped")
	}
	if sweep(); !queue.empty() {
		t.Error("a stale message was kept")
	}
	eventually(t, "it to hang up", func() bool { return inspect(b, func() bool { return b.links[1].incoming == 0 }) })

	// While the stranger's own connection lasts, it can still be answered.
	a.Send(heartbeat(2, 1))
	b.awaitMessages(t, 1)
	b.Close()
	eventually(t, "it to be forgotten", func() bool { sweep(); return a.known() == 1 })
}

func TestAPeerOnDemandIsDialedOnlyToDeliverAndNeverForgotten(t *testing.T) {
	a, b := start(t, 1), start(t, 2)
	a.SetPeers(nil, membership.Member{ID: 2, Address: b.at})
	dialing := func() bool { return inspect(a, func() bool { return a.links[2].stop != nil }) }
	for round := range 2 {
		if dialing() {
			t.Fatalf("in round %d it is dialed with nothing to deliver", round)
		}
		a.Send(heartbeat(2, 1))
		b.awaitMessages(t, round+1)
		for sweeps, now := 0, time.Now(); sweeps < 3; sweeps, now = sweeps+1, now.Add(2*a.limits.forget) {
			a.sweep(now)
		}
	}
}
