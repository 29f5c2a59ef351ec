// Package embed_test uses raftnode as another module would.
package embed_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	module      = "quorate.dev/quorate"
	replaceLine = "replace " + module + " => ../quorate"
)

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir, command.Stderr, command.Env = dir, &stderr, append(os.Environ(), "GOWORK=off")
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, output, &stderr)
	}
	return string(output)
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// It tests the last commit, not the working tree.
func TestAnotherModuleRunsThreeMembers(t *testing.T) {
	clone := filepath.Join(t.TempDir(), "quorate")
	run(t, "../..", "git", "clone", "--quiet", ".", clone)
	if !bytes.Contains(read(t, clone, "docs/go-api.md"), []byte(replaceLine+"\n")) {
		t.Errorf("the docs lack the line %q", replaceLine)
	}

	program := filepath.Join(clone, "../program")
	if err := os.CopyFS(program, os.DirFS(filepath.Join(clone, "examples/embedded"))); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{
		"go.mod": []byte("module example.com/program\n\nrequire " + module + " v0.0.0\n\n" + replaceLine + "\n"),
		// With these sums, and -mod=mod in place of `go mod tidy`, it needs no module that the checkout does not.
		"go.sum": read(t, clone, "go.sum"),
	} {
		if err := os.WriteFile(filepath.Join(program, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const all = ` has ["from a" "from b" "from c"]` + "\n"
	if got, want := run(t, program, "go", "run", "-mod=mod", "."), "a"+all+"b"+all+"c"+all; got != want {
		t.Errorf("it printed\n%swant\n%s", got, want)
	}

	for _, test := range []struct {
		packages []string
		unwanted []string
	}{
		{[]string{"."}, []string{"k8s.io/", "go.etcd.io/etcd/", "robfig/cron"}},
		{[]string{module + "/raftnode/job", module + "/raftnode/hashicorp"}, []string{"k8s.io/"}},
	} {
		linked := run(t, program, append([]string{"go", "list", "-mod=mod", "-deps"}, test.packages...)...)
		if !strings.Contains(linked, module+"/raftnode\n") {
			t.Fatalf("%v does not link raftnode:\n%s", test.packages, linked)
		}
		for path := range strings.Lines(linked) {
			for _, unwanted := range test.unwanted {
				if strings.Contains(path, unwanted) {
					t.Errorf("%v links %s", test.packages, path)
				}
			}
		}
	}
}
