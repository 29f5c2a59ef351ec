package admin

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// anyOf fills every field of a type by reflection, so a field that is added and not converted fails a round trip.
func anyOf[T any](t *rapid.T) T {
	var value T
	fill(t, reflect.ValueOf(&value).Elem(), 0, false)
	return value
}

func fill(t *rapid.T, v reflect.Value, depth int, pointedTo bool) {
	count := func() int { return rapid.IntRange(0, max(0, min(2, 4-depth))).Draw(t, "count") }
	another := func(of reflect.Type) reflect.Value {
		value := reflect.New(of).Elem()
		fill(t, value, depth+1, pointedTo)
		return value
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i), depth, pointedTo)
		}
	case kind == reflect.Slice:
		for range count() {
			v.Set(reflect.Append(v, another(v.Type().Elem())))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range count() {
			v.SetMapIndex(another(v.Type().Key()), another(v.Type().Elem()))
		}
	case kind == reflect.Pointer:
		// Only once: a side of a joint configuration is not itself joint.
		if !pointedTo && rapid.Bool().Draw(t, "set") {
			v.Set(reflect.New(v.Type().Elem()))
			fill(t, v.Elem(), depth, true)
		}
	case kind == reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "bool"))
	case kind == reflect.String:
		// Not always UTF-8.
		v.SetString(string(rapid.SliceOfN(rapid.Byte(), 0, 6).Draw(t, "text")))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "int"))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	default:
		t.Fatalf("cannot make a %s", v.Type())
	}
}

func roundTrip[T any, W proto.Message](t *testing.T, toWire func(T) W, fromWire func(W) (T, error)) {
	rapid.Check(t, func(t *rapid.T) {
		want := anyOf[T](t)
		message := toWire(want)
		encoded, err := proto.Marshal(message)
		if err != nil {
			t.Fatal(err)
		}
		if err := proto.Unmarshal(encoded, message); err != nil {
			t.Fatal(err)
		}
		got, err := fromWire(message)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), structurally); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

// structurally keeps cmp from the rules' Equal methods, which might overlook a new field too.
var structurally = cmp.Transformer("fields", func(rules quorum.Rules) string { return fmt.Sprintf("%#v", rules) })

func TestStatusRoundTrip(t *testing.T) { roundTrip(t, statusToWire, statusFromWire) }
func TestChangeRoundTrip(t *testing.T) { roundTrip(t, changeToWire, changeFromWire) }

func TestAJointSideIsNotJoint(t *testing.T) {
	nested := membership.Configuration{Next: &membership.Configuration{Next: &membership.Configuration{}}}
	if _, err := statusFromWire(statusToWire(membership.Status{Configuration: nested})); err == nil {
		t.Error("it was accepted")
	}
}
