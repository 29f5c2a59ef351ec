package raftnode

import (
	"errors"

	"quorate.dev/quorate/internal/core"
)

// MaxCommand bounds one command together with its machine's name, in bytes.
const MaxCommand = core.MaxCommand

// A proposal that fails with one of these was not applied, and never will be.
var (
	// ErrNotMember: the node is blank, was removed, or cannot use its disk.
	ErrNotMember = core.ErrNotMember
	// ErrNotLeader: the proposal was only for a leader.
	ErrNotLeader = core.ErrNotLeader
	// ErrBusy: too many proposals are waiting.
	ErrBusy = core.ErrBusy
	// ErrTooLarge: the command is over MaxCommand.
	ErrTooLarge = core.ErrTooLarge
	// ErrStopped: the node had stopped.
	ErrStopped = errors.New("the node has stopped")
)

// ErrUnknownOutcome means that a proposal may or may not take effect. So does the error of a context that ends
// while it waits.
var ErrUnknownOutcome = core.ErrUnknownOutcome
