package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
	// proposalRetry is the pause after a command that the node could not take.
	proposalRetry = 50 * time.Millisecond
	// clockCheck is the longest sleep between runs, as timers do not follow a clock that is set.
	clockCheck = time.Second
)

// Serve runs the jobs whenever this member leads. Call it once on every member, for instance as the function of
// raftnode.Run. It returns once the context or the node has ended and every Func has returned.
func (s *Scheduler) Serve(ctx context.Context, node *raftnode.Node) error {
	if node.Machine(MachineName) != s.Machine() {
		return fmt.Errorf("the node lacks this scheduler's Machine under the name %q", MachineName)
	}
	if err := node.Metrics().Register(collector{s}); err != nil {
		return fmt.Errorf("is Serve running already? %w", err)
	}
	defer node.Metrics().Unregister(collector{s})
	ctx, cancel := context.WithCancel(ctx)
	var runners sync.WaitGroup
	for _, job := range s.jobs {
		r := &runner{scheduledJob: job, machine: s.machine, node: node, logger: node.Logger().With("job", job.Name)}
		runners.Go(func() { r.serve(ctx) })
	}
	select {
	case <-ctx.Done():
	case <-node.Done():
	}
	cancel()
	runners.Wait()
	return nil
}

// runner is the one goroutine that runs a job on this member, so two attempts never overlap here.
type runner struct {
	scheduledJob
	machine *machine
	node    *raftnode.Node
	logger  *slog.Logger
}

func (r *runner) serve(ctx context.Context) {
	for status := range r.node.Watch(ctx) {
		if status.State == membership.Leader && status.Lowest.Application >= r.MinApplicationVersion {
			r.lead(ctx)
		}
	}
}

// lead returns when this leadership ends. What it decides from a stale record is refused, and decided anew.
func (r *runner) lead(serving context.Context) {
	ctx, cancel := context.WithCancelCause(serving)
	defer cancel(nil)
	defer context.AfterFunc(r.node.Leadership(), func() { cancel(ErrClaimLost) })()
	for retry := firstRetry; ctx.Err() == nil; {
		next, idle := r.decide(r.machine.record(r.Name), instantOf(time.Now()))
		if next == nil {
			sleep(ctx, min(idle, clockCheck))
			continue
		}
		status := r.node.Status()
		if status.Draining {
			// A last voter leads until it stops, and should start nothing new.
			return
		}
		next.Holder = status.Name
		claimed, err := send(ctx, r.node.ProposeAsLeader, *next)
		switch {
		case err != nil:
			sleep(ctx, proposalRetry)
		case next.Kind == plan:
			r.logger.Info("Job scheduled", "schedule", claimed.Schedule, "from", claimed.From.time())
		case r.attempt(serving, ctx, claimed):
			retry = firstRetry
		default:
			sleep(ctx, retry)
			retry = min(2*retry, lastRetry)
		}
	}
}

// attempt reports whether the function did its work.
func (r *runner) attempt(serving, leading context.Context, claimed record) bool {
	ctx, lose := context.WithCancelCause(leading)
	defer lose(nil)
	logger := r.logger.With("scheduled", claimed.Scheduled.time(), "token", claimed.Token, "attempt", claimed.Attempts)
	if r.schedule.next(claimed.Since) < claimed.Scheduled {
		logger = logger.With("mergedSince", claimed.Since.time())
	}
	logger.Info("Run claimed")
	err := r.call(ctx, &Run{
		Job: r.Name, Scheduled: claimed.Scheduled.time(), Since: claimed.Since.time(), Token: claimed.Token,
		Attempt: claimed.Attempts, Resume: bytes.Clone(claimed.Checkpoint), node: r.node, lose: lose,
	})
	switch {
	case ctx.Err() != nil:
		// Even nil does not count now: many functions return it when they are told to stop.
		logger.Info("Run interrupted", "cause", context.Cause(ctx), "error", err)
		return false
	case err != nil:
		logger.Error("Run failed, and will be tried again", "error", err)
		return false
	}
	// The end of leadership does not stop this, as it may still arrive before the successor's claim.
	for serving.Err() == nil {
		switch _, err := send(serving, r.node.Propose, command{Kind: finish, Job: r.Name, Token: claimed.Token}); {
		case err == nil:
			logger.Info("Run finished")
			return true
		case errors.Is(err, ErrClaimLost):
			logger.Info("Run ended after its claim was lost")
			return true
		}
		sleep(serving, proposalRetry)
	}
	return true
}

func (r *runner) call(ctx context.Context, run *Run) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return r.Func(ctx, run)
}

func send(ctx context.Context, propose func(context.Context, string, []byte) (any, error), c command) (record, error) {
	var data bytes.Buffer
	if err := encode(&data, c); err != nil {
		return record{}, err
	}
	result, err := propose(ctx, MachineName, data.Bytes())
	after, accepted := result.(record)
	if err == nil && !accepted {
		err = ErrClaimLost
	}
	return after, err
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
