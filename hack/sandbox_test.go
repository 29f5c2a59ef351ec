package hack

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A sandbox is a copy of the scripts, with a PATH on which stand-ins come first and record their calls.
type sandbox struct {
	*testing.T
	dir string
}

func newSandbox(t *testing.T) sandbox {
	t.Parallel()
	// Not t.TempDir, whose name holds the test's name: a state folder allows few characters.
	dir, err := os.MkdirTemp("", "hack")
	s := sandbox{t, dir}
	s.check(err)
	t.Cleanup(func() { s.check(os.RemoveAll(dir)) })
	s.check(os.Mkdir(s.path("bin"), 0o700))
	s.shell(`cp -R . "$SANDBOX/hack" && touch "$SANDBOX/calls"`)
	for _, command := range []string{"docker", "kind", "kubectl", "helm"} {
		s.stub(command, "")
	}
	return s
}

// newClusterSandbox also keeps the scripts from installing tools.
func newClusterSandbox(t *testing.T) sandbox {
	s := newSandbox(t)
	s.script("hack/tool", `echo "$SANDBOX/bin"`)
	return s
}

func (s sandbox) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s sandbox) read(name string) string {
	s.Helper()
	content, err := os.ReadFile(s.path(name))
	s.check(err)
	return string(content)
}

// A child writes the script: a file that this process had open could not run while another test forks.
func (s sandbox) script(name, body string) {
	s.Helper()
	s.shell(`printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"`, s.path(name), body)
}

func (s sandbox) stub(command, body string) {
	s.Helper()
	s.script("bin/"+command, `echo "`+command+` $*" >>"$SANDBOX/calls"`+"\n"+body)
}

func (s sandbox) command(line string, args ...string) *exec.Cmd {
	command := exec.Command("bash", append([]string{"-ec", line, "bash"}, args...)...)
	command.Env = []string{
		"SANDBOX=" + s.dir, "HOME=" + s.dir, "TMPDIR=" + s.dir, "QUORATE_STATE=" + s.path("state"),
		"PATH=" + s.path("bin") + ":" + s.path("hack") + ":/usr/bin:/bin",
	}
	return command
}

// shell runs a command line that must succeed, and returns its output.
func (s sandbox) shell(line string, args ...string) string {
	s.Helper()
	output, err := s.command(line, args...).CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}

// refuses runs a command line that must fail and give the reason.
func (s sandbox) refuses(line, reason string) {
	s.Helper()
	output, err := s.command(line).CombinedOutput()
	if err == nil || !strings.Contains(string(output), reason) {
		s.Errorf("%s: got %v, want a failure with %q:\n%s", line, err, reason, output)
	}
}

// inOrder checks that text holds the parts, one after another.
func (s sandbox) inOrder(text string, parts ...string) {
	s.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			s.Fatalf("%q is missing or too early in:\n%s", part, text)
		}
	}
}

func (s sandbox) neverCalled(parts ...string) {
	s.Helper()
	for _, part := range parts {
		if calls := s.read("calls"); strings.Contains(calls, part) {
			s.Errorf("%q was called:\n%s", part, calls)
		}
	}
}
