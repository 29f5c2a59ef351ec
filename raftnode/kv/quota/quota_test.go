package quota

import (
	"math"
	"testing"
)

const mib = 1 << 20

func TestFor(t *testing.T) {
	for _, c := range []struct{ memory, volume, want int64 }{
		{1024 * mib, 8192 * mib, 232 * mib},
		{8192 * mib, 1144 * mib, 400 * mib},
		{8192 * mib, 256 * mib, 40 * mib},
		{0, 1144 * mib, 400 * mib},
		{1024 * mib, 0, 232 * mib},
		{mib, mib, Least},
	} {
		if got := For(c.memory, c.volume); got != c.want {
			t.Errorf("For(%d, %d) = %d, want %d", c.memory, c.volume, got, c.want)
		}
	}
}

func TestMemoryForIsTheInverse(t *testing.T) {
	for _, data := range []int64{Least + 1, 100 * mib, 1<<40 + 3} {
		if memory := MemoryFor(data); For(memory, 0) != data || For(memory-1, 0) >= data {
			t.Errorf("MemoryFor(%d) = %d, which is not the least that allows it", data, memory)
		}
	}
	if got := MemoryFor(math.MaxInt64); got != math.MaxInt64 {
		t.Errorf("it overflows to %d", got)
	}
}
