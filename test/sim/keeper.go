package sim

func newKeeper(w *world) keeper { return newReckless(w) }
