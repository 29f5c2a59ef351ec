package raftnode

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"quorate.dev/quorate/raftnode/membership"
)

// Run is a member's whole life, as the operator expects it. It starts a node, and calls serve once that is Ready.
//
// On SIGTERM, SIGINT or the end of ctx, it hands leadership over, keeps serving for Config.DrainDelay, and then
// ends serve's context. serve should finish the calls that it has open, and return; the node stops after that.
//
// serve's context also ends if the member is removed or its disk is corrupt. Run then goes on reporting that,
// with no clients, and calls serve again only if the node is Ready again. If serve returns unasked, so does Run.
func Run(ctx context.Context, config Config, serve func(ctx context.Context, node *Node) error) error {
	ctx, stopSignals := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stopSignals()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stopSignals)
	node, err := Start(config)
	if err != nil {
		return err
	}
	for again := true; again && err == nil; {
		if _, waitErr := node.await(ctx, func(s *membership.Status) bool { return s.Ready }); waitErr != nil {
			break
		}
		again, err = node.serveWhileReady(ctx, serve)
	}
	return errors.Join(err, node.Shutdown(context.WithoutCancel(ctx)))
}

// serveWhileReady reports whether it ended because the node is no longer ready.
func (n *Node) serveWhileReady(ctx context.Context, serve func(context.Context, *Node) error) (bool, error) {
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	served := make(chan error, 1)
	go func() {
		defer stopWatching()
		defer stopServing()
		served <- serve(serving, n)
	}()

	_, err := n.await(watching, func(s *membership.Status) bool { return !s.Ready })
	if ctx.Err() != nil {
		n.logger.Info("Draining")
		delay, cancel := context.WithTimeout(serving, n.config.DrainDelay)
		defer cancel()
		n.Drain(serving)
		_, _ = n.await(delay, func(s *membership.Status) bool { return !s.Ready })
	}
	stopServing()
	return err == nil && ctx.Err() == nil, <-served
}
