package objects

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"quorate.dev/quorate/api/v1alpha1"
)

func TestTheStoresVariables(t *testing.T) {
	small := withPodTemplate(t, "spec: {containers: [{name: node, resources: {limits: {memory: 256Mi}}}]}")
	roomy, given, ported := demo(), demo(), demo()
	roomy.Spec.Storage.Size = resource.MustParse("2Gi")
	given.Spec.KV.Quota = new(resource.MustParse("2Gi"))
	ported.Spec.Ports = []v1alpha1.Port{{Name: "client", Port: 443, TargetPort: 2379}}
	service := "https://demo." + demo().Namespace + ".svc"
	for name, test := range map[string]struct {
		cluster        *v1alpha1.RaftCluster
		variable, want string
	}{
		"the volume bounds the quota": {demo(), quotaVariable, "369098752"},
		"the memory bounds it":        {roomy, quotaVariable, "511705088"},
		"the user's memory limit":     {small, quotaVariable, "41943040"},
		"the user's quota":            {given, quotaVariable, "2147483648"},
		"the Service":                 {demo(), "QUORATE_KV_SERVICE_URL", service + ":2379"},
		"the Service on another port": {ported, "QUORATE_KV_SERVICE_URL", service + ":443"},
	} {
		if got := find(templateOf(t, test.cluster).Spec.Containers[0].Env, variableName, test.variable); got == nil || got.Value != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}
