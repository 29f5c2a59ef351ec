package main

import (
	"go/parser"
	"go/token"
	"testing"
)

const root = "../../../.."

func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		files, err := m.apply(root)
		if err != nil {
			t.Error(err)
		}
		for path, text := range files {
			if _, err := parser.ParseFile(token.NewFileSet(), path, text, 0); err != nil {
				t.Errorf("%s: %v", m.name, err)
			}
		}
	}
}

func TestAnEditMustMatchExactlyOnce(t *testing.T) {
	for _, old := range []string{"no such text", "func "} {
		if _, err := (mutant{name: "stale", edits: []edit{{"internal/core/core.go", old, ""}}}).apply(root); err == nil {
			t.Errorf("replacing %q gave no error", old)
		}
	}
}
