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
		for _, value := range []string{"1e9999", " 1E-9999 ", "1e+100", strings.Repeat("9", 65)} {
			_, err := Template(withPodTemplate(t, fmt.Sprintf(text, value)), "quorate:test")
			if err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("%s: %q: got %v", field, value, err)
			}
		}
		templateOf(t, withPodTemplate(t, fmt.Sprintf(text, "129e6")))
	}
	templateOf(t, withPodTemplate(t, `spec: {containers: [{name: node, env: [{name: COMMIT, value: "1e99999"}]}]}`))
}
