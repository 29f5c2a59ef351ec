package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	minRedial = 5 * time.Millisecond
	maxRedial = 250 * time.Millisecond
	// maxRelookup is longer, because each miss walks the whole DNS search path.
	maxRelookup   = time.Second
	lookupTimeout = 15 * time.Second
	// headStart is how long an attempt runs before a second way is tried: a name beside a known IP, or the
	// same address afresh. It spares DNS a question whose miss would be cached.
	headStart = 100 * time.Millisecond
	// maxResolved bounds the addresses taken from one name.
	maxResolved = 8
)

func backOff(delay, limit time.Duration) time.Duration { return min(max(2*delay, minRedial), limit) }

// candidate is an ip:port to dial, or a name to look up. Each keeps its own time, so none waits for another.
type candidate struct {
	address  string
	isName   bool
	resolved []string

	running int
	started time.Time
	// due is when to try next. It is zero while only a running attempt is awaited.
	due     time.Time
	delay   time.Duration
	refused bool
	logged  bool
}

// attempt is the end of one dial or lookup.
type attempt struct {
	candidate *candidate
	session   *session
	resolved  []string
	err       error
}

// search is one link's race of candidates, from the end of one session to the start of the next.
type search struct {
	link       *link
	candidates map[string]*candidate
	reached    string
	results    chan attempt
	attempts   sync.WaitGroup
}

// connect dials, after the pause, until it has a session. It gives nil when there is no more need of one.
func (l *link) connect(ctx context.Context, pause time.Duration) *session {
	s := &search{link: l, candidates: map[string]*candidate{}, results: make(chan attempt)}
	defer s.attempts.Wait()
	racing, cancel := context.WithCancel(ctx)
	defer cancel()

	s.update(time.Now().Add(pause))
	closing, refused := l.t.closing, false
	for {
		if closing == nil && (refused || l.lanes[urgent].empty()) {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-closing:
			closing = nil
		case <-s.startDue(racing):
		case <-l.changed:
			s.hurry()
			s.update(time.Now())
		case result := <-s.results:
			if result.session != nil {
				return result.session
			}
			if refused = s.record(result); refused {
				l.noteRefused(ctx)
			}
		}
	}
}

// update makes the candidates match what is known now. New ones are due at the time given.
func (s *search) update(due time.Time) {
	l := s.link
	l.t.mu.Lock()
	s.reached = l.reached
	known := []string{l.reached, l.told, l.introduced, l.listed}
	l.t.mu.Unlock()
	known = slices.DeleteFunc(known, func(address string) bool { return address == "" })
	for _, address := range known {
		if c := s.candidates[address]; c != nil {
			known = append(known, c.resolved...)
		}
	}

	maps.DeleteFunc(s.candidates, func(address string, _ *candidate) bool { return !slices.Contains(known, address) })
	for _, address := range known {
		if s.candidates[address] != nil {
			continue
		}
		c := &candidate{address: address, isName: !isIP(address), due: due}
		if c.isName && slices.ContainsFunc(known, isIP) {
			c.due = due.Add(headStart)
		}
		s.candidates[address] = c
	}
}

func isIP(address string) bool {
	_, err := netip.ParseAddrPort(address)
	return err == nil
}

// hurry dials every IP at once. An attempt that has run for a while may have lost its first packet, and would
// wait a second to send it again.
func (s *search) hurry() {
	for _, c := range s.candidates {
		switch {
		case c.isName:
		case c.running > 0:
			c.due, c.delay = c.started.Add(headStart), 0
		default:
			c.due, c.delay = c.started.Add(minRedial), 0
		}
	}
}

// startDue starts the attempts that are due, and gives a timer for the next.
func (s *search) startDue(ctx context.Context) <-chan time.Time {
	now, wait := time.Now(), time.Hour
	for _, c := range s.candidates {
		switch {
		case c.due.IsZero():
		case c.due.After(now):
			wait = min(wait, c.due.Sub(now))
		default:
			c.running, c.started, c.due = c.running+1, now, time.Time{}
			s.attempts.Go(func() { s.try(ctx, c) })
		}
	}
	return time.After(wait)
}

func (s *search) try(ctx context.Context, c *candidate) {
	result := attempt{candidate: c}
	if c.isName {
		result.resolved, result.err = s.link.t.resolve(ctx, c.address)
	} else {
		result.session, result.err = s.link.openSession(ctx, c.address)
	}
	select {
	case s.results <- result:
	case <-ctx.Done():
		if result.session != nil {
			result.session.close()
		}
	}
}

// record schedules the candidate's next attempt, and reports whether the peer now counts as refusing: where it
// last was, or at every IP known. One stale hint that refuses says nothing of it.
func (s *search) record(result attempt) (refused bool) {
	c := result.candidate
	c.running--
	if result.err != nil && !c.logged {
		c.logged = true
		s.link.t.log.Info("cannot reach a peer yet", "peer", s.link.id, "address", c.address, "error", result.err)
	}
	if c.isName {
		c.delay = backOff(max(c.delay, headStart/2), maxRelookup)
		if result.err == nil {
			c.resolved = result.resolved
			s.update(time.Now())
		}
	} else {
		c.delay, c.refused = backOff(c.delay, maxRedial), !errors.Is(result.err, errSilent)
	}
	if c.running == 0 {
		c.due = time.Now().Add(c.delay)
	}

	if last := s.candidates[s.reached]; last != nil && last.refused {
		return true
	}
	for _, other := range s.candidates {
		if !other.isName && !other.refused {
			return false
		}
		refused = refused || other.refused
	}
	return refused
}

// resolve turns name:port into ip:ports.
func (t *Transport) resolve(ctx context.Context, address string) ([]string, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%q is not a port", portText)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := t.lookup(ctx, "ip", host)
	var resolved []string
	for _, ip := range ips[:min(len(ips), maxResolved)] {
		resolved = append(resolved, netip.AddrPortFrom(ip.Unmap(), uint16(port)).String())
	}
	return resolved, err
}
