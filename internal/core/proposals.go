package core

import (
	"slices"
	"sort"
	"time"
)

// proposals are this member's own writes, from Propose until they are applied.
//
// Each is sent to one ballot only, which appends it at most once. When an entry of a later ballot is applied,
// those that have not appeared never will, and they are free to be sent again.
type proposals struct {
	// queue ascends by sequence.
	queue []proposal
	bytes int
	last  uint64

	// ballot is the one that they go to. Those through sequence bound may be in its log.
	ballot Ballot
	bound  uint64
	// taken <= sent <= bound: the leader has confirmed the first, and the second has left.
	taken, sent uint64
	resendAt    time.Duration
}

type proposal struct {
	sequence uint64
	data     []byte
	// only is the ballot, led by this member, that alone may append it; zero if any may.
	only Ballot
}

func (p *proposal) size() int { return entryOverhead + len(p.data) }

// Propose queues a command, whether or not a leader is known. It ends as an entry of an Apply with this
// sequence in its Origin, or as a Failure.
func (c *Core) Propose(data []byte, leaderOnly bool) (uint64, error) {
	ps := &c.proposals
	next := proposal{sequence: ps.last + 1, data: data}
	switch {
	case len(data) > MaxCommand:
		return 0, ErrTooLarge
	case !c.serving():
		return 0, ErrNotMember
	case leaderOnly && c.leading == nil:
		return 0, ErrNotLeader
	case ps.bytes >= c.options.PendingBytes:
		return 0, ErrBusy
	case leaderOnly:
		next.only = c.ballot
	}
	ps.queue, ps.bytes, ps.last = enqueue(ps.queue, next), ps.bytes+next.size(), next.sequence
	return next.sequence, nil
}

// Abandon says that nobody waits for a proposal. It is not sent again, but may still be applied.
func (c *Core) Abandon(sequence uint64) {
	ps := &c.proposals
	switch i := ps.after(sequence - 1); {
	case i == len(ps.queue) || ps.queue[i].sequence != sequence:
	case i == 0:
		ps.dropFirst()
	default:
		ps.bytes -= ps.queue[i].size()
		ps.queue = slices.Delete(ps.queue, i, i+1)
	}
}

// after gives the place of the first proposal after a sequence.
func (ps *proposals) after(sequence uint64) int {
	return sort.Search(len(ps.queue), func(i int) bool { return ps.queue[i].sequence > sequence })
}

func (ps *proposals) dropFirst() {
	ps.bytes -= ps.queue[0].size()
	ps.queue[0] = proposal{}
	ps.queue = ps.queue[1:]
}

func (ps *proposals) rewind() { ps.sent = ps.taken }

// aimAt reports whether proposals may go to the ballot. While the fate of one is open, none may overtake it.
func (ps *proposals) aimAt(ballot Ballot) bool {
	if len(ps.queue) > 0 && ps.ballot != ballot && ps.queue[0].sequence > ps.bound {
		ps.ballot, ps.bound, ps.taken, ps.sent = ballot, 0, 0, 0
	}
	return len(ps.queue) > 0 && ps.ballot == ballot
}

func (c *Core) proposalsApplied(entries []Entry) {
	ps := &c.proposals
	for i := range entries {
		if origin := entries[i].Origin; origin.Boot == c.boot && len(ps.queue) > 0 && ps.queue[0].sequence == origin.Sequence {
			ps.dropFirst()
		}
	}
	if ps.bound > 0 && ps.ballot.Less(entries[len(entries)-1].Ballot) {
		ps.bound = 0
		c.failLeaderOnlyProposals()
	}
}

// proposalsSkipped is for a snapshot that ends in a ballot: whether it holds a write cannot be told.
func (c *Core) proposalsSkipped(through Ballot) {
	if !through.Less(c.proposals.ballot) {
		c.failProposals(func(_ *proposal, bound bool) error {
			if bound {
				return ErrUnknownOutcome
			}
			return nil
		})
	}
}

func (c *Core) failLeaderOnlyProposals() {
	c.failProposals(func(p *proposal, bound bool) error {
		if !bound && p.only != (Ballot{}) && (c.leading == nil || p.only != c.ballot) {
			return ErrNotLeader
		}
		return nil
	})
}

func (c *Core) failAllProposals() {
	c.failProposals(func(_ *proposal, bound bool) error {
		if bound {
			return ErrUnknownOutcome
		}
		return ErrNotMember
	})
}

func (c *Core) failProposals(failure func(p *proposal, bound bool) error) {
	ps := &c.proposals
	ps.queue = slices.DeleteFunc(ps.queue, func(p proposal) bool {
		err := failure(&p, p.sequence <= ps.bound)
		if err != nil {
			ps.bytes -= p.size()
			c.output.Failures = append(c.output.Failures, Failure{Sequence: p.sequence, Err: err})
		}
		return err != nil
	})
}
