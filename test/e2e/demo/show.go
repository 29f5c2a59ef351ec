package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
)

// show is to the demo what a *testing.T is to a test.
type show struct {
	ctx      context.Context
	failed   atomic.Bool
	cleanups []func()
}

// perform runs the demo, cleans up however it ends, and exits with 1 if it failed.
func perform(play func(*show)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	s, ended := &show{ctx: ctx}, make(chan struct{})
	go func() {
		defer close(ended)
		play(s)
	}()
	<-ended
	interrupted := ctx.Err() != nil
	if interrupted {
		// That needs no diagnosis.
		s.failed.Store(false)
	}
	stop()
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	if interrupted || s.Failed() {
		os.Exit(1)
	}
}

func (s *show) Helper()                  {}
func (s *show) Context() context.Context { return s.ctx }
func (s *show) Failed() bool             { return s.failed.Load() }
func (s *show) Cleanup(cleanup func())   { s.cleanups = append(s.cleanups, cleanup) }

// Logf is quiet while all goes well.
func (s *show) Logf(format string, args ...any) {
	if s.Failed() {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func (s *show) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf("demo: "+format, args...)
}

func (s *show) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}
