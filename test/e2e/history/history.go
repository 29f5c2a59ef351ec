// Package history records what clients asked of a key-value store and what they were told, and checks that one
// order of those calls explains every answer.
package history

import (
	"fmt"
	"slices"
	"time"
)

// Kind is what a call asked for.
type Kind string

// The kinds of call. Each of them also reports the value that it found.
const (
	Get  Kind = "get"
	Put  Kind = "put"
	Swap Kind = "swap"
)

// Call is one request and its answer. No two calls write the same value, and a missing key reads as "".
type Call struct {
	Client int    `json:"client"`
	Kind   Kind   `json:"kind"`
	Key    string `json:"key"`
	// Value is what a Put writes, and what a Swap writes if it finds Expect.
	Value  string `json:"value,omitempty"`
	Expect string `json:"expect,omitempty"`

	// Start and End are on the writer's monotonic clock.
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`

	// Found is the key's value just before the call took effect, and Member the id of who said so.
	Found  string `json:"found,omitempty"`
	Member uint64 `json:"member,omitempty"`
	// Err is set if there was no answer. Such a write may take effect at any later time, or never.
	Err string `json:"err,omitempty"`
}

// History holds calls in any order.
type History []Call

// Summary is what a history shows of the service that clients got.
type Summary struct {
	// Writes and Reads count the calls that were answered.
	Writes, Reads             int
	FailedWrites, FailedReads int
	// LongestGap is between two acknowledged writes, and ended at GapEnd.
	LongestGap, GapEnd time.Duration
	// FirstFailure is the error of the first call in the history that failed.
	FirstFailure string
}

// Summarize counts the calls, and finds the longest gap.
func (h History) Summarize() Summary {
	var summary Summary
	var acknowledged []time.Duration
	for _, call := range h {
		switch {
		case call.Err == "" && call.Kind == Get:
			summary.Reads++
		case call.Err == "":
			summary.Writes++
			acknowledged = append(acknowledged, call.End)
		case call.Kind == Get:
			summary.FailedReads++
		default:
			summary.FailedWrites++
		}
		if call.Err != "" && summary.FirstFailure == "" {
			summary.FirstFailure = fmt.Sprintf("%s from %v to %v: %s",
				call.Kind, call.Start.Round(time.Millisecond), call.End.Round(time.Millisecond), call.Err)
		}
	}
	slices.Sort(acknowledged)
	for i := 1; i < len(acknowledged); i++ {
		if gap := acknowledged[i] - acknowledged[i-1]; gap > summary.LongestGap {
			summary.LongestGap, summary.GapEnd = gap, acknowledged[i]
		}
	}
	return summary
}

func (s Summary) String() string {
	text := fmt.Sprintf("%d writes and %d reads answered; %d writes and %d reads failed; longest gap between writes %v, ending at %v",
		s.Writes, s.Reads, s.FailedWrites, s.FailedReads, s.LongestGap.Round(time.Millisecond), s.GapEnd.Round(time.Millisecond))
	if s.FirstFailure != "" {
		text += "; first failure: " + s.FirstFailure
	}
	return text
}
