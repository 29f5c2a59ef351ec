package membership

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Why there is no Recovery.
var (
	// ErrNoSurvivor: nobody holds any data, so only a backup can help.
	ErrNoSurvivor = errors.New("no survivor holds any data")
	// ErrQuorumAnswers: the cluster can elect and commit, and replaces its lost members by ordinary changes.
	ErrQuorumAnswers = errors.New("both a read and a write quorum answer, so the cluster needs no recovery")
)

// Recovery is what a forced recovery would do.
type Recovery struct {
	// Survivor has the most complete log, and goes on as the only voter.
	Survivor Status
	// Lost are the members of its last configuration that are not among the survivors.
	Lost []Member
	// MayLoseWrites: the survivors are no read quorum of that configuration, so the lost members may have
	// acknowledged writes that no survivor holds.
	MayLoseWrites bool
}

// PlanRecovery chooses who goes on after a quorum is lost for good, from the statuses of all that answer, learners
// included. It ignores nodes with no usable log. Fenced members count for their data, but form no quorum.
//
// A log can grow until its member is fenced, so plan once to ask a person, and again after fencing to act.
func PlanRecovery(survivors []Status) (Recovery, error) {
	survivors = slices.DeleteFunc(slices.Clone(survivors), func(s Status) bool { return !s.HasLog() })
	if len(survivors) == 0 {
		return Recovery{}, ErrNoSurvivor
	}
	best := slices.MaxFunc(survivors, func(a, b Status) int {
		return cmp.Or(a.Last.Compare(b.Last), cmp.Compare(a.standing(), b.standing()), cmp.Compare(b.ID, a.ID))
	})
	survives, serves := map[ID]bool{}, map[ID]bool{}
	for _, s := range survivors {
		if s.Cluster != best.Cluster {
			return Recovery{}, fmt.Errorf("%q is in cluster %s and %q in cluster %s, so their logs cannot be compared",
				best.Name, best.Cluster, s.Name, s.Cluster)
		}
		survives[s.ID], serves[s.ID] = true, s.State != Fenced && s.State != Removed
	}
	configuration, serving := &best.Configuration, func(id ID) bool { return serves[id] }
	if configuration.ReadQuorum(serving) && configuration.WriteQuorum(serving) {
		return Recovery{}, ErrQuorumAnswers
	}
	return Recovery{
		Survivor:      best,
		Lost:          slices.DeleteFunc(configuration.AllMembers(), func(m Member) bool { return survives[m.ID] }),
		MayLoseWrites: !configuration.ReadQuorum(func(id ID) bool { return survives[id] }),
	}, nil
}

// HasLog reports whether the node holds a log that a recovery could go on from.
func (s *Status) HasLog() bool {
	return s.State != Corrupt && s.State != Unusable && s.Cluster != 0 && s.Last.Index != 0
}

// standing ranks equal logs: a voter's, a learner's, then that of a node that is out.
func (s *Status) standing() int {
	switch {
	case s.Configuration.IsVoter(s.ID):
		return 2
	case s.Configuration.Has(s.ID):
		return 1
	}
	return 0
}
