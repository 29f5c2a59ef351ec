package raftnode

import (
	"context"
	"errors"
	"fmt"

	"quorate.dev/quorate/raftnode/membership"
)

// The first byte of an answer to a call says what follows, so that a handler's error is not taken for the network's.
const (
	callAnswered byte = iota
	callFailed
)

// CallLeader runs the named machine's LeaderHandler on the leader, wherever that is, and gives its response. It
// tries again until the context ends if the leader changes or cannot be reached, so a handler may run twice.
// A handler's error comes back as text.
//
// The request with the machine's name, and the response, must each be shorter than MaxCommand.
func (n *Node) CallLeader(ctx context.Context, machine string, request []byte) ([]byte, error) {
	if len(machine)+len(request) >= MaxCommand {
		return nil, ErrTooLarge
	}
	defer n.callers.Add(-1)
	if n.callers.Add(1) > MaxWaiting {
		return nil, ErrBusy
	}
	for {
		status, err := n.await(ctx, func(s *membership.Status) bool { return s.Leader != 0 || !isMember(s.State) })
		if err != nil {
			return nil, err
		}
		if status.Leader == 0 {
			return nil, ErrNotMember
		}
		switch answer, err := n.callOnce(ctx, &status, machine, request); {
		case err != nil || len(answer) == 0:
			if !sleep(ctx, n.config.ElectionTimeout/20) {
				return nil, errors.Join(ctx.Err(), err)
			}
		case answer[0] == callAnswered:
			return answer[1:], nil
		default:
			return nil, errors.New(string(answer[1:]))
		}
	}
}

func isMember(state membership.State) bool {
	return state == membership.Follower || state == membership.Candidate || state == membership.Leader
}

func (n *Node) callOnce(ctx context.Context, status *membership.Status, machine string, request []byte) ([]byte, error) {
	if status.Leader == status.ID {
		return n.handleCall(ctx, machine, request)
	}
	// A leader that has gone silent would hold the call for good.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_, _ = n.await(ctx, func(s *membership.Status) bool { return s.Ballot != status.Ballot })
	}()
	return n.transport.Call(ctx, status.Leader, machine, request)
}

func (n *Node) handleCall(ctx context.Context, machine string, request []byte) ([]byte, error) {
	if n.Status().State != membership.Leader {
		return nil, ErrNotLeader
	}
	handler, ok := n.config.Machines[machine].(LeaderHandler)
	if !ok {
		return fmt.Appendf([]byte{callFailed}, "the leader has no state machine named %q that takes calls", machine), nil
	}
	response, err := handler.HandleCall(ctx, request)
	switch {
	case errors.Is(err, ErrNotLeader), err != nil && ctx.Err() != nil:
		return nil, err
	case err != nil:
		return fmt.Appendf([]byte{callFailed}, "%.65536s", err.Error()), nil
	case len(response) >= MaxCommand:
		return append([]byte{callFailed}, "the response is 8 MiB or larger"...), nil
	}
	return append([]byte{callAnswered}, response...), nil
}
