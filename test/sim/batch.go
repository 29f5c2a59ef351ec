package sim

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Summary adds up many runs.
type Summary struct {
	Seeds, Events int
	// Endings counts the runs that ended each way.
	Endings map[string]int
	// Paths counts the runs that reached each path.
	Paths Paths
	// Failed ascends by seed.
	Failed []Result
}

// RunMany simulates count seeds from the first, on all cores. It stops early once so many have failed, and has
// then run every seed below the last of those.
func RunMany(first uint64, count, failures int, options Options) Summary {
	summary := Summary{Endings: map[string]int{}}
	var (
		mutex   sync.Mutex
		workers sync.WaitGroup
		taken   atomic.Int64
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= int64(count); n = taken.Add(1) {
				result := Run(first+uint64(n-1), options)
				mutex.Lock()
				if summary.add(&result); len(summary.Failed) >= failures {
					taken.Store(int64(count))
				}
				mutex.Unlock()
			}
		})
	}
	workers.Wait()
	slices.SortFunc(summary.Failed, func(a, b Result) int { return cmp.Compare(a.Seed, b.Seed) })
	return summary
}

func (s *Summary) add(result *Result) {
	s.Seeds++
	s.Events += result.Events
	for i, count := range result.Paths {
		s.Paths[i] += min(count, 1)
	}
	if result.Failure != nil {
		s.Failed = append(s.Failed, *result)
	} else {
		s.Endings[result.Ending]++
	}
}

// Unreached names the paths that no run reached.
func (s *Summary) Unreached() []string {
	var names []string
	for name, count := range s.Paths.All() {
		if count == 0 {
			names = append(names, name)
		}
	}
	return names
}
