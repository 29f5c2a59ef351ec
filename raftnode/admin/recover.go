package admin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"

	"quorate.dev/quorate/raftnode/admin/adminpb"
	"quorate.dev/quorate/raftnode/membership"
)

// pieceBytes is the most of a backup that one message carries.
const pieceBytes = 256 << 10

// Backup implements Backend.
func (c *Client) Backup(ctx context.Context, target Target, w io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.api.Backup(ctx, &adminpb.BackupRequest{Target: targetToWire(target)})
	if err == nil {
		_, err = io.Copy(w, &pieceReader[*adminpb.BackupResponse]{receive: stream.Recv})
	}
	return errorFromWire(err)
}

// Stage implements Backend.
func (c *Client) Stage(ctx context.Context, target Target, successor membership.ClusterID, self membership.Member, backup io.Reader) error {
	// If reading fails, the node must see a broken stream, not an ended one.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.api.Stage(ctx)
	if err != nil {
		return errorFromWire(err)
	}
	err = stream.Send(&adminpb.StageRequest{Target: targetToWire(target), Successor: uint64(successor), Self: memberToWire(self)})
	if err == nil {
		err = sendPieces(func(piece []byte) error { return stream.Send(&adminpb.StageRequest{Piece: piece}) },
			func(w io.Writer) error { _, err := io.Copy(w, backup); return err })
	}
	// Send gives io.EOF once the node has answered.
	if err == nil || errors.Is(err, io.EOF) {
		_, err = stream.CloseAndRecv()
	}
	return errorFromWire(err)
}

// Fence implements Backend.
func (c *Client) Fence(ctx context.Context, target Target, only membership.ClusterID) error {
	_, err := c.api.Fence(ctx, &adminpb.FenceRequest{Target: targetToWire(target), Only: uint64(only)})
	return errorFromWire(err)
}

// Recover implements Backend.
func (c *Client) Recover(ctx context.Context, target Target, successor membership.ClusterID, self membership.Member) error {
	_, err := c.api.Recover(ctx, &adminpb.RecoverRequest{Target: targetToWire(target), Successor: uint64(successor), Self: memberToWire(self)})
	return errorFromWire(err)
}

// Restore implements Backend.
func (c *Client) Restore(ctx context.Context, target Target, successor membership.ClusterID) error {
	_, err := c.api.Restore(ctx, &adminpb.RestoreRequest{Target: targetToWire(target), Successor: uint64(successor)})
	return errorFromWire(err)
}

func (s *server) Backup(request *adminpb.BackupRequest, stream grpc.ServerStreamingServer[adminpb.BackupResponse]) error {
	return errorToWire(sendPieces(
		func(piece []byte) error { return stream.Send(&adminpb.BackupResponse{Piece: piece}) },
		func(w io.Writer) error {
			return s.backend.Backup(stream.Context(), targetFromWire(request.GetTarget()), w)
		}))
}

func (s *server) Stage(stream grpc.ClientStreamingServer[adminpb.StageRequest, adminpb.StageResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	err = s.backend.Stage(stream.Context(), targetFromWire(first.GetTarget()), membership.ClusterID(first.GetSuccessor()),
		memberFromWire(first.GetSelf()), &pieceReader[*adminpb.StageRequest]{receive: stream.Recv, piece: first.GetPiece()})
	if err != nil {
		return errorToWire(err)
	}
	return stream.SendAndClose(&adminpb.StageResponse{})
}

func (s *server) Fence(ctx context.Context, request *adminpb.FenceRequest) (*adminpb.FenceResponse, error) {
	err := s.backend.Fence(ctx, targetFromWire(request.GetTarget()), membership.ClusterID(request.GetOnly()))
	return &adminpb.FenceResponse{}, errorToWire(err)
}

func (s *server) Recover(ctx context.Context, request *adminpb.RecoverRequest) (*adminpb.RecoverResponse, error) {
	err := s.backend.Recover(ctx, targetFromWire(request.GetTarget()), membership.ClusterID(request.GetSuccessor()), memberFromWire(request.GetSelf()))
	return &adminpb.RecoverResponse{}, errorToWire(err)
}

func (s *server) Restore(ctx context.Context, request *adminpb.RestoreRequest) (*adminpb.RestoreResponse, error) {
	err := s.backend.Restore(ctx, targetFromWire(request.GetTarget()), membership.ClusterID(request.GetSuccessor()))
	return &adminpb.RestoreResponse{}, errorToWire(err)
}

func sendPieces(send pieceWriter, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(send, pieceBytes)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

// pieceWriter sends what is written as messages.
type pieceWriter func(piece []byte) error

func (send pieceWriter) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, pieceBytes) {
		if err := send(piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// pieceReader reads the bytes of a stream's messages.
type pieceReader[Message interface{ GetPiece() []byte }] struct {
	receive func() (Message, error)
	piece   []byte
}

func (r *pieceReader[Message]) Read(p []byte) (int, error) {
	for len(r.piece) == 0 {
		message, err := r.receive()
		if err != nil {
			return 0, err
		}
		r.piece = message.GetPiece()
	}
	n := copy(p, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}
