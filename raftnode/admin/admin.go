// Package admin is the API by which the operator and the admin commands watch a node and change who is in its
// cluster. Dial gives a Client, and Register serves a Backend. A node's refusal arrives as a *membership.Refusal.
package admin

import (
	"context"
	"io"
	"iter"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// Target names the node that a call is meant for. Addresses get reused, so any other node refuses: WrongNode.
type Target struct {
	Cluster membership.ClusterID
	Member  membership.ID
}

// Backend is the admin API. A node implements it, and so does a Client.
type Backend interface {
	// Status gives what the node knows. Any node answers, also a blank, corrupt or unusable one.
	Status(ctx context.Context) (membership.Status, error)
	// Watch gives the status at once, at every change that matters, and at least every second. An error ends it.
	Watch(ctx context.Context) iter.Seq2[membership.Status, error]
	// Observe gives the leader's status, linearizably.
	Observe(ctx context.Context, target Target) (membership.Status, error)
	// Found gives a blank node its first configuration, and target.Cluster as its cluster id. It returns once
	// that is durable. Repeating it is harmless.
	Found(ctx context.Context, target Target, members []membership.Member, rules quorum.Rules) error
	// Change asks the leader for another configuration, and returns once that has Committed or Aborted. The
	// change goes on if the caller leaves.
	Change(ctx context.Context, target Target, change membership.Change) (membership.Outcome, error)
	// Transfer asks the leader to hand over, and returns once another member leads. Zero lets it choose.
	Transfer(ctx context.Context, target Target, to membership.ID) error
	// Introduce tells the node the current ip:port of members and members-to-be, so that nothing waits for DNS.
	// A blank node takes it with any target.Cluster.
	Introduce(ctx context.Context, target Target, addresses map[membership.ID]string) error

	// Backup writes a checksummed copy of the state machines, with every write made before the call. Any member
	// that is ready gives one.
	Backup(ctx context.Context, target Target, w io.Writer) error
	// Stage verifies a backup and keeps it ready for Restore, which will make the node the member self of the new
	// cluster successor. Nothing else changes. Status.Staged shows it until the node restarts.
	Stage(ctx context.Context, target Target, successor membership.ClusterID, self membership.Member, backup io.Reader) error
	// Fence names the only cluster that the node may serve. If it holds another, it is Fenced, also after a restart.
	Fence(ctx context.Context, target Target, only membership.ClusterID) error
	// Recover makes a member that is fenced for successor the only voter of that new cluster, with its whole log.
	// It is done when Status.Configuration.Cluster is successor. Repeating it is harmless.
	Recover(ctx context.Context, target Target, successor membership.ClusterID, self membership.Member) error
	// Restore is Recover with the staged backup in place of the node's data. The node may be blank.
	Restore(ctx context.Context, target Target, successor membership.ClusterID) error
}
