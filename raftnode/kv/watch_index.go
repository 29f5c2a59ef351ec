package kv

import "slices"

// longestPrefix bounds the lookups for one event.
const longestPrefix = 256

// watchIndex finds the watchers of a key. It files each under the prefix that all keys of its span share, so a
// search is one lookup for each length of prefix in use.
type watchIndex struct {
	byPrefix map[string][]*watcher
	lengths  []int
	// uses counts the watchers with each length.
	uses [longestPrefix + 1]int32
}

func (p span) sharedPrefix() []byte {
	length := len(p.key)
	if !p.single() {
		length = 0
		for !p.open() && length < min(len(p.key), len(p.end)) && p.key[length] == p.end[length] {
			length++
		}
	}
	return p.key[:min(length, longestPrefix)]
}

func (x *watchIndex) add(w *watcher) {
	if x.byPrefix == nil {
		x.byPrefix = map[string][]*watcher{}
	}
	prefix := string(w.keys.sharedPrefix())
	x.byPrefix[prefix] = append(x.byPrefix[prefix], w)
	if x.uses[len(prefix)]++; x.uses[len(prefix)] == 1 {
		x.lengths = append(x.lengths, len(prefix))
	}
}

func (x *watchIndex) remove(w *watcher) {
	prefix := string(w.keys.sharedPrefix())
	if x.byPrefix[prefix] = without(x.byPrefix[prefix], w); len(x.byPrefix[prefix]) == 0 {
		delete(x.byPrefix, prefix)
	}
	if x.uses[len(prefix)]--; x.uses[len(prefix)] == 0 {
		x.lengths = without(x.lengths, len(prefix))
	}
}

func without[T comparable](list []T, item T) []T {
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}

// match hands a record of the state's history to each watcher that wants it.
func (x *watchIndex) match(s *state, r record, deliver func(*watcher, change)) {
	var previous record
	for _, length := range x.lengths {
		if length > len(r) {
			continue
		}
		for _, w := range x.byPrefix[string(r[:length])] {
			switch {
			case !w.wants(r):
			case !w.prevKV || r.version() == 1 || r.modified() <= s.compacted:
				deliver(w, change{record: r})
			default:
				if previous == nil {
					previous = s.get(r.key(), r.modified()-1)
				}
				deliver(w, change{r, previous})
			}
		}
	}
}
