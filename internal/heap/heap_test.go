package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheTargetFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	await := func(want uint64) {
		t.Helper()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); ; runtime.GC() {
			if metrics.Read(sample); sample[0].Value.Uint64() == want {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("the target is %d%%, not %d%%", sample[0].Value.Uint64(), want)
			}
		}
	}
	Pace()
	await(500)
	state := make([]byte, busyBytes)
	await(leastPercent)
	runtime.KeepAlive(state)
	await(500)
}

func TestAnIdleProgramKeepsNoMoreGarbageThanByDefault(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 20 << 20: 100, 30 << 20: 60, 1 << 40: leastPercent} {
		if got := percentFor(live, false); got != want {
			t.Errorf("%d live bytes: %d%%, want %d%%", live, got, want)
		}
	}
}
