package transport

import (
	"slices"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// SetPeers says whom to keep connections to, and whose address to keep until there is something to deliver. Anyone
// else is a stranger, who is dialed only for that too. So a peer that is dropped still gets what is queued for it.
func (t *Transport) SetPeers(kept []membership.Member, onDemand ...membership.Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	listed := make(map[core.ID]bool)
	for i, member := range slices.Concat(kept, onDemand) {
		if member.ID == t.config.ID {
			continue
		}
		listed[member.ID] = true
		l := t.links[member.ID]
		if l == nil {
			l = t.addLink(member.ID)
		}
		if !l.member {
			l.member, l.announce = true, true
			signal(l.changed)
		}
		l.hint(&l.listed, member.Address)
		if l.kept = i < len(kept); l.kept {
			l.use()
		}
	}
	for id, l := range t.links {
		if l.member && !listed[id] {
			l.member, l.kept, l.used = false, false, true
		}
	}
}

// Introduce gives the current ip:port of members and of members-to-be.
func (t *Transport) Introduce(addresses map[core.ID]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, address := range addresses {
		if l := t.meet(id); l != nil {
			l.hint(&l.introduced, address)
		}
	}
}

// Advertised gives the client address that a member has told of, this one included, or "".
func (t *Transport) Advertised(id core.ID) string {
	if id == t.config.ID {
		return t.config.Advertises
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.links[id]; l != nil {
		return l.advertises
	}
	return ""
}

// arrive records an admitted caller, which is remembered at least until it leaves.
func (t *Transport) arrive(h hello) (leave func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.meet(h.From)
	if l == nil {
		return nil, refuse("%d nodes that are not peers are already connected", t.limits.strangers)
	}
	l.told, l.advertises, l.cluster = h.Address, h.Advertises, h.Cluster
	l.incoming++
	if l.session != nil && l.session.boot() != h.Boot {
		// Our connections lead to a process that is gone, perhaps with its host, so that nothing will close them.
		l.session.end(errRestarted)
	}
	signal(l.changed)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.incoming--
		l.seen = time.Now()
	}, nil
}

// meet finds a link, or adds one for a stranger in place of the one seen longest ago. It gives nil if there is
// no room. The caller holds t.mu.
func (t *Transport) meet(id core.ID) *link {
	if l := t.links[id]; l != nil {
		l.seen = time.Now()
		return l
	}
	if id == 0 || id == t.config.ID {
		return nil
	}
	var strangers int
	var oldest *link
	for _, l := range t.links {
		if l.member {
			continue
		}
		strangers++
		if l.incoming == 0 && l.waiters == 0 && (oldest == nil || l.seen.Before(oldest.seen)) {
			oldest = l
		}
	}
	if strangers >= t.limits.strangers {
		if oldest == nil {
			return nil
		}
		oldest.hangUp()
		delete(t.links, oldest.id)
	}
	return t.addLink(id)
}

func (t *Transport) addLink(id core.ID) *link {
	l := &link{t: t, id: id, seen: time.Now(), changed: make(chan struct{}, 1), settled: make(chan struct{})}
	for i := range l.lanes {
		l.lanes[i] = newLane(t.limits.laneBytes[i])
	}
	t.links[id] = l
	return l
}

func (t *Transport) sweepUntilClosed() {
	for {
		select {
		case <-t.closing:
			return
		case now := <-time.After(t.limits.silence):
			t.sweep(now)
		}
	}
}

// sweep drops the messages that have waited for a connection since the last sweep, hangs up on those that
// are not kept and have been sent nothing since then, and at last forgets the strangers among them.
func (t *Transport) sweep(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, l := range t.links {
		if l.session == nil {
			for _, lane := range l.lanes {
				lane.expire()
			}
		}
		if l.kept || l.used || l.waiters > 0 {
			l.used, l.seen = false, now
			continue
		}
		l.hangUp()
		if !l.member && l.incoming == 0 && now.Sub(l.seen) > t.limits.forget {
			delete(t.links, id)
		}
	}
}
