package kv

import (
	"bufio"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"runtime/debug"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/raftnode/membership"
)

// etcdVersion is the release whose API is served. Clients choose features by it.
const etcdVersion = "3.7.0"

// maintenanceService is etcd's Maintenance service, without Downgrade.
type maintenanceService struct {
	pb.UnimplementedMaintenanceServer
	*replica
}

func (s maintenanceService) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	node, store := s.node.Status(), s.store.summary()
	// etcdctl divides by the size.
	size := max(1, store.usedBytes)
	response := &pb.StatusResponse{
		Header:           s.header(store.revision),
		Version:          etcdVersion,
		StorageVersion:   etcdVersion,
		DbSize:           size,
		DbSizeInUse:      size,
		DbSizeQuota:      store.settings.Quota,
		Leader:           uint64(node.Leader),
		RaftIndex:        node.Commit,
		RaftAppliedIndex: node.Applied,
		RaftTerm:         node.Ballot.Round,
		IsLearner:        node.Configuration.Has(node.ID) && !node.Configuration.IsVoter(node.ID),
		DowngradeInfo:    &pb.DowngradeInfo{},
	}
	if node.Leader == 0 {
		response.Errors = append(response.Errors, rpctypes.ErrNoLeader.Error())
	}
	if node.Problem != "" {
		response.Errors = append(response.Errors, node.Problem)
	}
	for _, alarm := range s.alarms(store) {
		response.Errors = append(response.Errors, alarm.String())
	}
	return response, nil
}

func (s maintenanceService) Alarm(ctx context.Context, request *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	if request.Action != pb.AlarmRequest_GET && request.Action != pb.AlarmRequest_DEACTIVATE {
		return nil, status.Error(codes.Unimplemented, "alarms follow the quota, and cannot be raised by hand")
	}
	if err := s.awaitRead(ctx, false); err != nil {
		return nil, err
	}
	store := s.store.summary()
	response := &pb.AlarmResponse{Header: s.header(store.revision)}
	// Disarming has nothing to do, but scripts that recover etcd from a full quota end with it.
	if request.Action == pb.AlarmRequest_GET {
		response.Alarms = s.alarms(store)
	}
	return response, nil
}

func (r *replica) alarms(store summary) []*pb.AlarmMember {
	if !store.refusing && !r.diskFull() {
		return nil
	}
	return []*pb.AlarmMember{{MemberID: uint64(r.node.Status().ID), Alarm: pb.AlarmType_NOSPACE}}
}

// Defragment has no file to shrink, so it gives compacted memory back to the system.
func (s maintenanceService) Defragment(ctx context.Context, _ *pb.DefragmentRequest) (*pb.DefragmentResponse, error) {
	if err := s.sweepAll(ctx); err != nil {
		return nil, err
	}
	debug.FreeOSMemory()
	return &pb.DefragmentResponse{Header: s.presentHeader()}, nil
}

func (r *replica) sweepAll(ctx context.Context) error {
	for r.store.sweep() {
		if err := ctx.Err(); err != nil {
			return clientError(err)
		}
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s maintenanceService) Hash(context.Context, *pb.HashRequest) (*pb.HashResponse, error) {
	view, sum := s.store.view(), crc32.New(castagnoli)
	err := view.save(sum)
	return &pb.HashResponse{Header: s.header(view.revision), Hash: sum.Sum32()}, err
}

func (s maintenanceService) HashKV(_ context.Context, request *pb.HashKVRequest) (*pb.HashKVResponse, error) {
	view, sum := s.store.view(), crc32.New(castagnoli)
	revision := view.revisionOf(&pb.RangeRequest{Revision: request.Revision})
	if err := view.checkRevision(revision); err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(sum, snapshotBuffer)
	err := errors.Join(view.saveRecords(out, revision), out.Flush())
	return &pb.HashKVResponse{
		Header: s.header(view.revision), Hash: sum.Sum32(), HashRevision: revision, CompactRevision: view.compacted,
	}, err
}

func (s maintenanceService) Snapshot(_ *pb.SnapshotRequest, stream pb.Maintenance_SnapshotServer) error {
	// Backup would wait for a quorum with no bound.
	if err := s.awaitRead(stream.Context(), false); err != nil {
		return err
	}
	err := writePadded(blobWriter{stream}, func(w io.Writer) error { return s.node.Backup(stream.Context(), w) })
	if err != nil {
		return clientError(err)
	}
	return nil
}

// blobWriter sends a snapshot. Its size is not known beforehand, so RemainingBytes stays 0.
type blobWriter struct{ stream pb.Maintenance_SnapshotServer }

func (w blobWriter) Write(p []byte) (int, error) {
	for blob := range slices.Chunk(p, streamChunkBytes) {
		if err := w.stream.Send(&pb.SnapshotResponse{Blob: slices.Clone(blob), Version: etcdVersion}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (s maintenanceService) MoveLeader(ctx context.Context, request *pb.MoveLeaderRequest) (*pb.MoveLeaderResponse, error) {
	node, target := s.node.Status(), membership.ID(request.TargetID)
	switch {
	case node.State != membership.Leader:
		return nil, rpctypes.ErrGRPCNotLeader
	case target == node.ID:
		return &pb.MoveLeaderResponse{}, nil
	case !node.Configuration.IsVoter(target):
		return nil, rpctypes.ErrGRPCBadLeaderTransferee
	}
	ctx, cancel := s.bound(ctx)
	defer cancel()
	err := s.node.Transfer(ctx, target)
	if refusal, refused := errors.AsType[*membership.Refusal](err); refused {
		return nil, status.Error(codes.FailedPrecondition, refusal.Error())
	} else if err != nil {
		return nil, clientError(err)
	}
	return &pb.MoveLeaderResponse{}, nil
}
