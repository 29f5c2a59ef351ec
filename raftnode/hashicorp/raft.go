package hashicorp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/membership"
)

// busyRetry is the pause before a command is offered again to a node whose queue is full.
const busyRetry = 5 * time.Millisecond

// Raft has the methods of *raft.Raft that a service uses, with the same futures and errors. It has none that change
// membership, which is the operator's work.
type Raft struct {
	node     *raftnode.Node
	machine  *machine
	leaderCh func() <-chan bool
}

// NewRaft takes a node that has the result of NewMachine under MachineName.
func NewRaft(node *raftnode.Node) (*Raft, error) {
	m, ok := node.Machine(MachineName).(*machine)
	if !ok {
		return nil, fmt.Errorf("the node lacks the result of NewMachine under the name %q", MachineName)
	}
	r := &Raft{node: node, machine: m}
	r.leaderCh = sync.OnceValue(r.watchLeadership)
	return r, nil
}

// Apply replicates a command if this member leads. Commands take effect in the order of the calls. After
// raft.ErrLeadershipLost the command may have been applied, and after any other error it was not.
//
// The timeout, if not zero, bounds only the wait for room in the node's queue.
func (r *Raft) Apply(command []byte, timeout time.Duration) raft.ApplyFuture {
	return r.ApplyLog(raft.Log{Data: command}, timeout)
}

// ApplyLog is Apply for a log's Data and Extensions.
func (r *Raft) ApplyLog(log raft.Log, timeout time.Duration) raft.ApplyFuture {
	log.Type = raft.LogCommand
	return r.submit(&log, timeout)
}

// Barrier ends once this leader's FSM has applied every earlier command.
func (r *Raft) Barrier(timeout time.Duration) raft.Future {
	return r.submit(&raft.Log{Type: raft.LogBarrier}, timeout)
}

func (r *Raft) submit(log *raft.Log, timeout time.Duration) future {
	log.AppendedAt = time.Now()
	command := encodeLog(log)
	for {
		proposal, err := r.node.SubmitAsLeader(MachineName, command)
		switch {
		case err == nil:
			return awaiting(r.node.Leadership(), proposal)
		case !errors.Is(err, raftnode.ErrBusy):
			return failed(translate(err))
		case timeout > 0 && time.Since(log.AppendedAt) >= timeout:
			return failed(raft.ErrEnqueueTimeout)
		}
		time.Sleep(busyRetry)
	}
}

// VerifyLeader ends once a quorum has confirmed that this member leads. The FSM then holds every finished write,
// so reading it is linearizable.
func (r *Raft) VerifyLeader() raft.Future {
	if r.State() == raft.Shutdown {
		return failed(raft.ErrRaftShutdown)
	}
	return begin(func() error {
		_, err := r.node.Observe(r.node.Leadership())
		return err
	})
}

// State gives raft.Follower also for a node that is not a member.
func (r *Raft) State() raft.RaftState {
	select {
	case <-r.node.Done():
		return raft.Shutdown
	default:
	}
	switch r.node.Status().State {
	case membership.Leader:
		return raft.Leader
	case membership.Candidate:
		return raft.Candidate
	default:
		return raft.Follower
	}
}

// LeaderCh gives true when this member begins to lead, or leads already, and false when it stops. A slow reader
// gets only the latest, so true twice means that leadership was lost in between.
func (r *Raft) LeaderCh() <-chan bool { return r.leaderCh() }

func (r *Raft) watchLeadership() <-chan bool {
	latest := make(chan bool, 1)
	announce := func(leads bool) {
		select {
		case <-latest:
		default:
		}
		latest <- leads
	}
	go func() {
		for range r.node.Watch(context.Background()) {
			if leadership := r.node.Leadership(); leadership.Err() == nil {
				announce(true)
				<-leadership.Done()
				announce(false)
			}
		}
	}()
	return latest
}

// LocalID is this member's id. It belongs to the disk, so it is not the pod's name.
func (r *Raft) LocalID() raft.ServerID { return raft.ServerID(r.node.Status().ID.String()) }

// Leader gives the leader's peer address, or "".
func (r *Raft) Leader() raft.ServerAddress {
	address, _ := r.LeaderWithID()
	return address
}

// LeaderWithID gives the leader's peer address and id, or "" twice.
func (r *Raft) LeaderWithID() (raft.ServerAddress, raft.ServerID) {
	status := r.node.Status()
	leader, found := status.Configuration.Member(status.Leader)
	if !found {
		return "", ""
	}
	return raft.ServerAddress(leader.Address), raft.ServerID(leader.ID.String())
}

// LeaderClientAddr gives the address at which the leader serves clients, or "". The library has no such method.
func (r *Raft) LeaderClientAddr() string { return r.node.Status().LeaderAdvertises }

// LeadershipTransfer hands leadership to the best voter.
func (r *Raft) LeadershipTransfer() raft.Future { return r.transfer(0) }

// LeadershipTransferToServer hands leadership to a voter. Its address is known already.
func (r *Raft) LeadershipTransferToServer(id raft.ServerID, _ raft.ServerAddress) raft.Future {
	var to membership.ID
	if err := to.UnmarshalText([]byte(id)); err != nil || to == 0 {
		return failed(fmt.Errorf("%.64q is not a member's id: take one from GetConfiguration", id))
	}
	return r.transfer(to)
}

func (r *Raft) transfer(to membership.ID) future {
	return begin(func() error {
		// A member that is cut off in mid-transfer would wait for good to hear of its successor.
		ctx, cancel := outlast(r.node.Leadership(), transferGrace)
		defer cancel()
		return r.node.Transfer(ctx, to)
	})
}

// GetConfiguration gives the members, as this one knows them. Its future's index is not comparable to a Log's.
func (r *Raft) GetConfiguration() raft.ConfigurationFuture {
	status := r.node.Status()
	result := configurationFuture{index: status.ConfigurationIndex}
	for _, member := range status.Configuration.AllMembers() {
		server := raft.Server{Suffrage: raft.Nonvoter, ID: raft.ServerID(member.ID.String()), Address: raft.ServerAddress(member.Address)}
		if status.Configuration.IsVoter(member.ID) {
			server.Suffrage = raft.Voter
		}
		result.configuration.Servers = append(result.configuration.Servers, server)
	}
	return result
}

// AppliedIndex gives the index of the last command or barrier that was applied here.
func (r *Raft) AppliedIndex() uint64 { return r.machine.index.Load() }

// Shutdown hands leadership over and stops the node. A program that uses raftnode.Run does not need it.
func (r *Raft) Shutdown() raft.Future {
	return begin(func() error { return r.node.Shutdown(context.Background()) })
}
