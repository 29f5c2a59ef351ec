package kv

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"quorate.dev/quorate/raftnode"
)

var _ raftnode.Checker = (*Store)(nil)

// Check keeps a command that Apply would fail on out of the log, where it would stop every member.
func (s *Store) Check(data []byte) error {
	if len(data) >= 2 && data[0] == commandFormat {
		switch data[1] {
		case kindPut:
			var request pb.PutRequest
			if err := decodePut(data[2:], &request); err != nil {
				return err
			}
			return checkPut(&request)
		case kindTxn:
			var request pb.TxnRequest
			if err := proto.Unmarshal(data[2:], &request); err != nil {
				return err
			}
			return checkTxn(&request)
		case kindGrant:
			_, _, err := decodeGrant(data[2:])
			return err
		case kindRevoke:
			return decodeNumbers(data[2:], new(int64))
		case kindRenew:
			_, err := decodeList(data[2:], 1)
			return err
		}
	}
	// The other kinds are rare, and Apply fails only in decoding, so any state will do to try them on.
	_, err := newState().apply(raftnode.Command{Data: data})
	return err
}
