package kv

import (
	"slices"
	"sort"
)

// event is one put or deletion.
type event struct {
	record record
	// garbage is state.garbage just after it, which lets a compaction tell what it frees without a walk.
	garbage int64
}

const chunkEvents = 512

// history is the events from first up to end, in the order in which they happened. Positions never shift.
// A copy is a stable view: no slot that it can see is written again.
type history struct {
	chunks     []*[chunkEvents]event
	first, end int
}

func (h *history) at(position int) *event {
	return &h.chunks[position/chunkEvents-h.first/chunkEvents][position%chunkEvents]
}

func (h *history) add(e event) {
	if h.end%chunkEvents == 0 {
		h.chunks = append(h.chunks, new([chunkEvents]event))
	}
	*h.at(h.end) = e
	h.end++
}

// search finds the first event that passes a test which all later ones pass too, or else gives end.
func (h *history) search(test func(*event) bool) int {
	return h.first + sort.Search(h.end-h.first, func(i int) bool { return test(h.at(h.first + i)) })
}

// after finds the first event that is later than a revision.
func (h *history) after(revision int64) int {
	return h.search(func(e *event) bool { return e.record.modified() > revision })
}

// dropBefore lets go of the events before a position.
func (h *history) dropBefore(position int) {
	if position <= h.first {
		return
	}
	h.chunks = slices.Clone(h.chunks[position/chunkEvents-h.first/chunkEvents:])
	h.first = position
	if dropped := position % chunkEvents; dropped > 0 {
		chunk := new([chunkEvents]event)
		copy(chunk[dropped:], h.chunks[0][dropped:])
		h.chunks[0] = chunk
	}
}
