package kv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"
)

// A command is a byte for its format, a byte for its kind, and a body. Numbers are 64 bits, little-endian.
// Members must not differ on what a command does, so a new meaning needs a new kind or format.
const commandFormat = 1

const (
	// kindPut: a byte of flags, the lease if flagged, the key's length as a uvarint, the key, the value.
	kindPut = 1
	// kindTxn: etcd's TxnRequest, as protobuf. A DeleteRange travels as one too.
	kindTxn = 2
	// kindCompact: the revision.
	kindCompact = 3
	// kindSettings: the quota in bytes, and the time to keep history in nanoseconds.
	kindSettings = 4
	// kindGrant: a lease's id, and its time to live in seconds.
	kindGrant = 5
	// kindRevoke: a lease's id.
	kindRevoke = 6
	// kindRenew: the ids of leases.
	kindRenew = 7
	// kindExpire: for each lease, its id and the index of the grant or renewal that has run out.
	kindExpire = 8
	// kindAnnounce: an announcement.
	kindAnnounce = 9
)

const (
	flagPrevKV = 1 << iota
	flagIgnoreValue
	flagIgnoreLease
	flagLease
	flagsEnd
)

var (
	errMalformed = errors.New("it is malformed")
	errNewer     = errors.New("a newer version wrote it, so upgrade this member")
)

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func encodePut(request *pb.PutRequest) []byte {
	flags := flagIf(request.PrevKv, flagPrevKV) | flagIf(request.IgnoreValue, flagIgnoreValue) |
		flagIf(request.IgnoreLease, flagIgnoreLease) | flagIf(request.Lease != 0, flagLease)
	data := append(make([]byte, 0, 16+len(request.Key)+len(request.Value)), commandFormat, kindPut, flags)
	if request.Lease != 0 {
		data = appendNumbers(data, request.Lease)
	}
	data = binary.AppendUvarint(data, uint64(len(request.Key)))
	return append(append(data, request.Key...), request.Value...)
}

// decodePut leaves the request pointing into the body.
func decodePut(body []byte, request *pb.PutRequest) error {
	if len(body) == 0 {
		return errMalformed
	}
	flags, body := body[0], body[1:]
	if flags >= flagsEnd {
		return fmt.Errorf("it has the flags %#x: %w", flags, errNewer)
	}
	if flags&flagLease != 0 {
		if err := decodeNumbers(body[:min(8, len(body))], &request.Lease); err != nil {
			return err
		}
		body = body[8:]
	}
	keySize, n := binary.Uvarint(body)
	if n <= 0 || keySize > uint64(len(body)-n) {
		return errMalformed
	}
	request.Key, request.Value = body[n:][:keySize], body[n:][keySize:]
	request.PrevKv = flags&flagPrevKV != 0
	request.IgnoreValue = flags&flagIgnoreValue != 0
	request.IgnoreLease = flags&flagIgnoreLease != 0
	return nil
}

func encodeTxn(request *pb.TxnRequest) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend([]byte{commandFormat, kindTxn}, request)
}

func encodeNumbers(kind byte, numbers ...int64) []byte {
	return appendNumbers([]byte{commandFormat, kind}, numbers...)
}

func encodeCompact(revision int64) []byte { return encodeNumbers(kindCompact, revision) }

func encodeSettings(settings Settings) []byte {
	return encodeNumbers(kindSettings, settings.Quota, int64(settings.KeepHistory))
}

func decodeSettings(body []byte) (Settings, error) {
	var quota, keepHistory int64
	if err := decodeNumbers(body, &quota, &keepHistory); err != nil || quota <= 0 || keepHistory <= 0 {
		return Settings{}, errMalformed
	}
	return Settings{quota, time.Duration(keepHistory)}, nil
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		data = binary.LittleEndian.AppendUint64(data, uint64(number))
	}
	return data
}

func decodeNumbers(data []byte, numbers ...*int64) error {
	if len(data) != 8*len(numbers) {
		return errMalformed
	}
	for i, number := range numbers {
		*number = int64(binary.LittleEndian.Uint64(data[8*i:]))
	}
	return nil
}

// decodeList reads any number of groups of so many numbers.
func decodeList(data []byte, group int) ([]int64, error) {
	if len(data)%(8*group) != 0 {
		return nil, errMalformed
	}
	numbers := make([]int64, len(data)/8)
	_, err := binary.Decode(data, binary.LittleEndian, numbers)
	return numbers, err
}

// done is the result of a command that has nothing to tell.
type done struct{}
