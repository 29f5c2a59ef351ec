package objects

import (
	"fmt"
	"strings"
	"testing"
)

// Comparing 1e999999999 with 1 takes a billion digits, and so all the memory that the other clusters depend on.
func TestAnAbsurdQuantityIsRefusedBeforeItIsParsed(t *testing.T) {
	for field, text := range map[string]string{
		"limits.memory": `spec: {containers: [{name: node, resources: {limits: {memory: %q}}}]}`,
		"requests.cpu":  `spec: {initContainers: [{name: a, resources: {requests: {cpu: %q}}}]}`,
		"overhead.cpu":  `spec: {overhead: {cpu: %q}}`,
		"sizeLimit":     `spec: {volumes: [{name: a, emptyDir: {sizeLimit: %q}}]}`,
		"divisor":       `spec: {containers: [{name: node, env: [{name: A, valueFrom: {resourceFieldRef: {divisor: %q}}}]}]}`,
	} {
		for _, value := range []string{"1GB", "1e9999", " 1E-9999 ", "1e+100", strings.Repeat("9", 65)} {
			_, err := Template(withPodTemplate(t, fmt.Sprintf(text, value)), "quorate:test")
			if err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("%s: %q: got %v", field, value, err)
			}
		}
		templateOf(t, withPodTemplate(t, fmt.Sprintf(text, "129e6")))
	}
	templateOf(t, withPodTemplate(t, `spec: {containers: [{name: node, env: [{name: COMMIT, value: "1e99999"}]}]}`))
}

func TestAnAbsurdTemplateIsRefusedBeforeItIsMerged(t *testing.T) {
	variables := func(count int) string {
		var list strings.Builder
		for i := range count {
			fmt.Fprintf(&list, "{name: v%d},", i)
		}
		return "spec: {containers: [{name: node, env: [" + list.String() + "]}]}"
	}
	for cause, text := range map[string]string{
		"larger than 256 KiB":                           "metadata: {annotations: {a: " + strings.Repeat("b", 256<<10) + "}}",
		"longer than 1024 bytes":                        "spec: " + strings.Repeat("{"+strings.Repeat("k", 200)+": ", 1000) + strings.Repeat("}", 1000),
		"spec.containers[0].env has more than 1000 ent": variables(1001),
	} {
		if _, err := Template(withPodTemplate(t, text), "quorate:test"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %.200v, want %q", err, cause)
		}
	}
	templateOf(t, withPodTemplate(t, variables(1000)))
}
