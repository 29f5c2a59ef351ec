package admin

import (
	"cmp"
	"errors"
	"fmt"

	"quorate.dev/quorate/raftnode/admin/adminpb"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func configurationToWire(v membership.Configuration) *adminpb.Configuration {
	w := &adminpb.Configuration{
		Cluster: uint64(v.Cluster), Members: each(v.Members, memberToWire), Rules: rulesToWire(v.Rules),
		Transition: transitionToWire(v.Transition),
	}
	if v.Next != nil {
		w.Next = configurationToWire(*v.Next)
	}
	return w
}

func configurationFromWire(w *adminpb.Configuration) (membership.Configuration, error) {
	members, rules, err := sideFromWire(w)
	v := membership.Configuration{
		Cluster: membership.ClusterID(w.GetCluster()), Members: members, Rules: rules, Transition: transitionFromWire(w.GetTransition()),
	}
	switch {
	case err != nil || w.GetNext() == nil:
		return v, err
	case w.GetNext().GetNext() != nil:
		return v, errors.New("a side of a joint configuration is itself joint")
	}
	next, err := configurationFromWire(w.GetNext())
	v.Next = &next
	return v, err
}

func changeToWire(v membership.Change) *adminpb.Change {
	return &adminpb.Change{Base: v.Base, Members: each(v.Members, memberToWire), Rules: rulesToWire(v.Rules)}
}

func changeFromWire(w *adminpb.Change) (membership.Change, error) {
	members, rules, err := sideFromWire(w)
	return membership.Change{Base: w.GetBase(), Members: members, Rules: rules}, err
}

// side is any message that holds members and their rules.
type side interface {
	GetMembers() []*adminpb.Member
	GetRules() *adminpb.Rules
}

// sideFromWire checks only sizes, so that nothing after it walks a huge list or tree.
func sideFromWire(w side) ([]membership.Member, quorum.Rules, error) {
	if count := len(w.GetMembers()); count > membership.MaxMembers {
		return nil, quorum.Rules{}, fmt.Errorf("%d members; the limit is %d", count, membership.MaxMembers)
	}
	read, write := w.GetRules().GetRead(), w.GetRules().GetWrite()
	if err := cmp.Or(checkRuleSize(read, 1, new(int)), checkRuleSize(write, 1, new(int))); err != nil {
		return nil, quorum.Rules{}, err
	}
	return each(w.GetMembers(), memberFromWire), quorum.Rules{Read: ruleFromWire(read), Write: ruleFromWire(write)}, nil
}

func checkRuleSize(w *adminpb.Rule, depth int, parts *int) error {
	*parts++
	switch {
	case depth > quorum.MaxDepth:
		return fmt.Errorf("a rule is more than %d levels deep", quorum.MaxDepth)
	case *parts > quorum.MaxNodes:
		return fmt.Errorf("a rule has more than %d parts", quorum.MaxNodes)
	}
	for _, child := range w.GetOf() {
		if err := checkRuleSize(child, depth+1, parts); err != nil {
			return err
		}
	}
	return nil
}

func rulesToWire(v quorum.Rules) *adminpb.Rules {
	return &adminpb.Rules{Read: ruleToWire(v.Read), Write: ruleToWire(v.Write)}
}

func ruleToWire(v quorum.Rule) *adminpb.Rule {
	return &adminpb.Rule{Voter: uint64(v.Voter), Weight: int64(v.Weight), Need: int64(v.Need), Of: each(v.Of, ruleToWire)}
}

func ruleFromWire(w *adminpb.Rule) quorum.Rule {
	return quorum.Rule{Voter: quorum.ID(w.GetVoter()), Weight: int(w.GetWeight()), Need: int(w.GetNeed()), Of: each(w.GetOf(), ruleFromWire)}
}

func memberToWire(v membership.Member) *adminpb.Member {
	return &adminpb.Member{
		Id:        uint64(v.ID),
		Name:      v.Name,
		Address:   v.Address,
		Topology:  v.Topology,
		NeverLead: v.NeverLead,
	}
}

func memberFromWire(w *adminpb.Member) membership.Member {
	return membership.Member{
		ID:        membership.ID(w.GetId()),
		Name:      w.GetName(),
		Address:   w.GetAddress(),
		Topology:  w.GetTopology(),
		NeverLead: w.GetNeverLead(),
	}
}

func transitionToWire(v membership.Transition) *adminpb.Transition {
	return &adminpb.Transition{
		Index:   v.Index,
		Kind:    string(v.Kind),
		From:    each(v.From, renumber[uint64, membership.ID]),
		To:      each(v.To, renumber[uint64, membership.ID]),
		Aborted: v.Aborted,
	}
}

func transitionFromWire(w *adminpb.Transition) membership.Transition {
	return membership.Transition{
		Index:   w.GetIndex(),
		Kind:    membership.Kind(w.GetKind()),
		From:    each(w.GetFrom(), renumber[membership.ID, uint64]),
		To:      each(w.GetTo(), renumber[membership.ID, uint64]),
		Aborted: w.GetAborted(),
	}
}

// each converts a list. An empty one is nil.
func each[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func renumber[To, From ~uint64](id From) To { return To(id) }

func rekey[To, From ~uint64](addresses map[From]string) map[To]string {
	converted := make(map[To]string, len(addresses))
	for id, address := range addresses {
		converted[To(id)] = address
	}
	return converted
}
