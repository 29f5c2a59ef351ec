package v1alpha1_test

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"quorate.dev/quorate/api/v1alpha1"
)

const saved = `apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: saved
spec:
  replicas: 3
  storage:
    size: 1Gi
  timing:
    replaceAfter: 90s
  neverLead: [2]
  quorum:
    weighted:
      write: 3
      weights:
        "0": 2
`

// testSavedManifests gives kubectl one manifest, as different people and editors would save it.
func testSavedManifests(t *testing.T, server *envtest.Environment) {
	dir := t.TempDir()
	kubeconfig, file := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "saved.yaml")
	must(t, os.WriteFile(kubeconfig, server.KubeConfig, 0o600))
	with := func(old, other string) string { return strings.ReplaceAll(saved, old, other) }
	// This is what > writes in Windows PowerShell.
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+with("\n", "\r\n"))))
	must(t, err)
	for name, test := range map[string]struct {
		text, refusal string
		size          int64
	}{
		"as it is":                    {text: saved, size: 1 << 30},
		"CRLF and a BOM":              {text: "\ufeff" + with("\n", "\r\n"), size: 1 << 30},
		"UTF-16":                      {text: string(wide), size: 1 << 30},
		"1G":                          {text: with("1Gi", "1G"), size: 1e9},
		"1m30s":                       {text: with("90s", "1m30s"), size: 1 << 30},
		"a bare ordinal as a key":     {text: with(`"0"`, "0"), size: 1 << 30},
		"a quoted ordinal in a list":  {text: with("[2]", `["2"]`), refusal: "spec.neverLead[0] in body must be of type integer"},
		"a pod's name for an ordinal": {text: with(`"0"`, "saved-0"), refusal: "must be ordinals from 0 to 15"},
		"1GB":                         {text: with("1Gi", "1GB"), refusal: "such as 1Gi"},
		"a duration with a space":     {text: with("90s", "1m 30s"), refusal: "timing.replaceAfter must be a duration"},
		"a duration in days":          {text: with("90s", "1d"), refusal: "timing.replaceAfter must be a duration"},
		"a duration with no unit":     {text: with("90s", "90"), refusal: "spec.timing.replaceAfter in body must be of type string"},
	} {
		must(t, os.WriteFile(file, []byte(test.text), 0o600))
		output, err := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), "apply",
			"--kubeconfig", kubeconfig, "--cache-dir", dir, "--filename", file, "--dry-run=server", "--output=yaml").CombinedOutput()
		if (err == nil) != (test.refusal == "") || !strings.Contains(string(output), test.refusal) ||
			strings.Contains(string(output), "evaluating rule") {
			t.Errorf("%s: got %s, want %q", name, output, test.refusal)
		} else if err == nil {
			var cluster v1alpha1.RaftCluster
			must(t, yaml.UnmarshalStrict(output, &cluster))
			if spec := cluster.Spec; spec.Storage.Size.Value() != test.size || spec.Timing.ReplaceAfter.Duration != 90*time.Second ||
				spec.Quorum.Weighted.Weights["0"] != 2 {
				t.Errorf("%s was read as %s", name, output)
			}
		}
	}
}
