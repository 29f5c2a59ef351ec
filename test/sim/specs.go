package sim

import (
	"encoding/json"
	"slices"
	"strconv"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/quorum"
)

// reshape picks new replicas, voters and rule.
func (o *owner) reshape(spec *v1alpha1.RaftClusterSpec) {
	d := o.w.dice
	replicas := pick(d, 1, 2, 3, 3, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, d.between(1, 9))
	spec.Replicas, spec.Voters, spec.Quorum, spec.NeverLead = new(int32(replicas)), nil, v1alpha1.Quorum{}, nil
	o.impossible = false
	voters := replicas
	if d.percent(25) {
		voters = d.between(1, replicas)
		spec.Voters = new(int32(voters))
	}
	switch rule := &spec.Quorum; d.IntN(10) {
	case 0:
		rule.Threshold = &v1alpha1.ThresholdRule{Write: int32(d.between(1, voters))}
		if o.impossible = d.percent(10); o.impossible {
			rule.Threshold.Write = int32(voters + 1)
		}
	case 1:
		weight := d.between(2, 3)
		rule.Weighted = &v1alpha1.WeightedRule{
			Weights: map[string]int32{strconv.Itoa(d.IntN(voters)): int32(weight)}, Write: int32(d.between(1, voters-1+weight)),
		}
	case 2:
		rule.Hierarchical = &v1alpha1.HierarchicalRule{TopologyKeys: []string{plan.ZoneKey}}
	case 3:
		rule.Grid = &v1alpha1.GridRule{Columns: int32(d.between(1, min(voters, 3)))}
	case 4:
		ordinals := make([]int32, replicas)
		for i := range ordinals {
			ordinals[i] = int32(i)
		}
		read, write := meetingSets(d, ordinals)
		spec.Voters, rule.Explicit = nil, &v1alpha1.ExplicitRule{}
		for _, set := range read {
			rule.Explicit.Read = append(rule.Explicit.Read, set)
		}
		for _, set := range write {
			rule.Explicit.Write = append(rule.Explicit.Write, set)
		}
	default:
		if voters > 2 && d.percent(20) {
			spec.NeverLead = []int32{int32(d.IntN(replicas))}
		}
	}
}

type printedSpec struct{ *v1alpha1.RaftClusterSpec }

func (s printedSpec) String() string {
	text, err := json.Marshal(s.RaftClusterSpec)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// matchesSpec looks past the status, at the committed log, the pods and the claims.
func (o *owner) matchesSpec() bool {
	w, k := o.w, o.k
	if w.commits.last.Index == 0 {
		return false
	}
	configuration, replicas := w.lineage.inForce(w.commits.last).Configuration, int(*k.cluster.Spec.Replicas)
	var ids []core.ID
	for ordinal, p := range k.pods {
		switch {
		case ordinal >= replicas && p == nil && k.claims[ordinal] == nil:
		case ordinal >= replicas || p == nil || p.process == nil || p.template != k.template || !configuration.Has(p.process.disk.id):
			return false
		default:
			ids = append(ids, p.process.disk.id)
		}
	}
	if configuration.Next != nil || len(configuration.Members) != replicas {
		return false
	}
	want := &core.Configuration{Rules: o.wantedRules(ids, votersOf(configuration))}
	return sameQuorums(want, configuration)
}

// wantedRules reads the spec as the manual does. Under majority the operator chooses who votes, so only their number counts.
func (o *owner) wantedRules(ids, chosen []core.ID) quorum.Rules {
	spec, voters := &o.k.cluster.Spec, ids
	if spec.Voters != nil {
		voters = ids[:*spec.Voters]
	}
	switch rule := spec.Quorum; {
	case rule.Threshold != nil:
		return quorum.Threshold(int(rule.Threshold.Write), voters...)
	case rule.Weighted != nil:
		weights := map[core.ID]int{}
		for ordinal, id := range voters {
			weights[id] = max(int(rule.Weighted.Weights[strconv.Itoa(ordinal)]), 1)
		}
		return quorum.Weighted(int(rule.Weighted.Write), weights)
	case rule.Hierarchical != nil:
		paths := map[core.ID][]string{}
		for ordinal, id := range voters {
			paths[id] = []string{o.k.claims[ordinal].topology[plan.ZoneKey]}
		}
		return quorum.Hierarchical(paths)
	case rule.Grid != nil:
		columns := int(rule.Grid.Columns)
		return quorum.Grid(slices.Collect(slices.Chunk(voters[:len(voters)/columns*columns], columns))...)
	case rule.Explicit != nil:
		named := func(sets []v1alpha1.Ordinals) [][]core.ID {
			all := make([][]core.ID, len(sets))
			for i, set := range sets {
				for _, ordinal := range set {
					all[i] = append(all[i], ids[ordinal])
				}
			}
			return all
		}
		return quorum.Explicit(named(rule.Explicit.Read), named(rule.Explicit.Write))
	}
	count := len(voters)
	if spec.Voters == nil {
		count = []int{0, 1, 2, 3, 3, 5, 5, 7, 7, 7}[count]
	}
	if len(chosen) != count {
		return quorum.Rules{}
	}
	return quorum.Majority(chosen...)
}
