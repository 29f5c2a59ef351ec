package kv

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"quorate.dev/quorate/raftnode"
)

// These bytes are on users' disks. A change that breaks them needs a new format.
var goldenCommands = []string{
	"01 04 0000100000000000 00ca9a3b00000000",        // quota 1 MiB, history 1 s
	"01 01 00 01 61 31",                              // put a=1
	"01 01 01 01 62 32",                              // put b=2, with the previous value
	"01 01 06 01 62",                                 // put b, keeping value and lease
	"01 01 08 0500000000000000 01 63 33",             // put c=3 with lease 5, which is refused
	"01 02 1205 1a03 0a0162 1208 1206 0a0163 120133", // delete b and put c=3
	"01 03 0400000000000000",                         // compact at 4
}

const goldenSnapshot = `71756f726174652d6b76 01 0000100000000000 00ca9a3b00000000 0500000000000000 0400000000000000
	01 01 01 61 0200000000000000 0200000000000000 0100000000000000 0000000000000000 31
	02 01 01 62 0300000000000000 0400000000000000 0200000000000000 0000000000000000 32
	02 01 00 62 0000000000000000 0500000000000000 0000000000000000 0000000000000000
	02 01 01 63 0500000000000000 0500000000000000 0100000000000000 0000000000000000 33
	03`

func unhex(t testing.TB, text string) []byte {
	return must(hex.DecodeString(strings.Join(strings.Fields(text), "")))(t)
}

func restored(t testing.TB, snapshot []byte) *Store {
	t.Helper()
	store := NewStore()
	ok(t, store.Restore(bytes.NewReader(snapshot)))
	return store
}

func TestGoldenBytes(t *testing.T) {
	a, b, c := []byte("a"), []byte("b"), []byte("c")
	store := NewStore()
	for i, command := range [][]byte{
		encodeSettings(Settings{1 << 20, time.Second}),
		encodePut(&pb.PutRequest{Key: a, Value: []byte("1")}),
		encodePut(&pb.PutRequest{Key: b, Value: []byte("2"), PrevKv: true}),
		encodePut(&pb.PutRequest{Key: b, IgnoreValue: true, IgnoreLease: true}),
		encodePut(&pb.PutRequest{Key: c, Value: []byte("3"), Lease: 5}),
		must(encodeTxn(&pb.TxnRequest{Success: []*pb.RequestOp{
			opOf(&pb.DeleteRangeRequest{Key: b}), opOf(&pb.PutRequest{Key: c, Value: []byte("3")}),
		}}))(t),
		encodeCompact(4),
	} {
		equal(t, "command", command, unhex(t, goldenCommands[i]))
		must(store.Apply(raftnode.Command{Data: command}))(t)
	}
	golden := unhex(t, goldenSnapshot)
	equal(t, "snapshot", saved(t, store), golden)
	equal(t, "snapshot after restoring", saved(t, restored(t, golden)), golden)
	equal(t, "bytes in use", restored(t, golden).summary().usedBytes, 3*130+129)
}

var goldenLeaseCommands = []string{
	"01 05 0500000000000000 3c00000000000000",                                   // grant 5, for 60 s
	"01 05 0600000000000000 3c00000000000000",                                   // grant 6
	"01 05 0700000000000000 3c00000000000000",                                   // grant 7
	"01 01 08 0500000000000000 01 63 33",                                        // put c=3 with lease 5
	"01 07 0500000000000000 0900000000000000",                                   // renew 5, and 9 which does not exist
	"01 06 0600000000000000",                                                    // revoke 6
	"01 08 0500000000000000 0100000000000000 0700000000000000 0300000000000000", // expire 5, too late, and 7
	"01 09" + hex.EncodeToString([]byte(`{"member":7,"url":"u","others":[]}`)),
}

const goldenLeaseSnapshot = `71756f726174652d6b76 01 0000002000000000 00a0b83046030000 0200000000000000 ffffffffffffffff
	02 01 01 63 0200000000000000 0200000000000000 0100000000000000 0500000000000000 33
	04 0500000000000000 3c00000000000000 0500000000000000
	05 0700000000000000 0100000000000000 75
	03`

func TestGoldenLeaseBytes(t *testing.T) {
	store, golden := NewStore(), unhex(t, goldenLeaseSnapshot)
	for i, command := range goldenLeaseCommands {
		must(store.Apply(raftnode.Command{Index: uint64(i + 1), Data: unhex(t, command)}))(t)
	}
	equal(t, "snapshot", saved(t, store), golden)
	equal(t, "attached keys", restored(t, golden).view().leases.keys(5), [][]byte{[]byte("c")})
	checkSound(t, store)
	for size := range golden {
		if store.CheckSnapshot(bytes.NewReader(golden[:size])) == nil {
			t.Fatalf("the first %d bytes passed the check", size)
		}
		if err := store.Restore(bytes.NewReader(golden[:size])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut to %d bytes: %v", size, err)
		}
	}
}

func TestCommandThatIsNotUnderstoodStopsTheMember(t *testing.T) {
	for command, want := range map[string]error{
		"02 01 00 01 61": errNewer, "01 7f": errNewer, "01 01 10 01 61": errNewer,
		"": errMalformed, "01": errMalformed, "00 01 00 01 61": errMalformed, "01 01": errMalformed,
		"01 01 00 02 61": errMalformed, "01 01 08 05": errMalformed, "01 02 12": errMalformed, "01 03 04": errMalformed,
		"01 04 0000000000000000 0100000000000000": errMalformed, "01 05 0000000000000000 3c00000000000000": errMalformed,
		"01 06": errMalformed, "01 07 01": errMalformed, "01 08 0100000000000000": errMalformed, "01 09 7b": errMalformed,
	} {
		_, err := NewStore().Apply(raftnode.Command{Index: 42, Data: unhex(t, command)})
		if !errors.Is(err, want) || !strings.Contains(err.Error(), "index 42") {
			t.Errorf("%q: got %v, want %v", command, err, want)
		}
	}
}

func TestTheCheckOfASnapshotFindsRecordsOutOfOrder(t *testing.T) {
	version := func(tag byte, key string, revision int64) []byte {
		r := newRecord([]byte(key), nil, stamp{created: revision, modified: revision, version: 1})
		return append([]byte{tag, 1, 0}, r[:cap(r)]...)
	}
	file := func(records ...[]byte) []byte {
		const revision, compacted = 6, 4
		header := appendNumbers(append([]byte(snapshotMagic), snapshotFormat), 1<<20, 1<<30, revision, compacted)
		return slices.Concat(header, slices.Concat(records...), []byte{tagEnd})
	}
	a, b, c, d := version(tagBase, "a", 2), version(tagBase, "b", 3), version(tagEvent, "c", 5), version(tagEvent, "d", 6)
	for name, snapshot := range map[string][]byte{
		"sound": file(a, b, c, d), "keys": file(b, a, c, d), "revisions": file(a, b, d, c, d), "kinds": file(a, c, b, d), "the end": file(a, b, c),
	} {
		checked, loaded := NewStore().CheckSnapshot(bytes.NewReader(snapshot)), NewStore().Restore(bytes.NewReader(snapshot))
		if bad := name != "sound"; errors.Is(checked, errMalformed) != bad || errors.Is(loaded, errMalformed) != bad {
			t.Errorf("%s: the check gave %v, and Restore %v", name, checked, loaded)
		}
	}
}

func TestTheCheckOfASnapshotRefusesOneWellOverTheQuota(t *testing.T) {
	golden := unhex(t, goldenSnapshot)
	used := restored(t, golden).summary().usedBytes
	for quota, fits := range map[int64]bool{0: true, used: true, used / 2: false} {
		store := NewStore()
		store.ExpectSettings(Settings{Quota: quota})
		if err := store.CheckSnapshot(bytes.NewReader(golden)); (err == nil) != fits || !fits && !strings.Contains(err.Error(), "quota") {
			t.Errorf("%d bytes under a quota of %d: got %v", used, quota, err)
		}
	}
}

// The deletions of the compacted revision are in a snapshot, though the quota no longer counts them.
func TestAStoreTakesItsOwnBackupAfterAMassDeletion(t *testing.T) {
	node := newFakeNode()
	fill := func() {
		for i := range 100 {
			node.put(t, fmt.Sprint("key/", i), 1)
		}
	}
	deleteAndCompact := func() {
		deleted := must(node.service().DeleteRange(t.Context(), &pb.DeleteRangeRequest{Key: []byte("key/"), RangeEnd: []byte("key0")}))(t)
		must(node.service().Compact(t.Context(), &pb.CompactionRequest{Revision: deleted.Header.Revision}))(t)
	}
	fill()
	deleteAndCompact()
	fill()
	node.store.ExpectSettings(Settings{Quota: node.store.summary().usedBytes})
	ok(t, node.store.CheckSnapshot(bytes.NewReader(saved(t, node.store))))

	deleteAndCompact()
	node.store.ExpectSettings(Settings{Quota: 1000})
	if err := node.store.CheckSnapshot(bytes.NewReader(saved(t, node.store))); err == nil {
		t.Error("a far smaller store takes the deletions")
	}
}

func TestANamedPipeIsNoBackup(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	ok(t, syscall.Mkfifo(path, 0o600))
	if _, err := OpenBackup(path); !errors.Is(err, raftnode.ErrBadBackup) {
		t.Errorf("got %v", err)
	}
}

func TestBadSnapshotLeavesTheStoreAlone(t *testing.T) {
	golden := unhex(t, goldenSnapshot)
	store := restored(t, golden)
	refused := func(name string, snapshot io.Reader, want error) {
		t.Helper()
		if err := store.Restore(snapshot); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
		equal(t, name, saved(t, store), golden)
	}
	for size := range golden {
		refused("cut short", bytes.NewReader(golden[:size]), io.ErrUnexpectedEOF)
	}
	for _, c := range []struct {
		name   string
		offset int
		bytes  string
		want   error
	}{
		{"format", 10, "02", errNewer},
		{"tag", 43, "7f", errNewer},
		{"revision", 27, "06", errMalformed},
		{"compacted", 35, "06", errMalformed},
		{"huge key", 44, "ffffffff7f", errMalformed},
		{"deletion of nothing", 83, "7a", errMalformed},
	} {
		changed := slices.Clone(golden)
		copy(changed[c.offset:], unhex(t, c.bytes))
		refused(c.name, bytes.NewReader(changed), c.want)
		if err := store.CheckSnapshot(bytes.NewReader(changed)); !errors.Is(err, c.want) && c.name != "deletion of nothing" {
			t.Errorf("%s: the check gave %v, want %v", c.name, err, c.want)
		}
	}
	refused("more follows", bytes.NewReader(append(slices.Clone(golden), 0)), errMalformed)
	// A reader that checks a checksum can complain only at the very end.
	refused("late error", io.MultiReader(bytes.NewReader(golden), iotest.ErrReader(io.ErrClosedPipe)), io.ErrClosedPipe)
}

// checkSound holds for any store: it can be saved and restored, and compacted down to its keys.
func checkSound(t *testing.T, store *Store) {
	snapshot := saved(t, store)
	again := restored(t, snapshot)
	if got := saved(t, again); !bytes.Equal(got, snapshot) {
		t.Fatalf("the snapshot %x became %x by restoring", snapshot, got)
	}
	equal(t, "bytes in use", again.summary().usedBytes, store.summary().usedBytes)
	must(store.Apply(raftnode.Command{Data: encodeCompact(store.summary().revision)}))(t)
	checkSwept(t, store)
}

func FuzzCommand(f *testing.F) {
	for _, command := range slices.Concat(goldenCommands, goldenLeaseCommands) {
		f.Add(unhex(f, command))
	}
	for g, i := newGenerator(0), 0; i < 20; i++ {
		f.Add(must(encodeTxn(g.txn(2, i%2 == 0)))(f))
	}
	golden := unhex(f, goldenSnapshot)
	f.Fuzz(func(t *testing.T, command []byte) {
		store := restored(t, golden)
		result, err := store.Apply(raftnode.Command{Data: command, Local: true})
		if _, refused := result.(error); refused || err != nil {
			equal(t, "store after a failed command", saved(t, store), golden)
		}
		if txn, is := result.(txnResult); is {
			must(txn.finish())(t)
		}
		checkSound(t, store)
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(unhex(f, goldenSnapshot))
	f.Add(unhex(f, goldenLeaseSnapshot))
	f.Add(saved(f, NewStore()))
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		if store := NewStore(); store.Restore(bytes.NewReader(snapshot)) == nil {
			checkSound(t, store)
		}
	})
}
