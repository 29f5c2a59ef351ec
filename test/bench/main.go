// Command bench runs Quorate and its peers side by side on loopback, with the same client, durability and TLS
// setting, and prints medians, spreads and ratios. docs/performance.md has the method. Run it with `make bench`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"quorate.dev/quorate/internal/heap"
)

// settings are the same for every system.
type settings struct {
	raftnode, etcd, etcdctl, etcdutl string
	tls                              bool
	// duration is how long each timed load runs.
	duration time.Duration
	// joinBytes is how much data a learner has to catch up on.
	joinBytes int
}

func main() {
	if len(os.Args) > 1 && servers[os.Args[1]] != nil {
		heap.Pace() // as raftnode does
		exitOn(servers[os.Args[1]](os.Args[2:]))
		return
	}
	var s settings
	flag.StringVar(&s.raftnode, "raftnode", "bin/raftnode", "Quorate's program")
	flag.StringVar(&s.etcd, "etcd", "etcd", "etcd's program")
	flag.StringVar(&s.etcdctl, "etcdctl", "etcdctl", "etcd's client")
	flag.StringVar(&s.etcdutl, "etcdutl", "etcdutl", "etcd's program that restores")
	flag.BoolVar(&s.tls, "tls", false, "use mutual TLS between clients and members, and between members")
	flag.DurationVar(&s.duration, "duration", 3*time.Second, "how long each load runs")
	flag.IntVar(&s.joinBytes, "join-bytes", 1_000_000_000, "the data that a learner joins")
	rounds := flag.Int("rounds", 3, "how often to run everything")
	suitePattern := flag.String("suites", "^(load|failover|propose)$", "a pattern of the suites to run: load, failover, propose, wide, tools, join, join-limited")
	systemPattern := flag.String("systems", "", "a pattern of the systems to run: quorate, etcd, hashicorp, empty")
	flag.Parse()
	wantedSuite, suiteErr := regexp.Compile(*suitePattern)
	wantedSystem, systemErr := regexp.Compile(*systemPattern)
	exitOn(errors.Join(suiteErr, systemErr))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var all results
	err := runRounds(ctx, &s, *rounds, wantedSuite, wantedSystem, &all)
	exitOn(errors.Join(err, all.print(os.Stdout)))
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// suite is a set of measurements that share one fresh cluster.
type suite struct {
	name    string
	systems []string
	run     func(ctx context.Context, t *trial) error
}

var suites = []suite{
	{"load", []string{quorate, etcd, hashicorp, empty}, onCluster(measureLoad, defaultSnapshotRate)},
	{"failover", []string{quorate, etcd}, onCluster(measureFailover, defaultSnapshotRate)},
	{"propose", []string{quorate, hashicorp}, measureProposals},
	{"wide", []string{quorate, etcd}, onCluster(measureWide, defaultSnapshotRate)},
	{"tools", []string{quorate, etcd}, onCluster(measureTools, liftedSnapshotRate)},
	{"join", []string{quorate, etcd}, onCluster(measureJoin, liftedSnapshotRate)},
	{"join-limited", []string{quorate}, onCluster(measureJoin, defaultSnapshotRate)},
}

// trial is one run of one suite on one system.
type trial struct {
	*settings
	system, dir string
	results     *results
}

func runRounds(ctx context.Context, s *settings, rounds int, wantedSuite, wantedSystem *regexp.Regexp, all *results) error {
	for round := range rounds {
		for _, suite := range suites {
			// Each round begins with another system, so that none always meets a warm or a tired machine.
			first := round % len(suite.systems)
			for _, system := range slices.Concat(suite.systems[first:], suite.systems[:first]) {
				if !wantedSuite.MatchString(suite.name) || !wantedSystem.MatchString(system) {
					continue
				}
				fmt.Fprintf(os.Stderr, "round %d of %d: %s, %s\n", round+1, rounds, suite.name, system)
				if err := runTrial(ctx, suite, &trial{settings: s, system: system, results: all}); err != nil {
					return fmt.Errorf("%s, %s: %w", suite.name, system, err)
				}
			}
		}
	}
	return nil
}

func runTrial(ctx context.Context, suite suite, t *trial) (err error) {
	if t.dir, err = os.MkdirTemp("", "quorate-bench-"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	if err := suite.run(ctx, t); err != nil {
		return fmt.Errorf("%w (logs are in %s)", err, t.dir)
	}
	return os.RemoveAll(t.dir)
}
