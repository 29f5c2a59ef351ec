package kv

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// etcdVersion is the release whose API is served. Clients choose features by it.
const etcdVersion = "3.7.0"

// maintenanceService is the part of etcd's Maintenance service that reports.
type maintenanceService struct {
	pb.UnimplementedMaintenanceServer
	*replica
}

func (s maintenanceService) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	node, store := s.node.Status(), s.store.summary()
	// etcdctl divides by the size.
	size := max(1, store.usedBytes)
	response := &pb.StatusResponse{
		Header:           s.sign(&pb.ResponseHeader{Revision: store.revision}),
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
	response := &pb.AlarmResponse{Header: s.sign(&pb.ResponseHeader{Revision: store.revision})}
	// Disarming has nothing to do, but scripts that recover etcd from a full quota end with it.
	if request.Action == pb.AlarmRequest_GET {
		response.Alarms = s.alarms(store)
	}
	return response, nil
}

func (s maintenanceService) alarms(store summary) []*pb.AlarmMember {
	if !store.refusing && !s.diskFull() {
		return nil
	}
	return []*pb.AlarmMember{{MemberID: uint64(s.node.Status().ID), Alarm: pb.AlarmType_NOSPACE}}
}
