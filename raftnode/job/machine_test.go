package job

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"quorate.dev/quorate/raftnode"
)

// Both are stored: a later version must still read them.
var firstCommands = []string{
	"\x01" + `{"kind":"plan","job":"j","token":0,"at":10,"schedule":"@hourly"}`,
	"\x01" + `{"kind":"claim","job":"j","token":1,"at":20,"schedule":"@hourly","holder":"m"}`,
	"\x01" + `{"kind":"checkpoint","job":"j","token":2,"checkpoint":"/w=="}`,
}

const firstSnapshot = "\x01" + `{"j":{"token":2,"schedule":"@hourly","from":20,"finished":0,"since":10,"scheduled":20,` +
	`"open":true,"holder":"m","attempts":1,"checkpoint":"/w=="}}` + "\n"

func newMachine() *machine { return &machine{records: map[string]record{}} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// roundTrip gives the machine's snapshot, and checks that it restores the same.
func roundTrip(t *testing.T, m *machine) string {
	var saved, again bytes.Buffer
	snapshot, err := m.Snapshot()
	must(t, err)
	must(t, snapshot.Save(&saved))
	other := &machine{records: map[string]record{"left over": {}}}
	must(t, other.Restore(bytes.NewReader(saved.Bytes())))
	must(t, encode(&again, other.records))
	if saved.String() != again.String() {
		t.Fatalf("%q was restored as %q", &saved, &again)
	}
	return saved.String()
}

func TestFirstFormat(t *testing.T) {
	m := newMachine()
	for i, data := range firstCommands {
		_, err := m.Apply(raftnode.Command{Index: uint64(i + 1), Data: []byte(data)})
		must(t, err)
	}
	if got := roundTrip(t, m); got != firstSnapshot {
		t.Errorf("the snapshot is %q", got)
	}
	for _, bad := range []string{"", "\x02{}", "\x01{", "\x01{}{}", "\x01" + `{"kind":"pause"}`, "\x01" + `{"kind":"plan","new":1}`} {
		if m.Check([]byte(bad)) == nil {
			t.Errorf("%q is taken as a command", bad)
		}
	}
}

func FuzzCommand(f *testing.F) {
	for _, seed := range firstCommands {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m := newMachine()
		must(t, m.Restore(strings.NewReader(firstSnapshot)))
		before := m.record("j")
		result, err := m.Apply(raftnode.Command{Index: 9, Data: data})
		if (err == nil) != (m.Check(data) == nil) || result == nil && !reflect.DeepEqual(m.record("j"), before) {
			t.Fatalf("it gave %v, %v and left %+v", result, err, m.records)
		}
		roundTrip(t, m)
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add([]byte(firstSnapshot))
	f.Add([]byte("\x01null"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m := newMachine(); m.CheckSnapshot(bytes.NewReader(data)) == nil || m.Restore(bytes.NewReader(data)) == nil {
			must(t, m.Recovered(9))
			roundTrip(t, m)
		}
	})
}
