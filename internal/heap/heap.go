// Package heap paces the garbage collector of a program that holds its state in memory. Go's default, as much garbage
// as is live, collects a small state many times a second, and doubles the memory of a large one.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// busyBytes is what the heap of a busy program may reach in any case.
	busyBytes = 48 << 20
	// busyWithin is the time between two collections below which it counts as busy.
	busyWithin = 10 * time.Second
	// leastPercent keeps the cost of collecting a large heap in proportion to what is allocated.
	leastPercent = 30
)

// Live gives the bytes that the last collection found in use.
func Live() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// Pace sets the collector's target anew after each collection, unless the user has set GOGC.
func Pace() {
	if os.Getenv("GOGC") == "" {
		pace(false)
	}
}

func pace(busy bool) {
	debug.SetGCPercent(percentFor(Live(), busy))
	runtime.AddCleanup(new(*byte), func(last time.Time) { pace(time.Since(last) < busyWithin) }, time.Now())
}

func percentFor(live uint64, busy bool) int {
	// Go multiplies the stacks and its own least heap by the percentage too.
	percent := max(int(100*busyBytes/max(live, 8<<20))-100, leastPercent)
	if busy {
		return percent
	}
	return min(percent, 100)
}
