// Package quota relates the key-value store's quota to the memory and the volume of a member. It has no
// dependencies, so that the operator can use it.
package quota

import "math"

const (
	// Least is the smallest quota that For gives, however little there is.
	Least = 4 << 20

	// baseMemory is what a busy member needs with no data: the program, its buffers and the end of its log.
	baseMemory = 96 << 20
	// A member that receives a snapshot holds two states, and Go lets the heap grow to twice what is in use.
	memoryPerByte = 4

	// The volume holds two snapshots, a log of half a snapshot or leastLog, and spareVolume: the log that is kept
	// for members that lag, and the reserve.
	leastLog    = 32 << 20
	spareVolume = (128 + 16) << 20
)

// For gives the largest quota with which neither the memory nor the volume runs out. Zero stands for no limit.
func For(memoryBytes, volumeBytes int64) int64 {
	quota := int64(math.MaxInt64)
	if memoryBytes > 0 {
		quota = (memoryBytes - baseMemory) / memoryPerByte
	}
	if volumeBytes > 0 {
		room := volumeBytes - spareVolume
		quota = min(quota, (room-leastLog)/2, room/5*2)
	}
	return max(quota, Least)
}

// MemoryFor gives the least memory for which For allows so much data.
func MemoryFor(dataBytes int64) int64 {
	if dataBytes > (math.MaxInt64-baseMemory)/memoryPerByte {
		return math.MaxInt64
	}
	return baseMemory + memoryPerByte*max(dataBytes, 0)
}
