package sim

import (
	"time"

	"quorate.dev/quorate/internal/core"
)

// network joins addresses, not members: a message goes to whatever process listens where its member was.
type network struct {
	links     [addresses][addresses]link
	listening [addresses]*process
	spare     []*packet
}

// link is one direction between two addresses.
type link struct {
	cutUntil time.Duration
	style    cutStyle
	// lastArrival keeps messages in order, unless a fault delays one.
	lastArrival time.Duration
}

type packet struct {
	core.Message
	// state is the content of a snapshot.
	state state
}

func (w *world) release(pk *packet) {
	if pk != nil {
		w.network.spare = append(w.network.spare, pk)
	}
}

func (w *world) latency() time.Duration { return w.mix.latency/10 + w.upTo(w.mix.latency) }

func (w *world) isCut(from, to int) bool { return w.now < w.network.links[from][to].cutUntil }

func (w *world) send(from *process, m *core.Message) {
	if m.Kind == core.MsgAppend {
		w.checkEntries(from, m.Entries)
	}
	isSnapshot := m.Kind == core.MsgSnapshot
	var arrival time.Duration
	// A snapshot that has been replaced has no file to send.
	if !isSnapshot || m.Snapshot.Position == from.disk.snapshot.Position {
		arrival = w.transmit(from, m)
	}
	w.sayMessage(m, arrival)
	if isSnapshot {
		to, ok := m.To, arrival > 0 && (!w.storm || w.percent(90))
		from.input(max(arrival-w.now, 0)+w.latency(), func() { from.core.SnapshotSent(to, ok) })
	}
}

// transmit gives the time of arrival, or zero if the message is lost.
func (w *world) transmit(from *process, m *core.Message) time.Duration {
	d := w.diskOf(m.To)
	to := d.process
	if to == nil {
		to = w.network.listening[d.address]
	}
	if w.storm && w.percent(w.mix.stray) {
		to = pick(w.dice, w.running...)
	}
	if to == nil {
		return 0
	}
	l := &w.network.links[from.disk.address][to.disk.address]
	opens := w.now
	if l.style != clogged || !m.Kind.Urgent() {
		opens = max(opens, l.cutUntil)
	}
	if opens > w.now && l.style != holding || w.storm && w.percent(w.mix.loss) {
		return 0
	}
	w.paths.mark(addressReused, to.disk != d && to.disk.address == d.address)
	arrival := opens + w.latency()
	switch {
	case w.storm && w.percent(w.mix.delay):
		arrival += w.spell(3 * timeout)
	case m.Kind == core.MsgSnapshot:
		arrival += w.spell(10 * w.mix.latency)
	case !m.Kind.Urgent():
		arrival = max(arrival, l.lastArrival)
		l.lastArrival = arrival
	}
	w.deliver(from, to, m, arrival)
	if w.storm && w.percent(w.mix.duplication) {
		w.deliver(from, to, m, arrival+w.spell(2*timeout))
	}
	return arrival
}

func (w *world) deliver(from, to *process, m *core.Message, at time.Duration) {
	var pk *packet
	if spare := w.network.spare; len(spare) > 0 {
		pk, w.network.spare = spare[len(spare)-1], spare[:len(spare)-1]
	} else {
		pk = new(packet)
	}
	pk.Message, pk.state = *m, from.disk.snapshot.state
	w.push(event{at: at, to: to, packet: pk})
}

func (p *process) receive(pk *packet) {
	installing := p.core.Installing()
	p.core.Receive(pk.Message)
	if !installing && p.core.Installing() {
		p.received = pk.state
		p.w.say("%s installs a snapshot at %v", p.disk.id, pk.Snapshot.Position)
		p.w.paths.mark(snapshotInstalled, true)
		p.w.paths.mark(jointSnapshotInstalled, pk.Snapshot.Configuration.Next != nil)
	}
	p.w.release(pk)
}

func (w *world) listen(p *process) {
	w.network.listening[p.disk.address] = p
	for _, other := range w.running {
		if other != p {
			w.connect(p, other, 0)
			w.connect(other, p, 0)
		}
	}
}

func (w *world) connect(from, to *process, delay time.Duration) {
	from.input(delay+w.latency(), func() {
		if !to.dead && !w.isCut(from.disk.address, to.disk.address) {
			from.core.Connected(to.disk.id)
		}
	})
}

func (w *world) disconnect(from, to *process) {
	from.input(w.latency(), func() { from.core.Disconnected(to.disk.id) })
}

func (w *world) hangUp(p *process, silently bool) {
	if w.network.listening[p.disk.address] == p {
		w.network.listening[p.disk.address] = nil
	}
	for _, other := range w.running {
		if !silently && !w.isCut(p.disk.address, other.disk.address) {
			w.disconnect(other, p)
		}
	}
}

// cutStyle is how a cut shows at its ends.
type cutStyle string

const (
	dropping cutStyle = "dropping"
	// holding: what is sent meanwhile arrives afterwards, as TCP would have it.
	holding cutStyle = "holding"
	// refusing: the connection is seen to close.
	refusing cutStyle = "refusing"
	// clogged: entries are lost, and heartbeats and votes get through.
	clogged cutStyle = "clogged"
)

// cut stops what one process sends to another.
func (w *world) cut(from, to *process, style cutStyle, length time.Duration) {
	l := &w.network.links[from.disk.address][to.disk.address]
	l.cutUntil, l.style = max(l.cutUntil, w.now+length), style
	if style == refusing {
		w.disconnect(from, to)
		w.connect(from, to, length)
	}
}

// heal tells nobody: the members must find out for themselves.
func (w *world) heal() { w.network.links = [addresses][addresses]link{} }
