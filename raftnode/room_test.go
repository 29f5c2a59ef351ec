package raftnode

import (
	"testing"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestALeaderStopsGrowthOnlyIfThoseWithRoomCannotCommit(t *testing.T) {
	healthy, unheard, dead := membership.Progress{CaughtUp: true}, membership.Progress{}, membership.Progress{SilentFor: time.Minute}
	for _, test := range []struct {
		name        string
		leaderShort bool
		short       []membership.ID
		third       membership.Progress
		stops       bool
	}{
		{"one follower", false, []membership.ID{2}, healthy, false},
		{"one follower, just after an election", false, []membership.ID{2}, unheard, false},
		{"one follower, and the other is dead", false, []membership.ID{2}, dead, true},
		{"both followers", false, []membership.ID{2, 3}, healthy, true},
		{"a stranger", false, []membership.ID{9}, dead, false},
		{"the leader, which can hand over", true, nil, healthy, false},
		{"the leader and a follower", true, []membership.ID{2}, healthy, true},
	} {
		test.third.ID = 3
		status := membership.Status{
			ID: 1, State: membership.Leader, Progress: []membership.Progress{{ID: 1}, {ID: 2, CaughtUp: true}, test.third},
			Configuration: membership.Configuration{Members: []membership.Member{{ID: 1}, {ID: 2}, {ID: 3}}, Rules: quorum.Majority(1, 2, 3)},
		}
		r := room{reserveSpent: test.leaderShort, silence: time.Second, short: map[membership.ID]bool{}}
		for _, id := range test.short {
			r.hear(&core.Message{Kind: core.MsgHeartbeatReply, From: id, Refused: true}, &status)
		}
		heartbeat := []core.Message{{Kind: core.MsgHeartbeat}}
		if problem := r.tell(heartbeat, &status); heartbeat[0].Refused != test.stops || (problem != "") != (test.stops || test.leaderShort) {
			t.Errorf("%s: the heartbeat says %t, and the status %q", test.name, heartbeat[0].Refused, problem)
		}
	}
}
