package hack

import (
	"strings"
	"testing"
)

const installsBuf = `mkdir -p "$5/bin" && echo complete >"$5/bin/buf"`

func TestConcurrentCallsAllGetTheTool(t *testing.T) {
	s := newSandbox(t)
	s.stub("micromamba", installsBuf)
	output := s.shell(`for i in 1 2 3 4 5 6 7 8; do cat "$(tool buf)" & done; wait`)
	if got := strings.Count(output, "complete"); got != 8 {
		t.Errorf("%d of 8 calls got the tool:\n%s", got, output)
	}
	s.stub("micromamba", "exit 1")
	s.inOrder(s.shell(`tool buf`), s.path(".cache/quorate/buf-"))
}

func TestAFailedInstallIsNotUsed(t *testing.T) {
	s := newSandbox(t)
	s.stub("micromamba", `mkdir -p "$5/bin" && echo half >"$5/bin/buf"; echo no space; exit 1`)
	s.refuses(`tool buf`, "no space")
	s.refuses(`tool clients`, "no space")
	s.stub("micromamba", installsBuf)
	s.inOrder(s.shell(`cat "$(tool buf)"`), "complete")
}

func TestMissingMicromambaIsExplained(t *testing.T) {
	s := newSandbox(t)
	s.shell(`for command in bash dirname mkdir mktemp rm; do ln -s "$(command -v $command)" "$SANDBOX/bin"; done`)
	s.refuses(`PATH=$SANDBOX/bin "$SANDBOX/hack/tool" buf`, "brew install micromamba")
	s.refuses(`tool unknown`, "golangci-lint")
}
