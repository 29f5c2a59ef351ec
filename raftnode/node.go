// Package raftnode replicates a program's state machines with Raft.
//
// Start runs a node inside any program. Run also follows the pod contract, so that the operator can manage the
// program: it takes the settings of ConfigFromEnv, serves once it has caught up, and drains on SIGTERM.
//
// A node on an empty directory is blank. It becomes a member by Found, or when a leader adds it by Change.
package raftnode

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/store"
	"quorate.dev/quorate/internal/transport"
	"quorate.dev/quorate/raftnode/membership"
)

// Node is one member of a cluster. It is safe for concurrent use.
type Node struct {
	config   Config
	logger   *slog.Logger
	metrics  *metrics
	machines *machines

	store     *store.Store
	transport *transport.Transport
	peerAddr  net.Addr
	http      *http.Server
	httpAddr  net.Addr

	// working ends when the core does: at shutdown, or when the disk turns out to be corrupt.
	working     context.Context
	stopWorking context.CancelFunc
	workers     sync.WaitGroup
	// running ends when the node must stop, with the reason as its cause. done closes once it has.
	running context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}

	kick    chan struct{}
	writes  chan *core.Write
	applies chan applyJob

	// refounding admits one fence, recovery or restore at a time.
	refounding sync.Mutex
	// hearsay is guarded by it too.
	hearsay hearsay

	published  atomic.Pointer[publication]
	leadership atomic.Pointer[leadership]
	// readers and callers count towards MaxWaiting.
	readers, callers atomic.Int32

	// mu guards the core and everything below. Whoever has news for the core tells it directly, by step.
	mu   sync.Mutex
	heap heapGauge
	// core is nil once working has ended, and unusable is then the error for every request.
	core     *core.Core
	unusable error
	born     time.Time
	timer    *time.Timer
	timerAt  time.Duration
	window   [2]*core.Configuration
	synced   broadcast

	proposals map[uint64]chan<- result
	reads     reads
	change    chan<- core.ChangeResult
	streams   snapshotStreams
	staged    *stagedBackup
	// caughtUpWith is the cluster whose leader the state machines have been level with since the start.
	caughtUpWith membership.ClusterID
	room         room
}

// Start opens the data directory and joins the node's cluster, if it has one. It does not wait for a leader.
//
// A directory that is corrupt or not ours is no error. The node stays up, serves nothing and says so in its
// Status, so that an operator can tell a lost disk from a crashing program.
func Start(config Config) (*Node, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	n := &Node{
		config:    config,
		logger:    cmp.Or(config.Logger, slog.Default()).With("member", config.Name),
		machines:  newMachines(config.Machines, config.ApplicationVersion),
		done:      make(chan struct{}),
		kick:      make(chan struct{}, 1),
		writes:    make(chan *core.Write, 1),
		applies:   make(chan applyJob, 1),
		proposals: map[uint64]chan<- result{},
		unusable:  ErrNotMember,
		room:      room{silence: config.ElectionTimeout, short: map[membership.ID]bool{}},
	}
	n.streams.receiving = make(chan struct{}, 1)
	n.metrics = newMetrics(n)
	n.running, n.stop = context.WithCancelCause(context.Background())
	n.working, n.stopWorking = context.WithCancel(n.running)
	n.published.Store(&publication{superseded: make(chan struct{})})

	if err := n.open(); err != nil {
		n.stop(err)
		n.close()
		return nil, err
	}
	context.AfterFunc(n.running, n.close)
	return n, nil
}

func (n *Node) open() error {
	// Health comes first, so that no probe kills a member that takes long to load.
	if err := n.serveHTTP(); err != nil {
		return err
	}
	started, identity, err := n.load()
	state := stateAfter(err)
	if err != nil && state == "" {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil {
		n.logger.Error("This node serves nothing", "state", state, "error", err)
		n.stopWorking()
		n.publish(membership.Status{ID: identity.ID, Cluster: identity.Cluster, State: state, Problem: err.Error()})
		return n.servePeers(identity.ID)
	}
	n.room.reserveSpent = n.holdReserve()
	n.publish(started.Status())
	if err := n.servePeers(identity.ID); err != nil {
		return err
	}
	n.core, n.born, n.timer = started, time.Now(), time.NewTimer(0)
	for _, worker := range []func(){n.drive, n.write, n.apply, n.catchUp, n.watchRoom} {
		n.workers.Go(worker)
	}
	return nil
}

func (n *Node) load() (*core.Core, core.Identity, error) {
	var err error
	n.store, err = store.Open(n.config.DataDir, store.Options{OnSync: n.metrics.observeSync})
	if failed, ok := errors.AsType[*store.OpenError](err); ok {
		return nil, failed.Identity, err
	}
	identity := n.store.Identity()
	started, err := core.New(n.config.coreOptions(), n.store)
	if err != nil {
		return nil, identity, err
	}
	only, err := n.fenceAtStart(identity.Cluster)
	if err != nil {
		return nil, identity, err
	}
	started.Fence(only)
	return started, identity, n.machines.open(n.store.AppDir())
}

// stateAfter gives the state in which a node outlasts an error, or "" if it must stop.
func stateAfter(err error) membership.State {
	switch {
	case errors.Is(err, store.ErrCorrupt), errors.Is(err, core.ErrRolledBack):
		return membership.Corrupt
	case errors.Is(err, store.ErrForeign), errors.Is(err, store.ErrNewerFormat):
		return membership.Unusable
	}
	return ""
}

// fail ends the member's work after an error that it cannot get past.
func (n *Node) fail(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failLocked(err)
}

func (n *Node) failLocked(err error) {
	if n.working.Err() != nil {
		return
	}
	if stateAfter(err) != membership.Corrupt {
		n.logger.Error("This node cannot go on", "error", err)
		n.retire(ErrStopped)
		n.stop(err)
		return
	}
	n.logger.Error("The disk is corrupt; this node serves nothing", "error", err)
	// A restart must not forget it: a log that was rolled back looks sound.
	if markErr := n.store.MarkCorrupt(err.Error()); markErr != nil {
		n.logger.Error("Cannot record the corruption", "error", markErr)
	}
	n.retire(ErrNotMember)
	status := n.Status()
	n.publish(membership.Status{ID: status.ID, Cluster: status.Cluster, State: membership.Corrupt, Problem: err.Error()})
}

// retire drops the core, and answers everyone who waits for it.
func (n *Node) retire(unusable error) {
	n.stopWorking()
	n.unusable = unusable
	if n.core == nil {
		return
	}
	n.core = nil
	n.transport.SetPeers(nil)
	for sequence := range n.proposals {
		n.finishProposal(sequence, result{err: ErrUnknownOutcome})
	}
	n.reads.fail(unusable)
	n.finishChange(core.ChangeResult{Err: ErrUnknownOutcome})
	status := n.Status()
	if isMember(status.State) {
		status.State = membership.Follower
	}
	n.publish(membership.Status{ID: status.ID, Cluster: status.Cluster, State: status.State, Ballot: status.Ballot, Draining: true})
}

// Shutdown hands leadership over if it can, then stops the node. The context bounds only the hand-over.
func (n *Node) Shutdown(ctx context.Context) error {
	n.Drain(ctx)
	n.stop(ErrStopped)
	<-n.done
	return n.Err()
}

// Machine gives the state machine of that name in Config.Machines, or nil.
func (n *Node) Machine(name string) StateMachine { return n.config.Machines[name] }

// Logger gives Config.Logger, with this member's name.
func (n *Node) Logger() *slog.Logger { return n.logger }

// Done is closed once the node has stopped, by Shutdown or by an error.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err gives the error that stopped the node, such as a failed sync or a state machine's. It is nil while the
// node runs, and after a plain Shutdown.
func (n *Node) Err() error {
	if err := context.Cause(n.running); err != ErrStopped { //nolint:errorlint // A state machine's error may wrap it.
		return err
	}
	return nil
}

func (n *Node) close() {
	defer close(n.done)
	n.mu.Lock()
	n.retire(ErrStopped)
	n.mu.Unlock()
	if n.transport != nil {
		n.transport.Close()
	}
	n.workers.Wait()
	var err error
	if n.store != nil {
		err = n.store.Close()
	}
	if n.http != nil {
		err = errors.Join(err, n.http.Close())
	}
	if err != nil {
		n.logger.Warn("Closing failed", "error", err)
	}
}
