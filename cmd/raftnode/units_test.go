package main

import (
	"strings"
	"testing"
)

func TestSizesAndDurationsAsPeopleTypeThem(t *testing.T) {
	for _, test := range []struct{ flag, text, want, refusal string }{
		{"kv-quota", "1048576", "1048576", ""},
		{"kv-quota", "010", "10", ""},
		{"kv-quota", "1G", "1000000000", ""},
		{"kv-quota", "1GB", "1000000000", ""},
		{"kv-quota", "1Gi", "1073741824", ""},
		{"kv-quota", "1.5Gi", "1610612736", ""},
		{"kv-quota", "0.1Ki", "102", ""},
		{"snapshot-after-bytes", "32 MiB", "33554432", ""},
		{"snapshot-bytes-per-second", "500k", "500000", ""},
		{"kv-quota", "500m", "", "such as 1048576, 50M or 1.5Gi"},
		{"kv-quota", "1,000", "", "such as 1048576, 50M or 1.5Gi"},
		{"kv-quota", "1.000.000", "", "such as 1048576, 50M or 1.5Gi"},
		{"kv-quota", "1.5", "", "needs a unit"},
		{"kv-quota", "8192Pi", "", "out of range"},
		{"kv-keep-history", "90s", "1m30s", ""},
		{"election-timeout", "1m30s", "1m30s", ""},
		{"election-timeout", "90", "", "with a unit"},
		{"kv-keep-history", "7d", "", "ms, s, m or h"},
	} {
		flags := newServeCommand().Flags()
		err := flags.Set(test.flag, test.text)
		if got := flags.Lookup(test.flag).Value.String(); (err == nil) != (test.refusal == "") ||
			err == nil && got != test.want || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%+v: got %s, %v", test, got, err)
		}
	}
}

func TestAVariableTakesAUnit(t *testing.T) {
	t.Setenv("QUORATE_KV_QUOTA", "1Gi\r")
	if got := newServeCommand().Flags().Lookup("kv-quota").Value.String(); got != "1073741824" {
		t.Errorf("got %s", got)
	}
}
