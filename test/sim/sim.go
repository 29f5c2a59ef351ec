// Package sim runs the real core and the real planner in a modelled world: a network, disks, clocks, clients
// and Kubernetes. One seed decides everything, so a run replays exactly.
//
// A run is a storm of faults and then a calm. The checkers (check_*.go) watch both from outside, and in the calm
// the cluster must reach what was asked of it, or be unable to for a reason that the world confirms.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"quorate.dev/quorate/internal/core"
)

const (
	// timeout is the election timeout, and the scale of every other time.
	timeout = time.Second
	// patience is how long the calm may last.
	patience = 400 * timeout
	// maxEvents ends a run that spins without time passing.
	maxEvents = 2_000_000
	// addresses is how many places there are for a process to listen.
	addresses = 12
)

// Options change what a run tells, never what happens in it.
type Options struct {
	// Transcript, if set, gets a line for each thing that happens. Messages adds one for each message and write.
	Transcript io.Writer
	Messages   bool
	// HarmOnly turns off the checkers of the protocol's own rules, which leaves those of what they protect.
	HarmOnly bool
}

// Result is how a run went.
type Result struct {
	Seed uint64
	// Ending says who changed the cluster and how that ended, unless Failure is set.
	Ending  string
	Failure *Failure
	Paths   Paths
	Events  int
}

// Failure is a broken promise.
type Failure struct {
	Checker string
	At      time.Duration
	Detail  string
}

func (f *Failure) Error() string { return fmt.Sprintf("%s, at %v: %s", f.Checker, f.At, f.Detail) }

// A keeper runs the processes and decides who is in the cluster: the operator on Kubernetes, or a reckless admin.
type keeper interface {
	// begin sets the first processes going, and calm undoes the keeper's own faults.
	begin()
	calm()
	// noticed is called after each step of a process, and exited once it has ended.
	noticed(p *process, before *view)
	exited(p *process)
	// lose destroys the data of a running process.
	lose(p *process)
	// reached reports whether the cluster is as it was asked to be.
	reached() bool
	// excuse gives the reason, confirmed against the world, why it cannot be; or "".
	excuse() string
	name() string
}

type world struct {
	Options
	dice
	queue
	mix     mix
	keeper  keeper
	network network
	clients clients
	storm   bool

	// disks has every disk there has ever been, and running the processes that are alive.
	disks   []*disk
	running []*process

	lineage  lineage
	commits  commits
	history  history
	founding founding
	paths    Paths
}

// Run simulates one seed.
func Run(seed uint64, options Options) (result Result) {
	w := &world{Options: options, dice: dice{rand.New(rand.NewPCG(seed, 0))}, storm: true}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *Failure:
			result.Failure = cause
		default:
			result.Failure = &Failure{Checker: "panic", At: w.now, Detail: fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
		if result.Failure != nil {
			w.say("FAILED: %v", result.Failure)
			w.describe()
		}
		result.Seed, result.Paths, result.Events = seed, w.paths, w.handled
	}()
	w.mix = newMix(w.dice)
	if w.percent(50) {
		w.keeper = newOwner(w)
	} else {
		w.keeper = newReckless(w)
	}
	w.say("seed %d, %s: %+v", seed, w.keeper.name(), w.mix)
	w.keeper.begin()
	w.callLater()
	w.strikeLater()
	w.runUntil(w.mix.storm)
	w.calm()
	result.Ending = w.keeper.name() + ": " + w.checkConvergence()
	w.say("%s", result.Ending)
	return result
}

func (w *world) calm() {
	w.say("the faults stop")
	w.storm = false
	w.heal()
	for _, p := range w.running {
		p.disk.slowUntil = 0
	}
	w.keeper.calm()
}

// fail ends the run. It unwinds the stack, so that a checker can be called from anywhere.
func (w *world) fail(checker, format string, args ...any) {
	panic(&Failure{Checker: checker, At: w.now, Detail: w.named(fmt.Sprintf(format, args...))})
}

func (w *world) diskOf(id core.ID) *disk {
	for _, d := range w.disks {
		if d.id == id {
			return d
		}
	}
	return nil
}

// leaders gives every process that thinks that it leads.
func (w *world) leaders() []*process {
	return slices.DeleteFunc(slices.Clone(w.running), func(p *process) bool { return !p.leads() })
}
