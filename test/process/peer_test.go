//go:build linux

package process

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
	"quorate.dev/quorate/raftnode/membership"
)

// rawFrames is the peer API's codec.
type rawFrames struct{}

func (rawFrames) Name() string                  { return "proto" }
func (rawFrames) Marshal(v any) ([]byte, error) { return v.([]byte), nil }
func (rawFrames) Unmarshal([]byte, any) error   { return nil }

// asPeer gives a function that sends frames to a member in the name of another, and says how the stream ended.
func (c *cluster) asPeer(from membership.ID, to *member) func(method string, frames ...[]byte) error {
	connection, err := grpc.NewClient("passthrough:///"+to.PeerAddr, grpc.WithNoProxy(),
		grpc.WithTransportCredentials(credentials.NewTLS(c.tls(certs.PeerDir))), grpc.WithDefaultCallOptions(grpc.ForceCodec(rawFrames{})))
	must(c.t, err)
	c.t.Cleanup(func() { _ = connection.Close() })
	receiver := c.status(to)
	ctx := metadata.AppendToOutgoingContext(c.context(), "quorate-hello-bin", fmt.Sprintf(
		`{"oldest":1,"newest":1,"cluster":"%s","from":"%s","to":"%s","boot":"1","silenceNanos":2000000000}`, receiver.Cluster, from, receiver.ID))
	return func(method string, frames ...[]byte) error {
		stream, err := connection.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/quorate.peer.v1.Peer/"+method)
		must(c.t, err)
		// If a send fails, receiving says why.
		for _, frame := range frames {
			_ = stream.SendMsg(frame)
		}
		for _ = stream.CloseSend(); err == nil; {
			err = stream.RecvMsg(nil)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
}

func encode(m core.Message) []byte { return wire.AppendMessages(nil, []core.Message{m}) }

func TestMalformedInputFromAPeerStopsNobody(t *testing.T) {
	t.Parallel()
	c, members := founded(t, 3)
	c.fill(members[0], "kept/", 10, 64)
	want := c.sameData(members...)
	leader, _ := c.leader(members...)
	follower, absent := without(members, leader)[0], without(members, leader)[1]
	id := c.status(absent).ID
	absent.Kill()
	random := rand.New(rand.NewPCG(*seed, 2))
	noise := func(size int) []byte {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		return data
	}

	for _, m := range []*member{leader, follower} {
		send, present := c.asPeer(id, m), c.status(m)
		sound := encode(core.Message{Kind: core.MsgForward, Entries: []core.Entry{{Kind: core.EntryCommand, Data: noise(40)}}})
		must(t, send("Messages", sound))
		for at := 1; at < len(sound); at++ {
			flipped := slices.Clone(sound)
			flipped[at] ^= 1 << random.IntN(8)
			for _, frame := range [][]byte{flipped, sound[:at], noise(at * at)} {
				if err := send("Messages", frame); status.Code(err) != codes.InvalidArgument {
					t.Fatalf("%x gave %v", frame, err)
				}
			}
		}
		description := encode(core.Message{Kind: core.MsgSnapshot, Snapshot: &core.Snapshot{
			Position: present.Last, Configuration: &present.Configuration, ConfigurationIndex: 1,
		}})
		for what, err := range map[string]error{
			"a snapshot of noise":      send("Snapshot", description, noise(5000)),
			"an empty snapshot":        send("Snapshot", description),
			"an undescribed snapshot":  send("Snapshot", sound),
			"a snapshot with no file":  send("Messages", description),
			"a call with a wrong name": send("Call", []byte{200, 1}),
			"an enormous frame":        send("Messages", make([]byte, 16<<20)),
		} {
			if err == nil || status.Code(err) == codes.Unavailable {
				t.Errorf("%s gave %v", what, err)
			}
		}
		// These decode, and mean nothing.
		for range 200 {
			number := func() uint64 { return random.Uint64() >> random.IntN(64) }
			kinds := []core.MessageKind{core.MsgPreVote, core.MsgPreVoteReply, core.MsgHeartbeatReply, core.MsgForwardReply, core.MsgRead, core.MsgReadReply}
			must(t, send("Messages", encode(core.Message{
				Kind: kinds[random.IntN(len(kinds))], Ballot: present.Ballot, Position: core.Position{Index: number()},
				Index: number(), Commit: number(), Applied: number(), Round: number(), Origin: core.Origin{Boot: number(), Sequence: number()},
			})))
		}
	}

	commands := []string{
		"", "\x00", "\x09kv", "\x02kv", "\x05other", "\x00\xff", "\x00\x01\x1f\xff\xff\xff\xff\xff\xff\xff",
		"\x02kv\x63\x01", "\x02kv\x01\xee", "\x02kv\x01\x01", "\x02kv\x01\x01\x00\x00", "\x02kv\x01\x02\xff", "\x02kv\x01\x02\x12\x00", "\x02kv\x01\x04",
	}
	for kind := range byte(16) {
		commands = append(commands, "\x02kv\x01"+string([]byte{kind, 0xff}))
	}
	leader, before := c.leader(leader, follower)
	forward := core.Message{Kind: core.MsgForward, Ballot: before.Ballot, Origin: core.Origin{Boot: 7}}
	for i, command := range commands {
		forward.Entries = append(forward.Entries, core.Entry{Kind: core.EntryCommand, Origin: core.Origin{Boot: 7, Sequence: uint64(i + 1)}, Data: []byte(command)})
	}
	must(t, c.asPeer(id, leader)("Messages", encode(forward)))
	c.start(absent)
	for _, m := range members {
		c.awaitStatus(m, "the forwarded commands", func(s membership.Status) bool { return s.Applied >= before.Last.Index+uint64(len(commands)) })
	}
	if !maps.Equal(c.sameData(members...), want) {
		t.Error("the data has changed")
	}
	if next, err := c.client(members...).Put(c.context(), "next", ""); err != nil || next.Header.Revision != int64(len(want))+2 {
		t.Errorf("the next write gave %v, %v", next, err)
	}
}
