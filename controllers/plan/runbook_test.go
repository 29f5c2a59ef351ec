package plan_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The reasons are taken from the source: those declared for Stalled, and any other that a step stalls with.
func TestTheRunbookHasEveryStalledReason(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	_, declared, _ := strings.Cut(read("reason.go"), "// The reasons for Stalled.")
	declared, _, _ = strings.Cut(declared, "\n)")
	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(declared, -1)
	if len(reasons) == 0 {
		t.Fatal("reason.go declares no reasons for Stalled")
	}
	sources, _ := filepath.Glob("*.go")
	for _, path := range sources {
		reasons = append(reasons, regexp.MustCompile(`\bstalled\(([A-Z]\w+),`).FindAllStringSubmatch(read(path), -1)...)
	}
	runbook := read("../../docs/runbook.md")
	for _, reason := range reasons {
		if !strings.Contains(runbook, "\n### "+reason[1]+"\n") {
			t.Errorf("docs/runbook.md has no section for %s", reason[1])
		}
	}
}
