package sim

import (
	"slices"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/quorum"
)

// ruleMaker gives valid rules over some or all of the voters.
type ruleMaker func(d dice, voters []core.ID) quorum.Rules

var ruleMakers = []ruleMaker{majority, majority, threshold, weighted, hierarchical, grid, explicit, anyTree}

func majority(_ dice, voters []core.ID) quorum.Rules { return quorum.Majority(voters...) }

func threshold(d dice, voters []core.ID) quorum.Rules {
	return quorum.Threshold(d.between(1, len(voters)), voters...)
}

func weighted(d dice, voters []core.ID) quorum.Rules {
	weights, total := map[core.ID]int{}, 0
	for _, id := range voters {
		weights[id] = pick(d, 1, 1, 2, 3)
		total += weights[id]
	}
	return quorum.Weighted(pick(d, total/2+1, d.between(1, total)), weights)
}

func hierarchical(d dice, voters []core.ID) quorum.Rules {
	paths := map[core.ID][]string{}
	for _, id := range voters {
		paths[id] = []string{pick(d, "x", "y", "z")}
	}
	return quorum.Hierarchical(paths)
}

func grid(d dice, voters []core.ID) quorum.Rules {
	return quorum.Grid(slices.Collect(slices.Chunk(voters, d.between(1, 3)))...)
}

func explicit(d dice, voters []core.ID) quorum.Rules { return quorum.Explicit(meetingSets(d, voters)) }

// meetingSets gives read and write quorums, each of which meets all of the other kind.
func meetingSets[T comparable](d dice, voters []T) (read, write [][]T) {
	for range d.between(1, 3) {
		write = append(write, some(d, voters))
	}
	for range d.between(1, 3) {
		var set []T
		for _, other := range write {
			if voter := pick(d, other...); !slices.Contains(set, voter) {
				set = append(set, voter)
			}
		}
		read = append(read, set)
	}
	return read, write
}

// anyTree is what an embedder might build: a tree of any shape, and for reads the least that always meets it.
func anyTree(d dice, voters []core.ID) quorum.Rules {
	var read, write []quorum.Rule
	total := 0
	for rest := voters; len(rest) > 0; {
		size, weight := d.between(1, max(len(rest)-1, 1)), d.between(1, 2)
		part := quorum.Rules{Read: quorum.Vote(rest[0]), Write: quorum.Vote(rest[0])}
		if size > 1 {
			part = anyTree(d, rest[:size])
		}
		read, write = append(read, part.Read.Weighing(weight)), append(write, part.Write.Weighing(weight))
		rest, total = rest[size:], total+weight
	}
	need := d.between(1, total)
	return quorum.Rules{Read: quorum.AtLeast(total-need+1, read...), Write: quorum.AtLeast(need, write...)}
}
