package controllers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Such a claim may be deleted though no pod ever said what it holds.
func TestOnlyAVolumeMadeForItsClaimCountsAsProvisioned(t *testing.T) {
	for name, test := range map[string]struct {
		spec corev1.PersistentVolumeClaimSpec
		want bool
	}{
		"made for it":                 {corev1.PersistentVolumeClaimSpec{VolumeName: "pvc-this"}, true},
		"a copy of an earlier claim":  {corev1.PersistentVolumeClaimSpec{VolumeName: "pvc-earlier"}, false},
		"made for it from a snapshot": {corev1.PersistentVolumeClaimSpec{VolumeName: "pvc-this", DataSourceRef: &corev1.TypedObjectReference{}}, false},
	} {
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{UID: "this", Annotations: map[string]string{"volume.kubernetes.io/storage-provisioner": "disks"}},
			Spec:       test.spec,
		}
		if got := provisioned(claim); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
