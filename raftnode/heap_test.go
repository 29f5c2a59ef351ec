package raftnode

import (
	"testing"
	"testing/synctest"
)

func TestTheHeapCountsCommandsUntilACollectionHasSeenThem(t *testing.T) {
	// Time stands still in here, so that live takes no sample of its own.
	synctest.Test(t, func(t *testing.T) {
		var gauge heapGauge
		for i, step := range []struct {
			collected uint64
			applied   int
			want      uint64
		}{{100, 40, 140}, {100, 5, 145}, {141, 0, 146}, {141, 0, 146}, {143, 0, 143}} {
			gauge.sample(step.collected)
			gauge.applying(step.applied)
			if got := gauge.live(); got != step.want {
				t.Errorf("step %d: %d bytes, want %d", i, got, step.want)
			}
		}
	})
}
