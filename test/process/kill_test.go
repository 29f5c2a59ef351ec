//go:build linux

package process

import (
	"context"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode/membership"
)

var (
	rounds = flag.Int("rounds", 12, "rounds of kill -9")
	seed   = flag.Uint64("seed", 1, "picks each round's change and victims")
)

// slaughter is a cluster of three to six members, under load.
type slaughter struct {
	*cluster
	random          *rand.Rand
	members, spares []*member
	tally           map[string]int
}

func TestKillUnderWritesAndChanges(t *testing.T) {
	t.Parallel()
	c, members := founded(t, 3, append(snapshotOften[:2:2], "--snapshot-bytes-per-second=1000000")...)
	s := &slaughter{cluster: c, random: rand.New(rand.NewPCG(*seed, 0)), members: members, tally: map[string]int{}}
	s.spares = []*member{c.NewMember(), c.NewMember(), c.NewMember()}
	w := c.load(members...)
	for round := range *rounds {
		w.awaitWrites(30)
		s.round(round)
		w.use(s.members...)
	}
	w.awaitWrites(30)
	summary := w.finish(s.members...)
	t.Logf("%d rounds with seed %d: no acknowledged write lost, %d members hold the same data, the history is linearizable",
		*rounds, *seed, len(s.members))
	t.Log(summary)
	t.Log(s.tally)
	if status := c.status(s.members[0]); status.Snapshot == 0 || status.ConfigurationIndex <= 1 {
		t.Errorf("the rounds saw no snapshot, or no change: %+v", status)
	}
}

func (s *slaughter) round(round int) {
	leader, status := s.leader(s.members...)
	command := s.pickCommand(round)
	whom, victims := s.pickVictims(leader)
	s.tally["killed "+whom]++

	ended := make(chan error, 1)
	if command == nil {
		s.awaitSnapshotFile(victims[0])
		ended <- nil
	} else {
		aiming, tooLate := context.WithCancel(s.context())
		go func(args []string) {
			defer tooLate()
			_, err := s.Admin(s.t.Context(), args...)
			ended <- err
		}(append(command, "--timeout=20s", via(s.members...)))
		s.aim(aiming, leader, status)
	}
	for _, m := range victims {
		must(s.t, m.Process().Signal(syscall.SIGKILL))
	}
	for _, m := range victims {
		m.Kill()
	}
	s.start(victims...)
	// A command may fail with its leader. The next leader then finishes or drops the change.
	if err := <-ended; err == nil && command != nil {
		s.tally["finished "+command[0]]++
	}

	_, status = s.leader(s.members...)
	for _, m := range s.members {
		if !status.Configuration.Has(s.status(m).ID) {
			s.wipe(m)
			s.members, s.spares = without(s.members, m), append(s.spares, m)
		}
	}
	s.awaitReady(s.members...)
}

func (s *slaughter) shuffled() []*member {
	members := slices.Clone(s.members)
	s.random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return members
}

// pickCommand takes each kind in turn. With none, the round is aimed at a snapshot.
func (s *slaughter) pickCommand(round int) []string {
	switch kind := round % 6; {
	case kind < 2 && len(s.spares) > 0:
		newcomer := s.spares[0]
		s.start(newcomer)
		s.members, s.spares = append(s.members, newcomer), s.spares[1:]
		return []string{"add", newcomer.PeerAddr}
	case kind <= 2:
		return append([]string{"voters"}, names(s.shuffled()[:3+s.random.IntN(len(s.members)-2)]...)...)
	case kind == 3:
		return []string{"transfer-leader"}
	case kind == 4 && len(s.members) > 3:
		return append([]string{"remove"}, names(s.shuffled()[:1+s.random.IntN(len(s.members)-3)]...)...)
	}
	return nil
}

func (s *slaughter) pickVictims(leader *member) (string, []*member) {
	switch s.random.IntN(4) {
	case 0:
		return "one", s.shuffled()[:1]
	case 1:
		return "the leader", []*member{leader}
	case 2:
		return "a minority", s.shuffled()[:(len(s.members)-1)/2]
	}
	return "everyone", s.shuffled()
}

// aim returns once the leader is in the middle of something, or else when the context ends.
func (s *slaughter) aim(ctx context.Context, leader *member, before membership.Status) {
	adding, early := len(s.members) > len(before.Configuration.Members), s.random.IntN(2) == 0
	for status, err := range s.admin(leader).Watch(ctx) {
		switch {
		case err != nil:
			s.tally["aimed too late"]++
		case slices.ContainsFunc(status.Progress, func(p membership.Progress) bool { return p.ReceivingSnapshot }):
			s.tally["aimed at a snapshot stream"]++
		case status.Outcome == membership.InProgress:
			s.tally["aimed at an open transition"]++
		case !status.Settled && !adding && early, status.State != membership.Leader:
			s.tally["aimed at a hand-over or the start of a change"]++
		default:
			continue
		}
		return
	}
}

// awaitSnapshotFile returns while the member writes a snapshot, or else once it has written a few unseen.
func (s *slaughter) awaitSnapshotFile(m *member) {
	for start := time.Now(); time.Since(start) < 2*time.Second; time.Sleep(200 * time.Microsecond) {
		if partial, _ := filepath.Glob(filepath.Join(m.DataDir, "quorate.partial-*")); partial != nil {
			s.tally["aimed at a snapshot being saved"]++
			return
		}
	}
	s.tally["aimed too late"]++
}

func TestSIGTERMOfTheLeaderFailsNoWrite(t *testing.T) {
	t.Parallel()
	c, members := founded(t, 3, snapshotOften...)
	w := c.load(members...)
	for range 3 {
		w.awaitWrites(50)
		leader, _ := c.leader(members...)
		must(t, leader.Stop())
		w.awaitWrites(50)
		c.start(leader)
		c.awaitReady(leader)
	}
	summary := w.finish(members...)
	if t.Log(summary); summary.FailedWrites+summary.FailedReads > 0 {
		t.Error("calls failed")
	}
}
