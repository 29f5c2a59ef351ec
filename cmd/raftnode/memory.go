package main

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// gRPC's own pool has no size between 32 KiB and 1 MiB, and clears a whole buffer for each message. It can be
// replaced only before the first use.
func init() {
	pool, err := mem.NewBinaryTieredBufferPool(8, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20)
	if err != nil {
		panic(err) // Only an exponent that is too large fails.
	}
	experimental.SetDefaultBufferPool(pool)
}
