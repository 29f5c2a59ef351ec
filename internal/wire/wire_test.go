package wire

import (
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

var (
	ballot        = core.Ballot{Round: 2, Owner: 0xA1}
	configuration = &core.Configuration{
		Members: []membership.Member{{ID: 0xA1, Name: "a", Address: "a:1", Topology: map[string]string{"z": "1"}}},
		Rules:   quorum.Majority(0xA1),
	}
	barrier = core.Entry{Position: core.Position{Index: 299, Ballot: ballot}, Kind: core.EntryBarrier}
	command = core.Entry{
		Position: core.Position{Index: 300, Ballot: ballot}, Kind: core.EntryCommand,
		Origin: core.Origin{Boot: 0xB0, Sequence: 5}, Data: []byte("put"),
	}
	change   = core.Entry{Position: core.Position{Index: 301, Ballot: ballot}, Kind: core.EntryConfiguration, Configuration: configuration}
	snapshot = core.Snapshot{Position: change.Position, Configuration: configuration, ConfigurationIndex: 1}
	// everything sets each field that is sent.
	everything = core.Message{
		Kind: core.MsgAppend, Ballot: ballot, Position: barrier.Position, Index: 3, Commit: 4, Applied: 5, Round: 6,
		Origin: command.Origin, Leader: 7, Versions: membership.Versions{Protocol: 8, Application: 9},
		Refused: true, Probe: true, Draining: true, Entries: []core.Entry{barrier, command, change}, Snapshot: &snapshot,
	}
)

func encode(messages ...core.Message) []byte { return AppendMessages(nil, messages) }

func TestGoldenBytes(t *testing.T) {
	const (
		goldenBallot = "02 a100000000000000"
		goldenOrigin = "b000000000000000 05"
		rule         = `{"weight":1,"need":1,"of":[{"voter":"00000000000000a1","weight":1}]}`
		text         = `{"members":[{"id":"00000000000000a1","name":"a","address":"a:1","topology":{"z":"1"}}],` +
			`"rules":{"read":` + rule + `,"write":` + rule + `}}`
	)
	goldenConfiguration := "fa01" + hex.EncodeToString([]byte(text))
	goldenBarrier := "01 ab02" + goldenBallot + "00 cbaa6aaa"
	goldenCommand := "82 ac02" + goldenBallot + goldenOrigin + "03 707574 fa271dcc"
	goldenChange := "03 ad02" + goldenBallot + goldenConfiguration + "ae849a81"
	goldenSnapshot := "ad02" + goldenBallot + "01" + goldenConfiguration + "4a80d9c1"
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"barrier":       {AppendEntry(nil, &barrier), goldenBarrier},
		"command":       {AppendEntry(nil, &command), goldenCommand},
		"configuration": {AppendEntry(nil, &change), goldenChange},
		"snapshot":      {AppendSnapshot(nil, &snapshot), goldenSnapshot},
		"some fields":   {encode(core.Message{Kind: core.MsgAppendReply, Ballot: ballot, Index: 3, Refused: true}), "06 8201" + goldenBallot + "03 d12d3a1a"},
		"every field": {encode(everything), "05 ff3f" + goldenBallot + "ab02" + goldenBallot + "03 04 05 06 03" + goldenOrigin +
			"0700000000000000 08000000 09000000 56d828b8" + goldenBarrier + goldenCommand + goldenChange + goldenSnapshot},
	} {
		if got, want := hex.EncodeToString(test.got), strings.ReplaceAll(test.want, " ", ""); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

// A field that the core gains later fails here until it is sent.
func TestEveryFieldIsSent(t *testing.T) {
	got, err := DecodeMessages(encode(everything))
	if err != nil || !reflect.DeepEqual(got, []core.Message{everything}) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for field, value := range reflect.ValueOf(got[0]).Fields() {
		if value.IsZero() != slices.Contains([]string{"Cluster", "From", "To"}, field.Name) {
			t.Errorf("%s arrives as %v", field.Name, value)
		}
	}
}

func TestAnyFlipOrCutIsRefused(t *testing.T) {
	data := encode(everything)
	for bit := range 8 * len(data) {
		flipped := slices.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, err := DecodeMessages(flipped); !errors.Is(err, ErrMalformed) {
			t.Errorf("with bit %d flipped: %v", bit, err)
		}
	}
	for length := 1; length < len(data); length++ {
		if _, err := DecodeMessages(data[:length]); !errors.Is(err, ErrMalformed) {
			t.Errorf("cut to %d bytes: %v", length, err)
		}
	}
}

func TestMalformedInputIsRefusedCheaply(t *testing.T) {
	holding := func(e core.Entry) []byte { return encode(core.Message{Kind: core.MsgAppend, Entries: []core.Entry{e}}) }
	raw := func(fields uint64, rest ...byte) []byte {
		return seal(append(appendBallot([]byte{byte(core.MsgAppend), byte(fields) | 0x80, byte(fields >> 7)}, ballot), rest...), 0)
	}
	configured := func(text string) []byte {
		return append(raw(withEntries, 1), seal(appendBytes(appendPosition([]byte{3}, core.Position{}), []byte(text)), 0)...)
	}
	for cause, data := range map[string][]byte{
		"unknown kind 0":          encode(core.Message{}),
		"unknown kind 200":        encode(core.Message{Kind: 200}),
		"unknown fields":          raw(knownFields + 1),
		"cannot fit":              raw(withEntries, 0xFF, 0xFF, 0xFF, 0xFF, 0x7F),
		"too large":               raw(withIndex, slices.Repeat([]byte{0xFF}, 11)...),
		"cut short":               append(encode(everything), 1),
		"unknown kind 4":          holding(core.Entry{Kind: 4}),
		"barrier that holds data": holding(core.Entry{Kind: core.EntryBarrier, Data: []byte{1}}),
		"is not a command":        holding(core.Entry{Kind: core.EntryBarrier, Origin: command.Origin}),
		"the limit is 8388608":    holding(core.Entry{Kind: core.EntryCommand, Data: make([]byte, core.MaxCommand+1)}),
		"names no voter":          holding(core.Entry{Kind: core.EntryConfiguration}),
		"is not a member":         holding(core.Entry{Kind: core.EntryConfiguration, Configuration: &core.Configuration{Rules: configuration.Rules}}),
		"invalid character":       configured("{]"),
		"cannot have 30000 parts": configured(`{"members":[` + strings.Repeat("{},", 30_000) + "{}]}"),
		"cannot have 99999 parts": configured(`{"members":[` + strings.Repeat("{}        ,", 99_999) + "{}]}"),
		"snapshot at index 0":     encode(core.Message{Kind: core.MsgSnapshot, Snapshot: &core.Snapshot{Configuration: configuration}}),
		"configuration at index 302": encode(core.Message{Kind: core.MsgSnapshot, Snapshot: &core.Snapshot{
			Position: snapshot.Position, Configuration: configuration, ConfigurationIndex: 302,
		}}),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := DecodeMessages(data)
		runtime.ReadMemStats(&after)
		if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 128<<10 {
			t.Errorf("%q: it allocated %d bytes", cause, allocated)
		}
	}
	if _, err := DecodeSnapshot(append(AppendSnapshot(nil, &snapshot), 0)); !errors.Is(err, ErrMalformed) {
		t.Errorf("a byte after a snapshot gave %v", err)
	}
}

func TestDataSharesTheInput(t *testing.T) {
	data := AppendEntry(nil, &command)
	entry, _, err := DecodeEntry(data)
	if err != nil || &entry.Data[0] != &data[len(data)-7] || cap(entry.Data) != len(entry.Data) {
		t.Errorf("got %+v, %v", entry, err)
	}
}

// Whatever the core accepts must be readable afterwards.
func TestExtremeConfigurationsFit(t *testing.T) {
	for name, text := range map[string]func(int) string{
		"longest":  func(i int) string { return strings.Repeat("<", membership.MaxText-2) + fmt.Sprintf("%02d", i) },
		"shortest": func(i int) string { return string(rune('A' + i)) },
	} {
		most := quorum.Any(slices.Repeat([]quorum.Rule{quorum.Vote(1).Weighing(quorum.MaxWeight)}, quorum.MaxNodes-1)...)
		side := core.Configuration{Rules: quorum.Rules{Read: most, Write: most}}
		topology := map[string]string{}
		for i := range membership.MaxTopology {
			if topology[text(i)] = ""; name == "longest" {
				topology[text(i)] = text(i)
			}
		}
		for id := range core.ID(membership.MaxMembers) {
			member := membership.Member{ID: id + 1, Name: text(0), Address: text(0), NeverLead: id > 0}
			// Four such topologies bring the longest text to its limit.
			if name == "shortest" || id < 4 {
				member.Topology = topology
			}
			side.Members = append(side.Members, member)
		}
		joint := side
		joint.Next = &side
		if err := joint.Validate(); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if _, _, err := DecodeEntry(AppendEntry(nil, &core.Entry{Kind: core.EntryConfiguration, Configuration: &joint})); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func BenchmarkMessages(b *testing.B) {
	entry := command
	entry.Data = make([]byte, 256)
	messages := []core.Message{{Kind: core.MsgAppend, Ballot: ballot, Commit: 1, Entries: slices.Repeat([]core.Entry{entry}, 256)}}
	data := AppendMessages(nil, messages)
	b.Run("Append", func(b *testing.B) {
		b.SetBytes(int64(len(data)))
		for b.Loop() {
			data = AppendMessages(data[:0], messages)
		}
	})
	b.Run("Decode", func(b *testing.B) {
		b.SetBytes(int64(len(data)))
		for b.Loop() {
			if _, err := DecodeMessages(data); err != nil {
				b.Fatal(err)
			}
		}
	})
}
