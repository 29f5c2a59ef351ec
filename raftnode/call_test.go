package raftnode_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode"
)

// sizer answers with as many bytes as it is asked for.
type sizer struct{ journal }

func (*sizer) HandleCall(ctx context.Context, request []byte) ([]byte, error) {
	switch string(request) {
	case "wait":
		<-ctx.Done()
		return nil, ctx.Err()
	case "complain":
		return nil, errors.New(strings.Repeat("x", raftnode.MaxCommand))
	}
	size, _ := strconv.Atoi(string(request))
	return make([]byte, size), nil
}

func TestACallAtItsLimitsEndsAlikeOnEveryMember(t *testing.T) {
	c := founded(t, 2, func(config *raftnode.Config) { config.Machines = map[string]raftnode.StateMachine{machine: &sizer{}} })
	for _, m := range c.members {
		for request, want := range map[string]string{
			string(make([]byte, raftnode.MaxCommand)): raftnode.ErrTooLarge.Error(),
			strconv.Itoa(raftnode.MaxCommand):         "the response",
			"complain":                                "xxx",
		} {
			_, err := m.CallLeader(c.ctx, machine, []byte(request))
			if err == nil || !strings.HasPrefix(err.Error(), want) {
				t.Fatalf("%s, %.10q: %.100v", m.config.Name, request, err)
			}
		}
		if got, err := m.CallLeader(c.ctx, machine, []byte(strconv.Itoa(raftnode.MaxCommand-1))); len(got) != raftnode.MaxCommand-1 {
			t.Errorf("%s got %d bytes: %v", m.config.Name, len(got), err)
		}
		ctx, cancel := context.WithTimeout(c.ctx, 10*time.Millisecond)
		if _, err := m.CallLeader(ctx, machine, []byte("wait")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s, after its deadline: %v", m.config.Name, err)
		}
		cancel()
	}
}
