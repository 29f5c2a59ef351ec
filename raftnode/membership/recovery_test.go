package membership_test

import (
	"errors"
	"slices"
	"testing"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func TestPlanRecovery(t *testing.T) {
	type statuses = []membership.Status
	four := []membership.Member{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4}}
	majority := membership.Configuration{Members: four, Rules: quorum.Majority(1, 2, 3)}
	writeAll := membership.Configuration{Members: four, Rules: quorum.Weighted(3, map[quorum.ID]int{1: 1, 2: 1, 3: 1})}
	joint := majority
	joint.Next = &membership.Configuration{Members: four, Rules: quorum.Majority(4)}
	at := func(c membership.Configuration, id membership.ID, round, index uint64) membership.Status {
		return membership.Status{
			ID: id, Cluster: 7, State: membership.Follower, Configuration: c,
			Last: membership.Position{Index: index, Ballot: membership.Ballot{Round: round}},
		}
	}
	in := func(state membership.State, s membership.Status) membership.Status { s.State = state; return s }

	for _, test := range []struct {
		name      string
		survivors statuses
		chosen    membership.ID
		lost      int
		mayLose   bool
		err       error
	}{
		{"one of three", statuses{at(majority, 2, 2, 9)}, 2, 3, true, nil},
		{"a learner that is ahead", statuses{at(majority, 2, 2, 9), at(majority, 4, 2, 10)}, 4, 2, true, nil},
		{"the ballot before the index", statuses{at(majority, 2, 3, 5), at(majority, 4, 2, 10)}, 2, 2, true, nil},
		{"a voter among equals", statuses{at(majority, 4, 2, 9), at(majority, 3, 2, 9)}, 3, 2, true, nil},
		{"named twice", statuses{at(majority, 2, 2, 9), at(majority, 2, 2, 9)}, 2, 3, true, nil},
		{"a read quorum that cannot write", statuses{at(writeAll, 2, 2, 9)}, 2, 3, false, nil},
		{"one side of a joint configuration", statuses{at(joint, 2, 2, 9), at(joint, 1, 2, 9)}, 1, 2, true, nil},
		{"a fenced quorum", statuses{in(membership.Fenced, at(majority, 1, 2, 9)), at(majority, 2, 2, 8)}, 1, 2, false, nil},
		{"a corrupt voter", statuses{in(membership.Corrupt, at(majority, 1, 2, 9)), at(majority, 2, 2, 8)}, 2, 3, true, nil},
		{"a quorum", statuses{at(majority, 1, 2, 9), at(majority, 2, 2, 8)}, 0, 0, false, membership.ErrQuorumAnswers},
		{"only a blank node", statuses{{ID: 9, State: membership.Blank}}, 0, 0, false, membership.ErrNoSurvivor},
	} {
		for range 2 {
			got, err := membership.PlanRecovery(test.survivors)
			if !errors.Is(err, test.err) || got.Survivor.ID != test.chosen || len(got.Lost) != test.lost || got.MayLoseWrites != test.mayLose {
				t.Errorf("%s: chose %s, with %d lost, may lose writes %t, and error %v", test.name, got.Survivor.ID, len(got.Lost), got.MayLoseWrites, err)
			}
			slices.Reverse(test.survivors)
		}
	}

	foreign := at(majority, 4, 9, 99)
	foreign.Cluster = 8
	if _, err := membership.PlanRecovery(statuses{at(majority, 1, 2, 9), foreign}); err == nil {
		t.Error("the logs of two clusters were compared")
	}
}
