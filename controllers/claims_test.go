package controllers_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"quorate.dev/quorate/api/v1alpha1"
)

func TestAForeignClaimIsFoundAmongManyOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	create := func(name string) {
		must(t, api.Create(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: w.named(name), Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		}}))
	}
	// Lists come in the order of names, so these fill the operator's first page.
	for i := range 101 {
		create(fmt.Sprint("a-", i))
	}
	create("data-demo-1")
	startOperator(t, w.namespace)
	w.apply("")
	w.awaitCondition(v1alpha1.Stalled, "ForeignObject", "data-demo-1")
}
