package quorum

import (
	"math/rand/v2"
	"testing"
)

const sixteen = "abcdefghijklmnop"

// Rules that overlap cost the most, because the search finds nothing to stop at.
func BenchmarkFindGap(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	weights, total := map[ID]int{}, 0
	for i, id := range ids(sixteen) {
		weights[id] = 100 + i
		total += weights[id]
	}
	explicit := func() [][]ID {
		quorums := make([][]ID, 48)
		for i := range quorums {
			for _, voter := range random.Perm(16)[:9] {
				quorums[i] = append(quorums[i], ID(sixteen[voter]))
			}
		}
		return quorums
	}
	for _, test := range []struct {
		name  string
		rules Rules
	}{
		{"majority", majority(sixteen)},
		{"threshold", Threshold(8, ids(sixteen)...)},
		{"weighted", Weighted(total/2+1, weights)},
		{"hierarchical", zones("abc def ghi jkl mnop")},
		{"hierarchical by host", zones("a b c d e f g h i j k l m n o p")},
		{"hierarchical in pairs", zones("ab cd ef gh ij kl mn op")},
		{"grid of two columns", Grid(sets("ab cd ef gh ij kl mn op")...)},
		{"grid", Grid(sets("abcd efgh ijkl mnop")...)},
		{"explicit", Explicit(explicit(), explicit())},
	} {
		b.Run(test.name, func(b *testing.B) {
			for b.Loop() {
				if gap := FindGap(test.rules, test.rules); gap != nil {
					b.Fatal(gap)
				}
			}
		})
	}
}

func BenchmarkReached(b *testing.B) {
	rule := majority("abcde").Write
	b.ReportAllocs()
	for b.Loop() {
		rule.Reached(func(id ID) uint64 { return uint64(id) })
	}
}

func TestReachedOnAMajorityDoesNotAllocate(t *testing.T) {
	rule := majority(sixteen).Write
	allocations := testing.AllocsPerRun(100, func() {
		var match [128]uint64
		rule.Reached(func(id ID) uint64 { return match[id] })
	})
	if allocations != 0 {
		t.Errorf("got %v allocations", allocations)
	}
}
