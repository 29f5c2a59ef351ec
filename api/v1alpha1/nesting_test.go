package v1alpha1_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
)

// JSON is read to 10,000 levels. One stored object that a list would take past that hides all clusters from the operator.
func testNesting(t *testing.T, c client.Client) {
	policy, err := os.ReadFile("../../config/crd/policy.yaml")
	must(t, err)
	for document := range strings.SplitSeq(string(policy), "---") {
		must(t, c.Create(t.Context(), parse(t, document)))
	}
	maps := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels) }
	lists := func(levels int) string {
		return `{"a":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return c.Create(ctx, manifest(t, "nested", "podTemplate: "+maps(17)), client.DryRunAll) != nil, nil
	}))

	const (
		tooDeep = "spec.podTemplate is nested more than 16 levels"
		deepest = `{"spec":{"nodeName":null,"volumes":[{"name":"a","projected":{"sources":[{"clusterTrustBundle":` +
			`{"labelSelector":{"matchExpressions":[{"key":"a","operator":"In","values":["b"]}]}}}]}}]}}`
	)
	object := manifest(t, "nested", "")
	must(t, c.Create(t.Context(), object))
	for template, refusal := range map[string]string{
		deepest: "", maps(16): "", lists(16): "", maps(17): tooDeep, lists(17): tooDeep, maps(9997): tooDeep, lists(9997): tooDeep,
	} {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"podTemplate":`+template+`}}`))
		expect(t, template, c.Patch(t.Context(), object.DeepCopy(), patch, client.DryRunAll), refusal)
	}
	expect(t, "a new cluster", c.Create(t.Context(), manifest(t, "deep", "podTemplate: "+lists(9997))), tooDeep)
	must(t, c.List(t.Context(), &v1alpha1.RaftClusterList{}))
}
