package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// ruleFlags choose a quorum rule. With none it is a majority.
type ruleFlags struct {
	write, columns            int
	weights                   map[string]int
	places                    map[string]string
	readQuorums, writeQuorums []string
	neverLead                 []string
}

func (r *ruleFlags) define(command *cobra.Command) {
	flags := command.Flags()
	flags.IntVar(&r.write, "write", 0, "threshold rule: the voters, or the weight, that a write needs")
	flags.StringToIntVar(&r.weights, "weights", nil, "weighted rule, with --write: `MEMBER=N,...`; the others weigh 1")
	flags.StringToStringVar(&r.places, "places", nil, "hierarchical rule: `MEMBER=REGION/ZONE,...` for every voter, to any depth")
	flags.IntVar(&r.columns, "columns", 0, "grid rule: the voters fill rows of this length, in the order given")
	flags.StringArrayVar(&r.readQuorums, "read-quorum", nil, "explicit rule: `MEMBER,...` that can elect; repeat for each quorum")
	flags.StringArrayVar(&r.writeQuorums, "write-quorum", nil, "explicit rule: `MEMBER,...` that can commit; repeat for each quorum")
	flags.StringSliceVar(&r.neverLead, "never-lead", nil, "`MEMBER,...` that vote, but hand leadership on at once")
	command.MarkFlagsMutuallyExclusive("write", "places", "columns", "read-quorum")
	command.MarkFlagsRequiredTogether("read-quorum", "write-quorum")
}

// configure gives a valid configuration of the members in which exactly these vote.
func (r *ruleFlags) configure(members, voters []membership.Member) (*membership.Configuration, error) {
	rules, err := r.rules(voters)
	if err != nil {
		return nil, err
	}
	neverLead, err := findEach(voters, r.neverLead)
	if err != nil {
		return nil, err
	}
	configuration := &membership.Configuration{Members: slices.Clone(members), Rules: rules}
	for i, member := range members {
		configuration.Members[i].NeverLead = slices.Contains(idsOf(neverLead), member.ID)
	}
	for _, voter := range voters {
		if !rules.Names(voter.ID) {
			return nil, fmt.Errorf("%s is to vote, but is in no quorum", voter.Address)
		}
	}
	err = configuration.Validate()
	if gap, ok := errors.AsType[*quorum.Gap](err); ok {
		name := namer(members)
		return nil, fmt.Errorf("the rule is unsafe: read quorum %s and write quorum %s share no voter",
			joinNames(gap.Read, name), joinNames(gap.Write, name))
	}
	return configuration, err
}

func (r *ruleFlags) rules(voters []membership.Member) (quorum.Rules, error) {
	ids := idsOf(voters)
	switch {
	case r.write != 0:
		weights, err := byID(voters, r.weights, func(weight int) int { return weight })
		total := 0
		for _, id := range ids {
			if _, given := weights[id]; !given {
				weights[id] = 1
			}
			total += weights[id]
		}
		if err == nil && (r.write < 0 || r.write > total) {
			err = fmt.Errorf("--write is %d; it must be between 1 and the voters' total weight, %d", r.write, total)
		}
		return quorum.Weighted(r.write, weights), err
	case r.weights != nil:
		return quorum.Rules{}, errors.New("--weights needs --write")
	case r.places != nil:
		paths, err := byID(voters, r.places, func(place string) []string { return strings.Split(place, "/") })
		return quorum.Hierarchical(paths), err
	case r.columns < 0 || r.columns > 0 && len(ids)%r.columns != 0:
		return quorum.Rules{}, fmt.Errorf("%d voters do not fill rows of %d", len(ids), r.columns)
	case r.columns > 0:
		return quorum.Grid(slices.Collect(slices.Chunk(ids, r.columns))...), nil
	case r.readQuorums != nil:
		read, readErr := findSets(voters, r.readQuorums)
		write, writeErr := findSets(voters, r.writeQuorums)
		return quorum.Explicit(read, write), errors.Join(readErr, writeErr)
	}
	return quorum.Majority(ids...), nil
}

func byID[From, To any](voters []membership.Member, byName map[string]From, convert func(From) To) (map[quorum.ID]To, error) {
	values := map[quorum.ID]To{}
	for name, value := range byName {
		voter, err := find(voters, name)
		if err != nil {
			return values, err
		}
		values[voter.ID] = convert(value)
	}
	return values, nil
}

func findSets(voters []membership.Member, lists []string) ([][]quorum.ID, error) {
	var sets [][]quorum.ID
	for _, list := range lists {
		set, err := findEach(voters, strings.Split(list, ","))
		if err != nil {
			return nil, err
		}
		sets = append(sets, idsOf(set))
	}
	return sets, nil
}
