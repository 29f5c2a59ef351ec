package sim

// history checks that the clients' calls are linearizable. Each write returns its own place in the order, so
// there is no order to search for: it is enough that no two writes share a place, and that no call returns a
// place before one that had been returned when it began.
type history struct {
	// highest is the highest count that a call has returned.
	highest uint64
	// order has the write that made each count.
	order []*call
}

// record is what history knows of one call.
type record struct {
	// floor was the highest count when it began. effect is the count that it made, or zero.
	floor, effect     uint64
	refused, answered bool
}

func (w *world) invoked(c *call) { c.floor = w.history.highest }

// checkEffect: a write takes effect at most once, and never if it was refused.
func (w *world) checkEffect(c *call, count uint64) {
	h := &w.history
	switch {
	case c.refused:
		w.fail("history", "%v takes effect after its caller was told that it would not", c)
	case c.effect != 0 && c.effect != count:
		w.fail("history", "%v takes effect twice, as number %d and number %d", c, c.effect, count)
	case count > uint64(len(h.order)):
		c.effect, h.order = count, append(h.order, c)
	case h.order[count-1] != c:
		w.fail("history", "both %v and %v take effect as number %d", h.order[count-1], c, count)
	}
}

func (w *world) checkRefusal(c *call) {
	if c.effect != 0 {
		w.fail("history", "%v has taken effect, and its caller is told that it has not", c)
	}
	c.refused = true
}

func (w *world) checkReturn(c *call, count uint64) {
	switch {
	case c.write && count != c.effect:
		w.fail("history", "%v returns %d, but took effect as number %d", c, count, c.effect)
	case count < c.floor || c.write && count == c.floor:
		w.fail("history", "%v returns %d, though %d had been returned before it began", c, count, c.floor)
	}
	c.answered, w.history.highest = true, max(w.history.highest, count)
}
