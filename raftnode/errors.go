package raftnode

import (
	"errors"

	"quorate.dev/quorate/internal/core"
)

// MaxCommand is a size in bytes. A command and its machine's name, together, must be shorter.
const MaxCommand = core.MaxCommand

// MaxWaiting bounds the calls of Propose, Read and CallLeader that wait on one member, each kind by itself.
// Further ones fail at once with ErrBusy.
const MaxWaiting = 1 << 14

// A proposal that fails with one of these was not applied, and never will be.
var (
	// ErrNotMember: the node is blank or fenced, was removed, or cannot use its disk.
	ErrNotMember = core.ErrNotMember
	// ErrNotLeader: the proposal was only for a leader.
	ErrNotLeader = core.ErrNotLeader
	// ErrBusy: too many calls are waiting.
	ErrBusy = core.ErrBusy
	// ErrTooLarge: the command is over MaxCommand.
	ErrTooLarge = core.ErrTooLarge
	// ErrBadCommand: a Checker, here or on the leader, turned it down, or the leader has no such machine.
	ErrBadCommand = errors.New("the command cannot be applied")
	// ErrStopped: the node had stopped.
	ErrStopped = errors.New("the node has stopped")
)

// ErrUnknownOutcome means that a proposal may or may not take effect. So does the error of a context that ends
// while it waits.
var ErrUnknownOutcome = core.ErrUnknownOutcome
