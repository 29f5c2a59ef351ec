package wire

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// number is often zero, since zero fields are left out.
func number(t *rapid.T) uint64 {
	return rapid.OneOf(rapid.Just(uint64(0)), rapid.Uint64()).Draw(t, "number")
}

func anyPosition(t *rapid.T) core.Position {
	return core.Position{Index: number(t), Ballot: core.Ballot{Round: number(t), Owner: core.ID(number(t))}}
}

func anyConfiguration(t *rapid.T) *core.Configuration {
	side := func() *core.Configuration {
		ids := rapid.SliceOfNDistinct(rapid.Uint64Min(1), 1, 5, rapid.ID).Draw(t, "ids")
		c, text := &core.Configuration{}, rapid.StringN(1, 20, -1)
		var voters []core.ID
		for _, id := range ids {
			voters = append(voters, core.ID(id))
			c.Members = append(c.Members, membership.Member{
				ID: core.ID(id), Name: text.Draw(t, "name"), Address: text.Draw(t, "address"),
				Topology: rapid.MapOfN(text, text, 1, 3).Draw(t, "topology"),
			})
		}
		c.Rules = quorum.Threshold(rapid.IntRange(1, len(ids)).Draw(t, "write"), voters...)
		return c
	}
	c := side()
	if rapid.Bool().Draw(t, "joint") {
		c.Next = side()
		c.Transition = membership.Transition{Index: number(t), Kind: membership.Joint, From: c.Rules.Voters(), To: c.Next.Rules.Voters()}
	}
	return c
}

func anyEntry(t *rapid.T) core.Entry {
	e := core.Entry{Position: anyPosition(t), Kind: core.EntryKind(rapid.IntRange(1, 3).Draw(t, "kind"))}
	switch e.Kind {
	case core.EntryCommand:
		e.Origin = core.Origin{Boot: number(t), Sequence: number(t)}
		e.Data = append(e.Data, rapid.SliceOf(rapid.Byte()).Draw(t, "data")...)
	case core.EntryConfiguration:
		e.Configuration = anyConfiguration(t)
	}
	return e
}

func anySnapshot(t *rapid.T) *core.Snapshot {
	s := &core.Snapshot{Position: anyPosition(t), Configuration: anyConfiguration(t)}
	s.Index = max(s.Index, 1)
	s.ConfigurationIndex = min(number(t), s.Index)
	return s
}

func anyMessage(t *rapid.T) core.Message {
	flag := func() bool { return rapid.Bool().Draw(t, "flag") }
	m := core.Message{
		Kind:   core.MessageKind(rapid.IntRange(1, int(core.LastMessageKind)).Draw(t, "kind")),
		Ballot: anyPosition(t).Ballot, Position: anyPosition(t),
		Index: number(t), Commit: number(t), Applied: number(t), Round: number(t),
		Origin: core.Origin{Boot: number(t), Sequence: number(t)}, Leader: core.ID(number(t)),
		Versions: membership.Versions{Protocol: uint32(number(t)), Application: uint32(number(t))},
		Refused:  flag(), Probe: flag(), Draining: flag(),
	}
	for range rapid.IntRange(0, 4).Draw(t, "entries") {
		m.Entries = append(m.Entries, anyEntry(t))
	}
	if flag() {
		m.Snapshot = anySnapshot(t)
	}
	return m
}

func TestRoundTrips(t *testing.T) {
	t.Run("entry", rapid.MakeCheck(func(t *rapid.T) {
		want := anyEntry(t)
		got, rest, err := DecodeEntry(append(AppendEntry([]byte("before"), &want), "after"...)[len("before"):])
		if err != nil || string(rest) != "after" || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %q, %v; want %+v", got, rest, err, want)
		}
	}))
	t.Run("snapshot", rapid.MakeCheck(func(t *rapid.T) {
		want := anySnapshot(t)
		if got, err := DecodeSnapshot(AppendSnapshot(nil, want)); err != nil || !reflect.DeepEqual(&got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}))
	t.Run("messages", rapid.MakeCheck(func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.Custom(anyMessage), 1, 4).Draw(t, "messages")
		if got, err := DecodeMessages(AppendMessages(encode(want[0]), want[1:])); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
	}))
}

// fuzz checks that whatever decodes also survives another round. Each input is tried with a right checksum after
// it too, or the fuzzer would never get past that.
func fuzz[T any](f *testing.F, decode func([]byte) (T, error), encode func(T) []byte, seeds ...T) {
	for _, seed := range seeds {
		data := encode(seed)
		f.Add(data)
		f.Add(data[:len(data)-4])
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, seal(slices.Clone(input), 0)} {
			value, err := decode(data)
			if errors.Is(err, ErrMalformed) {
				continue
			} else if err != nil {
				t.Fatal(err)
			}
			if again, err := decode(encode(value)); err != nil || !slices.Equal(encode(again), encode(value)) {
				t.Fatalf("%+v came back as %+v, %v", value, again, err)
			}
		}
	})
}

func FuzzDecodeEntry(f *testing.F) {
	fuzz(f, func(data []byte) (core.Entry, error) {
		entry, _, err := DecodeEntry(data)
		return entry, err
	}, func(e core.Entry) []byte { return AppendEntry(nil, &e) }, barrier, command, change)
}

func FuzzDecodeSnapshot(f *testing.F) {
	fuzz(f, DecodeSnapshot, func(s core.Snapshot) []byte { return AppendSnapshot(nil, &s) }, snapshot)
}

func FuzzDecodeMessages(f *testing.F) {
	fuzz(f, DecodeMessages, func(m []core.Message) []byte { return encode(m...) },
		[]core.Message{everything, everything}, []core.Message{{Kind: core.MsgHeartbeat, Ballot: ballot, Round: 1}})
}
