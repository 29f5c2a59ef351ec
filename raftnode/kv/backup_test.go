package kv

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"quorate.dev/quorate/raftnode"
)

func snapshotFrom(t *testing.T, conn *grpc.ClientConn) (file []byte) {
	stream := must(pb.NewMaintenanceClient(conn).Snapshot(t.Context(), &pb.SnapshotRequest{}))(t)
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return file
		}
		ok(t, err)
		file = append(file, part.Blob...)
	}
}

func fileOf(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	ok(t, os.WriteFile(path, content, 0o600))
	return path
}

func opened(t *testing.T, content []byte) []byte {
	reader := must(OpenBackup(fileOf(t, content)))(t)
	defer func() { ok(t, reader.Close()) }()
	return must(io.ReadAll(reader))(t)
}

func refusedAsBackup(t *testing.T, what string, content []byte) {
	t.Helper()
	if _, err := OpenBackup(fileOf(t, content)); !errors.Is(err, raftnode.ErrBadBackup) {
		t.Errorf("%s: got %v", what, err)
	}
}

func flipped(content []byte, at int) []byte {
	content = slices.Clone(content)
	content[at] ^= 1
	return content
}

func TestOwnSnapshotsOpenAsBackups(t *testing.T) {
	node := newFakeNode()
	node.put(t, "a", 3<<19-100)
	var backup bytes.Buffer
	ok(t, node.Backup(t.Context(), &backup))
	padded := snapshotFrom(t, connect(t, listen(t, NewServer(node.store, node, Options{}))))
	equal(t, "bytes after the last sector", len(padded)%512, 32)
	for name, file := range map[string][]byte{"plain": backup.Bytes(), "padded": padded} {
		equal(t, name+" gives the backup", bytes.Equal(opened(t, file), backup.Bytes()), true)
		for _, size := range []int{0, 5, 544, len(file) / 2, len(file) - 32, len(file) - 1} {
			refusedAsBackup(t, fmt.Sprint(name, " cut to ", size), file[:size])
		}
		refusedAsBackup(t, name+" with a flipped bit", flipped(file, len(file)/2))
	}
}

func TestForeignFilesAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	ok(t, must(bbolt.Open(path, 0o600, nil))(t).Close())
	refusedAsBackup(t, "another bolt file", must(os.ReadFile(path))(t))
	refusedAsBackup(t, "text", bytes.Repeat([]byte("text\n"), 500))
	if _, err := OpenBackup(t.TempDir()); !errors.Is(err, raftnode.ErrBadBackup) {
		t.Errorf("a directory: got %v", err)
	}
}

func TestEtcdsSnapshotKeepsRevisionsAndLeases(t *testing.T) {
	etcd, g := newWitness(t, startEtcd(t)), newGenerator(2)
	g.leases = true
	for range 600 {
		request := g.request()
		if g.oneIn(10) {
			request = g.leaseRequest()
		}
		if response := etcd.call(request).Response; response != nil {
			g.revision = response.GetHeader().Revision
		}
	}
	etcd.call(&pb.LeaseGrantRequest{ID: 5, TTL: 1000})
	etcd.call(&pb.PutRequest{Key: []byte("leased"), Lease: 5})
	etcd.call(&pb.PutRequest{Key: []byte("gone")})
	last := etcd.call(&pb.DeleteRangeRequest{Key: []byte("gone")}).Response.GetHeader().Revision
	file := snapshotFrom(t, etcd.conn)
	database := file[:len(file)-sha256.Size]

	imported := newState()
	ok(t, imported.loadEtcd(fileOf(t, file), int64(len(file))))
	imported.compact(last + 1)
	imported.revision = last + 1
	var backup, snapshot bytes.Buffer
	ok(t, raftnode.WriteBackup(&backup, uint64(last+1), map[string]raftnode.Snapshot{Name: raftnode.SnapshotFunc(imported.save)}))
	equal(t, "with its sum", opened(t, file), backup.Bytes())
	equal(t, "without its sum", opened(t, database), backup.Bytes())

	node := newFakeNode()
	ok(t, errors.Join(imported.save(&snapshot), node.store.Restore(&snapshot)))
	ours := newWitness(t, connect(t, listen(t, NewServer(node.store, node, Options{}))))
	for step, request := range []proto.Message{
		&pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}}, &pb.LeaseLeasesRequest{}, &pb.LeaseTimeToLiveRequest{ID: 5, Keys: true},
	} {
		got := ours.call(request)
		got.Response.GetHeader().Revision--
		sameOutcome(t, step, request, got, etcd.call(request))
	}

	for _, size := range []int{20, 4096, 8192, 8192 + 32, 3 * 4096, len(database) - 1, len(file) - 1} {
		refusedAsBackup(t, fmt.Sprint("cut to ", size), file[:size])
	}
	refusedAsBackup(t, "a flipped bit", flipped(file, len(file)/2))
	refusedAsBackup(t, "zeroed pages", append(database[:8192:8192], make([]byte, len(database))...))
}
