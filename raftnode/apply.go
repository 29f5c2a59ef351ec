package raftnode

import (
	"context"
	"errors"
	"fmt"
	"io"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/heap"
	"quorate.dev/quorate/internal/store"
)

// applyJob is an Apply with what it needs from under the lock.
type applyJob struct {
	*core.Apply
	boot uint64
	// snapshot is open already, so that a newer one cannot take its file away.
	snapshot io.ReadCloser
}

type appliedProposal struct {
	sequence uint64
	value    any
}

func (n *Node) startApply(apply *core.Apply) error {
	job := applyJob{Apply: apply, boot: n.core.Boot()}
	if apply.Restore != nil {
		var err error
		if job.snapshot, err = n.store.ReadSnapshot(apply.Restore.Index); err != nil {
			return err
		}
		n.core.Restoring(n.store.SnapshotBytes())
		n.heap.applying(int(n.store.SnapshotBytes()))
	}
	for i := range apply.Entries {
		n.heap.applying(len(apply.Entries[i].Data))
	}
	n.applies <- job
	return nil
}

// apply is the one goroutine that changes the state machines.
func (n *Node) apply() {
	defer n.dropUnstartedApply()
	var own []appliedProposal
	for {
		var job applyJob
		select {
		case <-n.working.Done():
			return
		case job = <-n.applies:
		}
		var err error
		if own, err = n.carryOut(job, own[:0]); err != nil {
			n.fail(err)
			return
		}
		n.tell(func(c *core.Core) {
			if c.Applied(); job.Restore != nil {
				n.heap.sample(heap.Live())
			}
			for _, applied := range own {
				n.finishProposal(applied.sequence, result{value: applied.value})
			}
		})
		clear(own)
	}
}

func (n *Node) dropUnstartedApply() {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case job := <-n.applies:
		if job.snapshot != nil {
			_ = job.snapshot.Close()
		}
	default:
	}
}

func (n *Node) carryOut(job applyJob, own []appliedProposal) ([]appliedProposal, error) {
	if job.Restore != nil {
		source := &watchedReader{ctx: n.working, source: job.snapshot}
		err := n.machines.restore(source)
		// The file's own error tells corruption from a machine's fault, however the machine passed it on.
		if err = errors.Join(source.err, err, job.snapshot.Close()); err != nil {
			return nil, fmt.Errorf("restoring the snapshot at entry %d: %w", job.Restore.Index, err)
		}
		n.logger.Info("Restored a snapshot", "index", job.Restore.Index)
	}
	for i := range job.Entries {
		entry := &job.Entries[i]
		if entry.Kind != core.EntryCommand {
			continue
		}
		local := entry.Origin.Boot == job.boot
		value, err := n.machines.apply(entry.Position, entry.Data, local)
		if err != nil {
			return nil, fmt.Errorf("applying entry %d: %w", entry.Index, err)
		}
		if local {
			own = append(own, appliedProposal{entry.Origin.Sequence, value})
		}
	}
	if job.Save != nil {
		captured, err := n.machines.capture(false)
		n.workers.Go(func() { n.save(*job.Save, captured, err) })
	}
	return own, nil
}

// save may fail without harm: the log still holds everything, and the core asks again.
func (n *Node) save(snapshot core.Snapshot, captured *capture, err error) {
	var bytes int64
	if err == nil {
		bytes, err = n.store.SaveSnapshot(snapshot, func(w io.Writer) error {
			return captured.save(cancellableWriter{n.working, w})
		})
	}
	if closeErr := captured.close(); closeErr != nil {
		n.logger.Warn("Releasing a snapshot failed", "error", closeErr)
	}
	switch {
	case n.working.Err() != nil:
	case err != nil:
		n.logger.Warn("Saving a snapshot failed", "index", snapshot.Index, "error", err)
		full := errors.Is(err, store.ErrFull)
		if full {
			n.dropSpares()
		}
		n.tell(func(c *core.Core) {
			c.SnapshotFailed()
			if full {
				n.room.unsaved = snapshot.Index
			}
		})
	default:
		n.logger.Info("Saved a snapshot", "index", snapshot.Index, "bytes", bytes)
		n.tell(func(c *core.Core) { c.SnapshotSaved(bytes) })
	}
}

// watchedReader stops with its context, and remembers the error of its source.
type watchedReader struct {
	ctx    context.Context
	source io.Reader
	err    error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

type cancellableWriter struct {
	ctx  context.Context
	sink io.Writer
}

func (w cancellableWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.sink.Write(p)
}
