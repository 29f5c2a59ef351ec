package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These fail before anything is dialed or opened. test/process runs the commands against real members.
func TestBadInputNamesItsCause(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	const serve = "serve --client-addr=127.0.0.1:0 --peer-addr=127.0.0.1:0 --http-addr=127.0.0.1:0 "
	for args, cause := range map[string]string{
		serve + "--insecure":                                     "no data directory",
		serve + "--data-dir=d":                                   "tls-dir or insecure",
		serve + "--data-dir=d --tls-dir=none":                    filepath.Join("none", "client"),
		serve + "--data-dir=d --insecure --election-timeout=1ms": "election-timeout is 1ms",
		serve + "--data-dir=d --insecure --kv-quota=-1":          "quota",
		serve + "--data-dir=d --insecure --cluster-id=xyz":       "cluster-id",
		serve + "--data-dir=d --insecure --client-addr=nowhere":  "client-addr",
		"status -e nowhere":                                      "--tls-dir or --insecure",
		"status -e nowhere --insecure --tls-dir=none":            "not both",
		"status -e nowhere --tls-dir=none":                       filepath.Join("none", "admin"),
		"status -e nowhere --insecure":                           "missing port",
		"status -e http://127.0.0.1:1 --insecure":                "with no scheme",
		"status -e nowhere --insecure --timeout=0":               "--timeout",
		"bootstrap --insecure ::1:2380":                          "too many colons",
		"bootstrap --insecure nowhere --write=1 --columns=1":     "[write places columns read-quorum]",
		"voters -e nowhere --insecure a --read-quorum=a":         "write-quorum",
		"backup -e nowhere --insecure none/file":                 "none: no such file",
		"backup -e nowhere --insecure .":                         "not a regular file",
		"backup -e nowhere --insecure file":                      "missing port",
		"restore --insecure none nowhere":                        "none: no such file",
		"restore --insecure file":                                "at least 2",
		"recover -e nowhere --insecure --address=a:1":            "needs --data-dir",
		"recover --data-dir=none":                                "no such file",
	} {
		command := newCommand()
		command.SetArgs(strings.Fields(args))
		command.SetErr(io.Discard)
		if err := command.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q in it", args, err, cause)
		}
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	t.Setenv("QUORATE_ELECTION_TIMEOUT", "soon")
	command := newCommand()
	command.SetArgs([]string{"serve"})
	command.SetErr(io.Discard)
	if err := command.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), "QUORATE_ELECTION_TIMEOUT") {
		t.Errorf("got %v", err)
	}
}

func TestSpaceAroundAnAddressIsDropped(t *testing.T) {
	_, err := new(session).ask(t.Context(), " nowhere\r")
	if err == nil || !strings.Contains(err.Error(), "address nowhere: missing port") {
		t.Errorf("got %q", err)
	}
}
