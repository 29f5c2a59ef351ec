// Command sim runs the simulator on many seeds, or replays one as a transcript.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"quorate.dev/quorate/test/sim"
)

func main() {
	var options sim.Options
	seeds := flag.Int("seeds", 10000, "how many seeds to run")
	from := flag.Uint64("from", 1, "the first of them")
	failures := flag.Int("failures", 1, "stop after this many have failed")
	seed := flag.Uint64("seed", 0, "replay this seed, and print its transcript")
	flag.BoolVar(&options.Messages, "messages", false, "with -seed: also print every message and disk write")
	flag.BoolVar(&options.HarmOnly, "harm-only", false, "let a broken rule of the protocol pass until it does harm")
	flag.Parse()
	// The live heap is tiny, so by default the collector would run all the time.
	debug.SetGCPercent(2000)

	var err error
	switch {
	case flag.NArg() > 0 || *seeds < 1 || *from < 1 || *failures < 1:
		err = errors.New("want no arguments, and -seeds, -from and -failures of at least 1")
	case *seed != 0:
		err = replay(*seed, options)
	default:
		err = search(*from, *seeds, *failures, options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sim:", err)
		os.Exit(1)
	}
}

func replay(seed uint64, options sim.Options) error {
	out := bufio.NewWriter(os.Stdout)
	options.Transcript = out
	result := sim.Run(seed, options)
	if err := out.Flush(); err != nil || result.Failure == nil {
		return err
	}
	return fmt.Errorf("seed %d failed", seed)
}

func search(from uint64, seeds, failures int, options sim.Options) error {
	began := time.Now()
	summary := sim.RunMany(from, seeds, failures, options)
	fmt.Printf("%d seeds, %d events, %v\n\nSeeds that ended each way:\n",
		summary.Seeds, summary.Events, time.Since(began).Round(time.Millisecond))
	for _, ending := range slices.Sorted(maps.Keys(summary.Endings)) {
		fmt.Printf("%8d  %s\n", summary.Endings[ending], ending)
	}
	fmt.Println("\nSeeds that reached each rare path:")
	for name, count := range summary.Paths.All() {
		fmt.Printf("%8d  %s\n", count, name)
	}
	for _, result := range summary.Failed {
		fmt.Printf("\nseed %d fails: %v\n", result.Seed, result.Failure)
	}
	if len(summary.Failed) > 0 {
		return fmt.Errorf("replay the first failure with: go run ./test/sim/cmd/sim -seed %d", summary.Failed[0].Seed)
	}
	if unreached := summary.Unreached(); len(unreached) > 0 {
		return fmt.Errorf("no seed reached: %s", strings.Join(unreached, "; "))
	}
	return nil
}
