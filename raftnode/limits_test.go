package raftnode_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"quorate.dev/quorate/raftnode"
)

// waryJournal knows the command that it cannot apply.
type waryJournal struct{ journal }

func (*waryJournal) Check(data []byte) error {
	if string(data) == "poison" {
		return errPoison
	}
	return nil
}

func TestACommandThatTheLeaderCannotApplyStopsNobody(t *testing.T) {
	c := founded(t, 2, func(config *raftnode.Config) {
		// As in a rollout, m1 has a machine and a command that m0 lacks.
		config.Machines = map[string]raftnode.StateMachine{machine: &waryJournal{}}
		if config.Name == "m1" {
			config.Machines = map[string]raftnode.StateMachine{machine: &journal{}, "newer": &journal{}}
		}
	})
	older, newer := c.members[0], c.members[1]
	c.lead(older)
	for _, test := range []struct {
		from         *member
		machine, why string
	}{{older, machine, "poisoned"}, {newer, machine, "poisoned"}, {newer, "newer", `no state machine named "newer"`}} {
		_, err := test.from.Propose(c.ctx, test.machine, []byte("poison"))
		if !errors.Is(err, raftnode.ErrBadCommand) || !strings.Contains(err.Error(), test.why) {
			t.Errorf("for %s from %s: %v", test.machine, test.from.config.Name, err)
		}
	}
	if count, err := newer.Propose(c.ctx, machine, []byte("sound")); count != 1 || err != nil {
		t.Errorf("the next command gave %v, %v", count, err)
	}
}

func TestCallsBeyondMaxWaitingAreRefusedAtOnce(t *testing.T) {
	c := founded(t, 2, nil)
	m := c.members[0]
	stopAtOnce(c.members[1].Node)
	c.await("no leader", func() bool { return m.Status().Leader == 0 })
	for name, call := range map[string]func(context.Context) error{
		"Propose":    func(ctx context.Context) error { _, err := m.Propose(ctx, machine, nil); return err },
		"Read":       m.Read,
		"CallLeader": func(ctx context.Context) error { _, err := m.CallLeader(ctx, machine, nil); return err },
	} {
		ctx, cancel := context.WithCancel(c.ctx)
		ended := make(chan error, raftnode.MaxWaiting+1)
		var callers sync.WaitGroup
		for range cap(ended) {
			callers.Go(func() { ended <- call(ctx) })
		}
		if err := <-ended; !errors.Is(err, raftnode.ErrBusy) {
			t.Errorf("%s: the first call to end gave %v", name, err)
		}
		cancel()
		callers.Wait()
		for range raftnode.MaxWaiting {
			if err := <-ended; !errors.Is(err, context.Canceled) {
				t.Fatalf("%s: a call within the bound gave %v", name, err)
			}
		}
	}
}
