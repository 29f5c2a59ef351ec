package admin

import (
	"fmt"
	"time"

	"quorate.dev/quorate/raftnode/admin/adminpb"
	"quorate.dev/quorate/raftnode/membership"
)

func statusToWire(v membership.Status) *adminpb.Status {
	return &adminpb.Status{
		Id:                  uint64(v.ID),
		Cluster:             uint64(v.Cluster),
		Name:                v.Name,
		State:               string(v.State),
		Problem:             v.Problem,
		Ready:               v.Ready,
		Draining:            v.Draining,
		Fence:               uint64(v.Fence),
		Staged:              uint64(v.Staged),
		LiveHeapBytes:       v.LiveHeap,
		Build:               v.Build,
		Versions:            versionsToWire(v.Versions),
		Lowest:              versionsToWire(v.Lowest),
		Ballot:              ballotToWire(v.Ballot),
		Leader:              uint64(v.Leader),
		LeaderAdvertises:    v.LeaderAdvertises,
		Last:                positionToWire(v.Last),
		Commit:              v.Commit,
		Applied:             v.Applied,
		Snapshot:            v.Snapshot,
		SnapshotsInstalled:  v.SnapshotsInstalled,
		Configuration:       configurationToWire(v.Configuration),
		ConfigurationIndex:  v.ConfigurationIndex,
		Outcome:             string(v.Outcome),
		TransitionTookNanos: int64(v.TransitionTook),
		Settled:             v.Settled,
		Progress:            each(v.Progress, progressToWire),
	}
}

func statusFromWire(w *adminpb.Status) (membership.Status, error) {
	configuration, err := configurationFromWire(w.GetConfiguration())
	if err != nil {
		return membership.Status{}, fmt.Errorf("the node reported an impossible configuration: %w", err)
	}
	return membership.Status{
		ID:                 membership.ID(w.GetId()),
		Cluster:            membership.ClusterID(w.GetCluster()),
		Name:               w.GetName(),
		State:              membership.State(w.GetState()),
		Problem:            w.GetProblem(),
		Ready:              w.GetReady(),
		Draining:           w.GetDraining(),
		Fence:              membership.ClusterID(w.GetFence()),
		Staged:             membership.ClusterID(w.GetStaged()),
		LiveHeap:           w.GetLiveHeapBytes(),
		Build:              w.GetBuild(),
		Versions:           versionsFromWire(w.GetVersions()),
		Lowest:             versionsFromWire(w.GetLowest()),
		Ballot:             ballotFromWire(w.GetBallot()),
		Leader:             membership.ID(w.GetLeader()),
		LeaderAdvertises:   w.GetLeaderAdvertises(),
		Last:               positionFromWire(w.GetLast()),
		Commit:             w.GetCommit(),
		Applied:            w.GetApplied(),
		Snapshot:           w.GetSnapshot(),
		SnapshotsInstalled: w.GetSnapshotsInstalled(),
		Configuration:      configuration,
		ConfigurationIndex: w.GetConfigurationIndex(),
		Outcome:            membership.Outcome(w.GetOutcome()),
		TransitionTook:     time.Duration(w.GetTransitionTookNanos()),
		Settled:            w.GetSettled(),
		Progress:           each(w.GetProgress(), progressFromWire),
	}, nil
}

func progressToWire(v membership.Progress) *adminpb.Progress {
	return &adminpb.Progress{
		Id:                uint64(v.ID),
		Match:             v.Match,
		Lag:               v.Lag,
		Answering:         v.Answering,
		SilentForNanos:    int64(v.SilentFor),
		CaughtUp:          v.CaughtUp,
		ReceivingSnapshot: v.ReceivingSnapshot,
		SnapshotPercent:   v.SnapshotPercent,
		Draining:          v.Draining,
		Versions:          versionsToWire(v.Versions),
	}
}

func progressFromWire(w *adminpb.Progress) membership.Progress {
	return membership.Progress{
		ID:                membership.ID(w.GetId()),
		Match:             w.GetMatch(),
		Lag:               w.GetLag(),
		Answering:         w.GetAnswering(),
		SilentFor:         time.Duration(w.GetSilentForNanos()),
		CaughtUp:          w.GetCaughtUp(),
		ReceivingSnapshot: w.GetReceivingSnapshot(),
		SnapshotPercent:   w.GetSnapshotPercent(),
		Draining:          w.GetDraining(),
		Versions:          versionsFromWire(w.GetVersions()),
	}
}

func versionsToWire(v membership.Versions) *adminpb.Versions {
	return &adminpb.Versions{Protocol: v.Protocol, Application: v.Application}
}

func versionsFromWire(w *adminpb.Versions) membership.Versions {
	return membership.Versions{Protocol: w.GetProtocol(), Application: w.GetApplication()}
}

func ballotToWire(v membership.Ballot) *adminpb.Ballot {
	return &adminpb.Ballot{Round: v.Round, Owner: uint64(v.Owner)}
}

func ballotFromWire(w *adminpb.Ballot) membership.Ballot {
	return membership.Ballot{Round: w.GetRound(), Owner: membership.ID(w.GetOwner())}
}

func positionToWire(v membership.Position) *adminpb.Position {
	return &adminpb.Position{Index: v.Index, Ballot: ballotToWire(v.Ballot)}
}

func positionFromWire(w *adminpb.Position) membership.Position {
	return membership.Position{Index: w.GetIndex(), Ballot: ballotFromWire(w.GetBallot())}
}

func targetToWire(v Target) *adminpb.Target {
	return &adminpb.Target{Cluster: uint64(v.Cluster), Member: uint64(v.Member)}
}

func targetFromWire(w *adminpb.Target) Target {
	return Target{Cluster: membership.ClusterID(w.GetCluster()), Member: membership.ID(w.GetMember())}
}
