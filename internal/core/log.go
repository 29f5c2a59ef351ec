package core

import (
	"fmt"
	"slices"
	"sort"
)

// log knows the ballot and size of every entry, and holds the newest ones. Older ones are read from the disk.
//
// base.Index <= snapshot.Index <= commit <= last().Index, and synced <= submitted <= last().Index.
type log struct {
	disk     Disk
	snapshot Snapshot
	// base is the entry before the first that is kept.
	base Position
	// runs has the first entry of each ballot, ascending. The first run holds base.
	runs []Position
	// offsets[i] is the running total of sizes through entry base.Index+i.
	offsets []int
	// cache is the end of the log, and always holds what is not synced. Messages and writes share its
	// elements, so they are never overwritten.
	cache      []Entry
	cacheBytes int
	// evicted is the size of the entries that the array behind cache may still keep in memory.
	evicted int
	// configurations has the snapshot's, then each later one of the log.
	configurations []configurationAt

	commit    uint64
	submitted uint64
	synced    uint64
}

func (l *log) load(disk Disk, cacheBytes int) error {
	l.disk, l.cacheBytes = disk, cacheBytes
	snapshot := disk.Snapshot()
	l.reset(snapshot)
	first := true
	for entry, err := range disk.Entries(0) {
		switch {
		case err != nil:
			return err
		case first && entry.Index <= snapshot.Index:
			// The ballot before it is not stored, so this entry can only serve as the base.
			l.startAfter(entry.Position)
		case entry.Index != l.last().Index+1:
			return fmt.Errorf("log entry %d follows entry %d", entry.Index, l.last().Index)
		default:
			l.append(entry)
			l.synced = entry.Index
			l.evict(0)
		}
		first = false
	}
	if !l.has(snapshot.Position) {
		return fmt.Errorf("the log does not hold entry %d, the last of its snapshot", snapshot.Index)
	}
	l.synced, l.submitted = l.last().Index, l.last().Index
	return nil
}

// reset drops every entry, and continues after a snapshot.
func (l *log) reset(snapshot Snapshot) {
	l.startAfter(snapshot.Position)
	l.snapshot, l.commit = snapshot, snapshot.Index
	l.configurations = []configurationAt{snapshot.configurationAt()}
}

func (l *log) startAfter(base Position) {
	l.base, l.runs, l.offsets, l.cache = base, []Position{base}, []int{0}, nil
}

func (l *log) last() Position {
	return Position{Index: l.base.Index + uint64(len(l.offsets)-1), Ballot: l.runs[len(l.runs)-1].Ballot}
}

// at gives the position of an entry from base to last.
func (l *log) at(index uint64) Position {
	run := len(l.runs) - 1
	for l.runs[run].Index > index {
		run--
	}
	return Position{Index: index, Ballot: l.runs[run].Ballot}
}

func (l *log) has(p Position) bool {
	return p.Index >= l.base.Index && p.Index <= l.last().Index && l.at(p.Index) == p
}

// mayMatch gives the last index at which this log can agree with one that has the position. It is below base
// if they part before that.
func (l *log) mayMatch(p Position) uint64 {
	index := min(p.Index, l.last().Index)
	for run := len(l.runs) - 1; run >= 0 && p.Ballot.Less(l.runs[run].Ballot); run-- {
		index = min(index, max(l.runs[run].Index, 1)-1)
	}
	return index
}

// bytesBetween gives the size of the entries after one index, through another. Compacted ones count nothing.
func (l *log) bytesBetween(after, through uint64) int {
	return l.offsets[max(through, l.base.Index)-l.base.Index] - l.offsets[max(after, l.base.Index)-l.base.Index]
}

// within gives the lowest index after which the entries through another take at most so many bytes.
func (l *log) within(bytes int, through uint64) uint64 {
	return l.base.Index + uint64(sort.SearchInts(l.offsets, l.offsets[through-l.base.Index]-bytes))
}

func (l *log) append(entry Entry) {
	if entry.Ballot != l.last().Ballot {
		l.runs = append(l.runs, entry.Position)
	}
	l.offsets = append(l.offsets, l.offsets[len(l.offsets)-1]+entry.Size())
	l.cache = enqueue(l.cache, entry)
	if entry.Kind == EntryConfiguration && entry.Index > l.snapshot.Index {
		l.configurations = append(l.configurations, configurationAt{entry.Configuration, entry.Index})
	}
}

// enqueue is append for a slice whose front is dropped as its end grows. Append's own steps of a quarter would copy
// each element five times.
func enqueue[T any](queue []T, element T) []T {
	if len(queue) == cap(queue) {
		queue = slices.Grow(queue, max(len(queue), 64))
	}
	return append(queue, element)
}

// truncate drops the entries after an index, and with them their configurations. None of them is committed.
func (l *log) truncate(last uint64) {
	dropped := int(l.last().Index - last)
	l.cache = slices.Clip(l.cache[:max(len(l.cache)-dropped, 0)])
	l.offsets = l.offsets[:len(l.offsets)-dropped]
	l.runs = slices.DeleteFunc(l.runs, func(run Position) bool { return run.Index > last })
	l.configurations = slices.DeleteFunc(l.configurations, func(c configurationAt) bool { return c.index > last })
	l.submitted, l.synced = min(l.submitted, last), min(l.synced, last)
}

// compact forgets the entries through an index that is synced and that the snapshot covers.
func (l *log) compact(through uint64) {
	base := l.at(through)
	l.offsets = slices.Clone(l.offsets[through-l.base.Index:])
	later := slices.DeleteFunc(l.runs, func(run Position) bool { return run.Index <= through })
	l.base, l.runs = base, append([]Position{base}, later...)
	l.cache = l.cache[max(len(l.cache)-(len(l.offsets)-1), 0):]
}

func (l *log) firstCached() uint64 { return l.last().Index + 1 - uint64(len(l.cache)) }

// evict drops synced entries from the cache. It keeps a short tail, and more only if all after an index are needed.
func (l *log) evict(neededAfter uint64) {
	if l.synced <= l.base.Index {
		return
	}
	keep := 1 + max(l.within(l.cacheBytes, l.synced), min(l.within(l.cacheBytes/16, l.synced), neededAfter))
	if first := l.firstCached(); keep > first {
		l.cache, l.evicted = l.cache[keep-first:], l.evicted+l.bytesBetween(first-1, keep-1)
	}
	if l.evicted > l.cacheBytes/4 {
		l.cache, l.evicted = slices.Clone(l.cache), 0
	}
}

// entries gives at least the entry after an index, and as many more through another as fit.
func (l *log) entries(after, through uint64, bytes int) ([]Entry, error) {
	fit := uint64(sort.SearchInts(l.offsets, l.offsets[after-l.base.Index]+bytes+1)-1) + l.base.Index
	through = min(through, max(fit, after+1))
	first := l.firstCached()
	if after+1 >= first {
		return slices.Clip(l.cache[after+1-first : through+1-first]), nil
	}
	through = min(through, first-1)
	entries := make([]Entry, 0, through-after)
	for entry, err := range l.disk.Entries(after + 1) {
		if err != nil {
			return nil, err
		}
		if entry.Position != l.at(after+1+uint64(len(entries))) {
			break
		}
		if entries = append(entries, entry); entry.Index == through {
			return entries, nil
		}
	}
	return nil, fmt.Errorf("%w: entry %d is gone", ErrRolledBack, after+1+uint64(len(entries)))
}
