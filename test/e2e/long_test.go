//go:build e2e

package e2e

import (
	"flag"
	"testing"
)

var withLong = flag.Bool("long", false, "also run the tests that make e2e has no time for")

// needLong skips a test unless the long ones are wanted.
func needLong(t *testing.T) {
	t.Helper()
	if !*withLong {
		t.Skip("make e2e has no time for it: run make e2e-long")
	}
}
