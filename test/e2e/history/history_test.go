package history

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

func put(start, end time.Duration, found, value string) Call {
	return Call{Kind: Put, Key: "k", Start: start, End: end, Found: found, Value: value}
}

func get(start, end time.Duration, found string) Call {
	return Call{Kind: Get, Key: "k", Start: start, End: end, Found: found}
}

func swap(start, end time.Duration, found, expect, value string) Call {
	return Call{Kind: Swap, Key: "k", Start: start, End: end, Found: found, Expect: expect, Value: value}
}

func failed(call Call) Call {
	call.Found, call.Err = "", "timeout"
	return call
}

func TestCheck(t *testing.T) {
	outage := History{put(1, 2, "", "a"), get(900, 901, "a")}
	for i := range time.Duration(500) {
		outage = append(outage, failed(put(3+i, 4+i, "", fmt.Sprint(i))))
	}
	for _, test := range []struct {
		name    string
		history History
		want    error
	}{
		{"in order", History{put(1, 2, "", "a"), swap(3, 4, "a", "a", "b"), swap(5, 6, "b", "a", "c"), get(7, 8, "b")}, nil},
		{"a read beside a write", History{put(1, 4, "", "a"), get(2, 3, "")}, nil},
		{"keys are apart", History{put(1, 2, "", "a"), {Kind: Get, Key: "other", Start: 3, End: 4}}, nil},
		{"a failed write lands late", History{failed(put(1, 2, "", "a")), get(3, 4, ""), get(5, 6, "a")}, nil},
		{"a failed swap builds on a failed put", History{failed(put(1, 2, "", "a")), failed(swap(3, 4, "", "a", "b")), get(5, 6, "b")}, nil},
		{"many failed writes never land", outage, nil},

		{"a stale read", History{put(1, 2, "", "a"), put(3, 4, "a", "b"), get(5, 6, "a")}, ErrNotLinearizable},
		{"a lost write", History{put(1, 2, "", "a"), put(3, 4, "", "b")}, ErrNotLinearizable},
		{"two swaps win", History{swap(1, 4, "", "", "a"), swap(2, 3, "", "", "b")}, ErrNotLinearizable},
		{"a value that nobody wrote", History{get(1, 2, "a")}, ErrNotLinearizable},
		{"a failed write lands twice", History{failed(put(1, 2, "", "a")), put(3, 4, "a", "b"), get(5, 6, "a")}, ErrNotLinearizable},
		{"a failed write lands early", History{get(1, 2, "a"), failed(put(3, 4, "", "a"))}, ErrNotLinearizable},
	} {
		t.Run(test.name, func(t *testing.T) {
			if err := test.history.Check(); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}

func TestSummarize(t *testing.T) {
	const ms = time.Millisecond
	got := History{
		put(1*ms, 90*ms, "", "c"), put(1*ms, 10*ms, "", "a"), get(40*ms, 50*ms, "b"), swap(11*ms, 20*ms, "a", "a", "b"),
		failed(put(30*ms, 60*ms, "", "d")), failed(get(70*ms, 80*ms, "")),
	}.Summarize()
	want := Summary{
		Writes: 3, Reads: 1, FailedWrites: 1, FailedReads: 1, LongestGap: 70 * ms, GapEnd: 90 * ms,
		FirstFailure: "put from 30ms to 60ms: timeout",
	}
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
