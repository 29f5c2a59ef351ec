package raftnode

import (
	"bytes"
	"io"
	"testing"

	"pgregory.net/rapid"

	"quorate.dev/quorate/raftnode/membership"
)

// blob holds its last command, and reads only as much of a snapshot as it is told to.
type blob struct {
	data  []byte
	limit int64
}

func (b *blob) Apply(command Command) (any, error) {
	b.data = command.Data
	return len(b.data), nil
}

func (b *blob) Snapshot() (Snapshot, error) {
	return SnapshotFunc(func(w io.Writer) error {
		_, err := w.Write(b.data)
		return err
	}), nil
}

func (b *blob) Restore(r io.Reader) (err error) {
	b.data, err = io.ReadAll(io.LimitReader(r, b.limit))
	return err
}

func saved(t rapid.TB, commands map[string][]byte) []byte {
	named := map[string]StateMachine{"unused": &blob{}}
	for name := range commands {
		named[name] = &blob{}
	}
	all := newMachines(named, 2)
	for name, data := range commands {
		if _, err := all.apply(membership.Position{Index: 7}, encodeCommand(name, data), false); err != nil {
			t.Fatal(err)
		}
	}
	captured, err := all.capture(false)
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := captured.save(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestSnapshotFormat(t *testing.T) {
	const want = "\x01\x02\x00\x00" + "\x01a\x07\x03one\x00" + "\x02bb\x07\x00" + "\x00"
	if got := saved(t, map[string][]byte{"a": []byte("one"), "bb": nil}); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachMachineGetsItsOwnBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		commands, readers, named := map[string][]byte{}, map[string]*blob{}, map[string]StateMachine{}
		for _, name := range []string{"a", "b", "c"} {
			commands[name] = bytes.Repeat([]byte(name), rapid.IntRange(0, 3*pieceBytes).Draw(t, "size"))
			readers[name] = &blob{limit: rapid.Int64Range(0, 4*pieceBytes).Draw(t, "limit")}
			named[name] = readers[name]
		}
		file := saved(t, commands)
		if err := newMachines(named, 2).restore(bytes.NewReader(file)); err != nil {
			t.Fatal(err)
		}
		for name, reader := range readers {
			if want := commands[name][:min(reader.limit, int64(len(commands[name])))]; !bytes.Equal(reader.data, want) {
				t.Fatalf("%s read %d bytes, want %d", name, len(reader.data), len(want))
			}
		}
		if cut := rapid.IntRange(0, len(file)-1).Draw(t, "cut"); newMachines(named, 2).restore(bytes.NewReader(file[:cut])) == nil {
			t.Fatalf("a snapshot cut at %d of %d was restored", cut, len(file))
		}
	})
}

func FuzzCommandsAndSnapshots(f *testing.F) {
	f.Add(saved(f, map[string][]byte{"a": []byte("one")}))
	f.Add(encodeCommand("a", []byte("one")))
	f.Fuzz(func(t *testing.T, input []byte) {
		restored, applied := &blob{limit: 1 << 30}, &blob{}
		_ = newMachines(map[string]StateMachine{"a": restored}, 0).restore(bytes.NewReader(input))
		if len(restored.data) > len(input) {
			t.Errorf("%d bytes came from %d", len(restored.data), len(input))
		}
		result, err := newMachines(map[string]StateMachine{"a": applied}, 0).apply(membership.Position{Index: 1}, input, false)
		if _, refused := result.(refusal); err == nil && !refused && input[0] != 0 && !bytes.Equal(encodeCommand("a", applied.data), input) {
			t.Errorf("%q was applied as %q", input, applied.data)
		}
	})
}
