package controllers_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/internal/certs"
)

func (w *world) identity(secret string) *certs.Identity {
	w.t.Helper()
	data := get(w, secret, &corev1.Secret{}).Data
	identity, err := certs.FromPEM(data["ca.crt"], certs.Pair{Cert: data["tls.crt"], Key: data["tls.key"]})
	must(w.t, err)
	return identity
}

func (w *world) exists(name string, object client.Object) bool {
	w.t.Helper()
	err := api.Get(w.t.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, object)
	must(w.t, client.IgnoreNotFound(err))
	return err == nil
}

func TestTheOperatorsPodIsRestricted(t *testing.T) {
	w := newWorld(t)
	var deployment appsv1.Deployment
	must(t, api.Get(t.Context(), client.ObjectKey{Namespace: "quorate-system", Name: "quorate-operator"}, &deployment))
	must(t, api.Create(t.Context(), &corev1.Pod{ObjectMeta: w.named("operator"), Spec: deployment.Spec.Template.Spec}, client.DryRunAll))
}

func TestS7WhatIsOwnedIsPutBack(t *testing.T) {
	w, _ := newCluster(t)
	before := w.cluster().Status
	must(t, w.write())
	set := func() *appsv1.StatefulSet { return get(w, "demo", &appsv1.StatefulSet{}) }

	// No pod is made while the template is spoiled.
	w.patch(set(), `{metadata: {labels: null}, spec: {updateStrategy: {type: RollingUpdate}, template: {spec: {containers: [{name: node, image: other}]}}}}`)
	w.await("the template and the strategy", func() bool {
		spec := set().Spec
		return spec.Template.Spec.Containers[0].Image == "quorate:test" && spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	})
	w.patch(set(), "spec: {replicas: 1}")
	w.await("three replicas", func() bool { return *set().Spec.Replicas == 3 })
	w.patch(&corev1.Service{ObjectMeta: w.named("demo")}, "spec: {type: NodePort, selector: {a: b}}")
	w.await("the selector", func() bool { return get(w, "demo", &corev1.Service{}).Spec.Selector["a"] == "" })
	w.expect("the Service's type", get(w, "demo", &corev1.Service{}).Spec.Type, corev1.ServiceTypeNodePort)

	for _, object := range []client.Object{
		&appsv1.StatefulSet{ObjectMeta: w.named("demo")}, &corev1.Service{ObjectMeta: w.named("demo-peers")},
		&policyv1.PodDisruptionBudget{ObjectMeta: w.named("demo")}, &corev1.Secret{ObjectMeta: w.named("demo-client")},
	} {
		must(t, api.Delete(t.Context(), object))
		w.await(object.GetName()+" to come back", func() bool { return w.exists(object.GetName(), object) })
	}
	w.await("three ready members", func() bool {
		pods := slices.DeleteFunc(list(w, &corev1.PodList{}).Items, func(pod corev1.Pod) bool { return !isReady(&pod) || pod.DeletionTimestamp != nil })
		return len(pods) == 3 && isCurrentlyReady(w.cluster())
	})
	w.expect("members", memberIDs(w.cluster().Status), memberIDs(before))
	w.checkData()
}

// No garbage is collected here, so the objects of the deleted cluster are adopted too.
func TestF7AppliedAgainItAdoptsTheData(t *testing.T) {
	w, _ := newCluster(t)
	before, ca := w.cluster(), get(w, "demo-client-ca", &corev1.Secret{})
	must(t, w.write())
	must(t, api.Delete(t.Context(), before))
	w.apply("replicas: 5")
	w.expect("cluster", w.awaitReady(5, 0).ClusterID, before.Status.ClusterID)
	w.expect("the client CA", get(w, "demo-client-ca", &corev1.Secret{}).ResourceVersion, ca.ResourceVersion)
	w.expect("the StatefulSet is adopted", metav1.IsControlledBy(get(w, "demo", &appsv1.StatefulSet{}), w.cluster()), true)
	w.checkData()
}

func TestF10ANewPeerCAReachesRunningPods(t *testing.T) {
	w, _ := newCluster(t)
	pods, old := w.podUIDs(), get(w, "demo-node", &corev1.Secret{}).Data["peer-ca.crt"]
	w.underLoad(func() {
		must(t, api.Delete(t.Context(), &corev1.Secret{ObjectMeta: w.named("demo-peer-ca")}))
		w.await("a new CA", func() bool { return !bytes.Equal(get(w, "demo-node", &corev1.Secret{}).Data["peer-ca.crt"], old) })
		// The newcomer has only ever had the new CA.
		w.edit("replicas: 4")
		w.awaitReady(3, 1)
	})
	w.expect("pods", w.podUIDs()[:3], pods)
}

func TestF15ForeignObjectsAreUntouched(t *testing.T) {
	etcd := map[string]string{"app": "etcd"}
	for name, foreign := range map[string]client.Object{
		"demo": &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: etcd},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: etcd}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "etcd", Image: "etcd"}}},
			},
		}},
		"demo-peers":  &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}},
		"demo-client": &corev1.Secret{StringData: etcd},
		"data-demo-1": &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			foreign.SetNamespace(w.namespace)
			foreign.SetName(name)
			must(t, api.Create(t.Context(), foreign))
			version := foreign.GetResourceVersion()
			o := startOperator(t, w.namespace)
			w.apply("")
			w.awaitCondition(v1alpha1.Stalled, "ForeignObject", name)
			o.stop()
			w.expect("its version", get(w, name, foreign).GetResourceVersion(), version)
			w.expect("pods", len(w.podUIDs()), 0)
		})
	}
}

func TestABadPodTemplateStalls(t *testing.T) {
	w := newWorld(t)
	startOperator(t, w.namespace)
	w.apply("podTemplate: {metadata: {labels: {team: not a label}}}")
	w.awaitCondition(v1alpha1.Stalled, "InvalidSpec", "not a label")
	w.edit("podTemplate: null")
	w.awaitReady(3, 0)
	pods := w.podUIDs()
	for spec, cause := range map[string]string{
		"{spec: {nodeSelecter: {a: b}}}":            "nodeSelecter",
		"{metadata: {labels: {team: not a label}}}": "not a label",
	} {
		w.edit("podTemplate: " + spec)
		w.awaitCondition(v1alpha1.Stalled, "InvalidSpec", cause)
		w.edit("podTemplate: null")
		w.awaitReady(3, 0)
	}
	w.expect("pods", w.podUIDs(), pods)
}

func TestTheStatusSaysWhyAPodIsRefused(t *testing.T) {
	w := newWorld(t)
	startOperator(t, w.namespace)
	w.apply("{replicas: 1, podTemplate: {spec: {hostPID: true}}}")
	w.awaitCondition(v1alpha1.Reconciling, "demo-0: its pod cannot be created", "violates PodSecurity")
	w.edit("podTemplate: null")
	w.awaitReady(1, 0)
}

func TestAPausedClusterIsNotReadyOnAnEarlierImage(t *testing.T) {
	w := newWorld(t)
	startOperator(t, w.namespace)
	w.apply("replicas: 1")
	w.awaitReady(1, 0)
	w.edit("paused: true")
	w.awaitReady(1, 0)
	w.edit("image: newer")
	w.awaitCondition(v1alpha1.Stalled, "Paused", "template")
}

func TestAHostileSpecHoldsUpNoOtherCluster(t *testing.T) {
	w, _ := newCluster(t)
	variables := strings.Repeat("{name: a, value: b},", 2000)
	for name, spec := range map[string]string{
		"wide":    "{replicas: 1, podTemplate: {spec: {containers: [{name: node, env: [" + variables + "]}], priority: high}}}",
		"patch":   "{replicas: 1, podTemplate: {spec: {containers: [{$patch: nonsense}, null, 7]}}}",
		"endless": "{replicas: 1, podTemplate: {spec: {containers: [{name: node, resources: {limits: {memory: '1e999999999'}}}]}}}",
	} {
		w.applyAs(name, spec)
		w.await(name+" to stall", func() bool {
			return meta.IsStatusConditionTrue(get(w, name, &v1alpha1.RaftCluster{}).Status.Conditions, v1alpha1.Stalled)
		})
	}
	w.underLoad(func() {
		w.edit("replicas: 5")
		w.awaitReady(5, 0)
	})
}

func TestLabelsFollowTheLeaderWhileTheStatusCannotBeWritten(t *testing.T) {
	w, o := newCluster(t)
	old := w.cluster().Status.Leader
	o.denied.Store(new("/status"))
	w.hold(old, true)
	must(t, api.Delete(t.Context(), get(w, old, &corev1.Pod{})))
	w.await("another pod to be labelled as the leader", func() bool {
		return slices.ContainsFunc(list(w, &corev1.PodList{}).Items, func(pod corev1.Pod) bool {
			return pod.Name != old && pod.Labels[v1alpha1.LeaderLabel] == "true"
		})
	})
}

func TestAClusterIsNotReadyWhileItsPodsCannotBeLabelled(t *testing.T) {
	w, o := newCluster(t)
	o.denied.Store(new("/pods/"))
	w.edit("replicas: 5")
	w.awaitCondition(v1alpha1.Reconciling, "Retrying", "labelling the pods")
	o.denied.Store(nil)
	w.awaitReady(5, 0)
	w.expect("the role of the last pod", get(w, "demo-4", &corev1.Pod{}).Labels[v1alpha1.RoleLabel], "voter")
}
