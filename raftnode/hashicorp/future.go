package hashicorp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

// outcomeGrace is how long a former leader waits to learn the fate of a command. After a hand-over it learns at
// once, and the command need not end in doubt.
const outcomeGrace = time.Second

// transferGrace is how long it waits to hear from its successor.
const transferGrace = 10 * time.Second

// future is a raft.ApplyFuture. Its function blocks until the end, and always gives the same.
type future func() (applied, error)

func (f future) Error() error {
	_, err := f()
	return err
}

func (f future) Index() uint64 {
	result, _ := f()
	return result.index
}

func (f future) Response() any {
	result, _ := f()
	return result.response
}

func failed(err error) future { return func() (applied, error) { return applied{}, err } }

// begin starts the work now, as the library does whether or not anyone waits.
func begin(work func() error) future {
	wait := sync.OnceValues(func() (applied, error) { return applied{}, translate(work()) })
	go func() { _, _ = wait() }()
	return wait
}

func awaiting(leadership context.Context, proposal raftnode.Proposal) future {
	return sync.OnceValues(func() (applied, error) {
		ctx, cancel := outlast(leadership, outcomeGrace)
		defer cancel()
		value, err := proposal.Wait(ctx)
		result, _ := value.(applied)
		return result, translate(err)
	})
}

// outlast gives a context that ends a while after another.
func outlast(first context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(first))
	stop := context.AfterFunc(first, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() { stop(); cancel() }
}

// translate gives the library's own values, since its users compare errors with ==.
func translate(err error) error {
	refusal, refused := errors.AsType[*membership.Refusal](err)
	switch {
	case errors.Is(err, raftnode.ErrNotLeader), errors.Is(err, raftnode.ErrNotMember), refused && refusal.Reason == membership.NotLeader:
		return raft.ErrNotLeader
	case errors.Is(err, raftnode.ErrUnknownOutcome), errors.Is(err, context.Canceled):
		return raft.ErrLeadershipLost
	case errors.Is(err, raftnode.ErrStopped):
		return raft.ErrRaftShutdown
	}
	return err
}

type configurationFuture struct {
	configuration raft.Configuration
	index         uint64
}

func (configurationFuture) Error() error                        { return nil }
func (f configurationFuture) Index() uint64                     { return f.index }
func (f configurationFuture) Configuration() raft.Configuration { return f.configuration }
