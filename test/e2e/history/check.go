package history

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

const checkTimeout = time.Minute

// ErrNotLinearizable means that no order of the calls explains their answers.
var ErrNotLinearizable = errors.New("the history is not linearizable")

// register is one key. An operation's input is its whole Call.
var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		call, value := input.(Call), state.(string)
		possible := call.Err != "" || call.Found == value
		if call.Kind == Put || call.Kind == Swap && call.Expect == value {
			return possible, call.Value
		}
		return possible, value
	},
}

// Check returns nil only if it has shown that the history is linearizable.
func (h History) Check() error {
	found := map[string]bool{}
	for _, call := range h {
		found[call.Found] = true
	}
	byKey := map[string][]porcupine.Operation{}
	for _, call := range h {
		end := int64(call.End)
		if call.Err != "" {
			end = math.MaxInt64
		}
		byKey[call.Key] = append(byKey[call.Key],
			porcupine.Operation{ClientId: call.Client, Input: call, Call: int64(call.Start), Return: end})
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		operations := withoutUnseen(byKey[key], found)
		switch porcupine.CheckOperationsTimeout(register, operations, checkTimeout) {
		case porcupine.Illegal:
			return fmt.Errorf("%w: key %q, with %d calls", ErrNotLinearizable, key, len(operations))
		case porcupine.Unknown:
			return fmt.Errorf("no verdict on the %d calls to key %q within %v", len(operations), key, checkTimeout)
		}
	}
	return nil
}

// withoutUnseen drops the failed calls that left no trace. They fit at the very end of any order, and each one
// that stays can double the search. A write also leaves a trace if a failed Swap that was seen expected its value.
func withoutUnseen(operations []porcupine.Operation, found map[string]bool) []porcupine.Operation {
	expected := map[string]bool{}
	for _, operation := range operations {
		expected[operation.Input.(Call).Expect] = true
	}
	return slices.DeleteFunc(operations, func(operation porcupine.Operation) bool {
		call := operation.Input.(Call)
		return call.Err != "" && (call.Kind == Get || !found[call.Value] && !expected[call.Value])
	})
}
