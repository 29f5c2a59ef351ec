package sim

import (
	"math/rand/v2"
	"slices"
	"time"
)

// dice are the only source of chance.
type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return chance > 0 && d.IntN(100) < chance }

// between includes both ends.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

// spell gives a length of time that is as likely to be a small part of the limit as a large one.
func (d dice) spell(limit time.Duration) time.Duration { return d.upTo(limit >> d.IntN(5)) }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func shuffled[T any](d dice, from []T) []T {
	all := slices.Clone(from)
	d.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// some gives at least one.
func some[T any](d dice, from []T) []T { return shuffled(d, from)[:d.between(1, len(from))] }
