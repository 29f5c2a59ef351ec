package kv

import (
	"cmp"
	"fmt"
	"time"
)

// The values of Settings that are left zero.
const (
	DefaultQuota       = 512 << 20
	DefaultKeepHistory = time.Hour
)

// Settings bound a store. They travel in the log, so that all members agree: those of the leader are in force.
type Settings struct {
	// Quota is the most bytes that a put may bring the store to. Each kept version of a key counts as its key,
	// its value and 128 bytes.
	Quota int64
	// KeepHistory is how long a past revision stays readable, unless the quota needs its space sooner.
	KeepHistory time.Duration
}

// Validate refuses negative values.
func (s Settings) Validate() error {
	if s.Quota < 0 {
		return fmt.Errorf("the quota is %d bytes, and must not be negative", s.Quota)
	}
	if s.KeepHistory < 0 {
		return fmt.Errorf("the time to keep history is %v, and must not be negative", s.KeepHistory)
	}
	return nil
}

func (s Settings) withDefaults() Settings {
	return Settings{cmp.Or(s.Quota, DefaultQuota), cmp.Or(s.KeepHistory, DefaultKeepHistory)}
}
