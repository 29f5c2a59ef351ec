package sim_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"quorate.dev/quorate/test/sim"
)

func TestFixedSeeds(t *testing.T) {
	const seeds = 200
	summary := sim.RunMany(1, seeds, 5, sim.Options{})
	for _, result := range summary.Failed {
		t.Errorf("go run ./test/sim/cmd/sim -seed %d\n%v", result.Seed, result.Failure)
	}
	for _, keeper := range []string{"operator", "reckless admin"} {
		if converged := summary.Endings[keeper+": "+sim.Converged]; converged < seeds/3 {
			t.Errorf("only %d of %d seeds converged under the %s: %v", converged, seeds, keeper, summary.Endings)
		}
	}
	// The rarest few take thousands of seeds, and the command insists on those.
	if unreached := summary.Unreached(); len(unreached) > 2 {
		t.Errorf("no seed reached: %s", strings.Join(unreached, "; "))
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(12) {
		var first, second strings.Builder
		silent := sim.Run(seed, sim.Options{})
		told := sim.Run(seed, sim.Options{Transcript: &first, Messages: seed < 2})
		sim.Run(seed, sim.Options{Transcript: &second, Messages: seed < 2})
		if diff := cmp.Diff(silent, told); diff != "" {
			t.Errorf("seed %d goes another way when it is told:\n%s", seed, diff)
		}
		if first.String() != second.String() || !strings.HasSuffix(first.String(), told.Ending+"\n") {
			t.Errorf("seed %d gives two transcripts, or one with no ending", seed)
		}
	}
}
