package controllers

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

// A pod that is out of reach for long enough loses its volume, so what counts as that must be exact.
func TestF2WhatIsOutOfReach(t *testing.T) {
	first, fell := time.Unix(2000, 0), time.Unix(1000, 0)
	host := func(name string, ready corev1.ConditionStatus, cordoned bool) client.Object {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"disk": name}},
			Spec:       corev1.NodeSpec{Unschedulable: cordoned},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.NewTime(fell)}}},
		}
	}
	anywhere := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "volume"}}
	onA := anywhere.DeepCopy()
	onA.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "disk", Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}},
	}}}}
	running := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "a"}}
	pending := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
	}}}}
	type all = []client.Object
	for name, test := range map[string]struct {
		pod      *corev1.Pod
		exist    all
		uncached all
		since    time.Time
	}{
		"its host is well":              {pod: running, exist: all{host("a", "True", false)}},
		"its host is cordoned":          {pod: running, exist: all{host("a", "True", true)}},
		"its host is not yet cached":    {pod: running, uncached: all{host("a", "True", false)}},
		"its host is silent":            {pod: running, exist: all{host("a", "Unknown", false)}, since: fell},
		"its host is gone":              {pod: running, since: first},
		"it is new":                     {pod: &corev1.Pod{}, exist: all{onA}},
		"its volume's host is full":     {pod: pending, exist: all{onA, host("a", "True", false)}},
		"its volume goes anywhere":      {pod: pending, exist: all{anywhere}},
		"its volume's host is down":     {pod: pending, exist: all{onA, host("a", "False", false)}, since: first},
		"its volume's host is cordoned": {pod: pending, exist: all{onA, host("a", "True", true)}, since: first},
		"its volume's host is gone":     {pod: pending, exist: all{onA}, since: first},
		"its volume is gone":            {pod: pending, since: first},
	} {
		t.Run(name, func(t *testing.T) {
			holding := func(objects ...client.Object) client.Client {
				builder := fake.NewClientBuilder().WithObjects(host("b", "True", false))
				for _, object := range objects {
					builder.WithObjects(object.DeepCopyObject().(client.Object))
				}
				return builder.Build()
			}
			p := &pass{
				reconciler: &reconciler{api: holding(test.exist...), uncached: holding(append(test.uncached, test.exist...)...)},
				memory:     &memory{}, cluster: &v1alpha1.RaftCluster{}, pods: map[int]*corev1.Pod{0: test.pod},
				claims: map[int]*corev1.PersistentVolumeClaim{0: {Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "volume"}}},
			}
			for _, p.now = range []time.Time{first, first.Add(time.Hour)} {
				p.seen = plan.Observation{}
				if err := p.observePods(t.Context()); err != nil {
					t.Fatal(err)
				}
				if got := p.seen.Pods[0].OutOfReachSince; !got.Equal(test.since) {
					t.Errorf("out of reach since %v, want %v", got, test.since)
				}
			}
		})
	}
}
