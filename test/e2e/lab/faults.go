package lab

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Where hack/deploy puts the operator.
const (
	operatorNamespace = "quorate-system"
	operatorSelector  = "app.kubernetes.io/instance=quorate"
)

// KeepPending makes the next pod of this name unschedulable, until release is called. One that runs goes on.
//
// The scheduler honours the anti-affinity of a pod that has a node, even if it never starts. So neither the
// RaftCluster nor any node has to change.
func (l *Lab) KeepPending(pod string) (release func()) {
	l.T.Helper()
	var nodes corev1.NodeList
	l.Must(l.anywhere.List(l.T.Context(), &nodes))
	blocker := l.block(nodes.Items[0].Name, corev1.LabelOSStable,
		&metav1.LabelSelector{MatchLabels: map[string]string{appsv1.StatefulSetPodNameLabel: pod}})
	return func() {
		l.T.Helper()
		l.Must(l.API.Delete(l.T.Context(), blocker, client.GracePeriodSeconds(0)))
		// The scheduler may not look at the Pending pod again for minutes, but takes its successor at once.
		l.Kubectl("delete", "pods", "--wait=false", "--field-selector", "spec.nodeName=,metadata.name="+pod)
	}
}

// block keeps the selected pods off every node that shares a label with the host.
func (l *Lab) block(host, topologyKey string, pods *metav1.LabelSelector) *corev1.Pod {
	l.T.Helper()
	blocker := restrictedPod("blocker-", "absent")
	blocker.Spec.NodeName = host
	blocker.Spec.Containers[0].ImagePullPolicy = corev1.PullNever
	blocker.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: topologyKey, LabelSelector: pods}},
	}}
	l.Must(l.API.Create(l.T.Context(), blocker))
	return blocker
}

// TakeDown deletes pods and keeps their successors Pending, until release is called. Their volumes stay.
func (l *Lab) TakeDown(pods ...string) (release func()) {
	l.T.Helper()
	var releases []func()
	for _, pod := range pods {
		releases = append(releases, l.KeepPending(pod))
	}
	l.Kubectl(append([]string{"delete", "pods"}, pods...)...)
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

// KeepClaims makes the API server refuse to delete the cluster's claims, until release is called.
func (c *Cluster) KeepClaims() (release func()) {
	c.T.Helper()
	name := metav1.ObjectMeta{Name: c.Namespace}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: c.Namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Delete},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"persistentvolumeclaims"}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "false", Message: "the test keeps this claim"}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: policy.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	for _, object := range []client.Object{policy, binding} {
		c.Must(c.anywhere.Create(c.T.Context(), object))
		c.Cleanup(func(ctx context.Context) error { return c.anywhere.Delete(ctx, object) })
	}
	c.Await("the policy to apply", func() error {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: c.Claim(0)}}
		return Expect(c.API.Delete(c.T.Context(), claim, client.DryRunAll) != nil, "a claim can be deleted")
	})
	return func() {
		c.T.Helper()
		c.Must(c.anywhere.Delete(c.T.Context(), binding))
	}
}

// StopOperator removes the operator's pod, until start is called or the test ends. No other test may run meanwhile.
func (l *Lab) StopOperator() (start func()) {
	l.T.Helper()
	l.Cleanup(func(ctx context.Context) error { return scaleOperator(ctx, 1) })
	l.Must(scaleOperator(l.T.Context(), 0))
	return func() {
		l.T.Helper()
		l.Must(scaleOperator(l.T.Context(), 1))
	}
}

func scaleOperator(ctx context.Context, replicas int) error {
	kubectl := func(args ...string) error {
		_, err := run(ctx, "", "kubectl", append(args, "--namespace", operatorNamespace, "--selector", operatorSelector)...)
		return err
	}
	err := kubectl("scale", "deployment", fmt.Sprint("--replicas=", replicas))
	if replicas == 0 {
		return errors.Join(err, kubectl("wait", "pods", "--for=delete", "--timeout", patience.String()))
	}
	return errors.Join(err, kubectl("rollout", "status", "deployment"))
}
