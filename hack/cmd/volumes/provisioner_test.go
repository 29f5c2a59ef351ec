package main

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type fakeVolumes map[string]*corev1.PersistentVolume

func (f fakeVolumes) Create(_ context.Context, volume *corev1.PersistentVolume, _ metav1.CreateOptions) (*corev1.PersistentVolume, error) {
	if f[volume.Name] != nil {
		return nil, apierrors.NewAlreadyExists(corev1.Resource("persistentvolumes"), volume.Name)
	}
	f[volume.Name] = volume
	return volume, nil
}

func (f fakeVolumes) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	delete(f, name)
	return nil
}

func waitingClaim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "data-0", UID: "1",
			Annotations: map[string]string{wantedProvisioner: provisionerName, selectedNode: "node2"},
		},
		Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("local")},
	}
}

func TestOnlyWaitingClaimsGetAVolume(t *testing.T) {
	type claim = corev1.PersistentVolumeClaim
	for name, test := range map[string]struct {
		change func(*claim)
		want   int
	}{
		"waiting":       {func(*claim) {}, 1},
		"not scheduled": {func(c *claim) { delete(c.Annotations, selectedNode) }, 0},
		"another class": {func(c *claim) { c.Annotations[wantedProvisioner] = "other" }, 0},
		"bound":         {func(c *claim) { c.Spec.VolumeName = "other" }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			volumes, c := fakeVolumes{}, waitingClaim()
			p := provisioner{t.TempDir(), volumes}
			test.change(c)
			for range 2 {
				if err := p.provision(t.Context(), c); err != nil {
					t.Fatal(err)
				}
			}
			if len(volumes) != test.want {
				t.Fatalf("got %d volumes, want %d", len(volumes), test.want)
			}
			for _, volume := range volumes {
				node := volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
				if node != "node2" || volume.Spec.ClaimRef.UID != c.UID {
					t.Errorf("the volume is on %s for %v", node, volume.Spec.ClaimRef)
				}
			}
		})
	}
}

func TestOnlyReleasedVolumesLoseTheirData(t *testing.T) {
	type volume = corev1.PersistentVolume
	for name, test := range map[string]struct {
		change func(*volume)
		kept   bool
	}{
		"released": {func(*volume) {}, false},
		"bound":    {func(v *volume) { v.Status.Phase = corev1.VolumeBound }, true},
		"retained": {func(v *volume) { v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }, true},
		"not ours": {func(v *volume) { v.Annotations = nil }, true},
	} {
		t.Run(name, func(t *testing.T) {
			volumes := fakeVolumes{}
			p := provisioner{t.TempDir(), volumes}
			if err := p.provision(t.Context(), waitingClaim()); err != nil {
				t.Fatal(err)
			}
			v := volumes["pv-1"]
			v.Status.Phase = corev1.VolumeReleased
			test.change(v)
			if err := p.reclaim(t.Context(), v); err != nil {
				t.Fatal(err)
			}
			_, err := os.Stat(filepath.Join(v.Spec.Local.Path, "lost+found"))
			if (err == nil) != test.kept || (len(volumes) == 1) != test.kept {
				t.Errorf("want kept=%v, got %d volumes, and for the data: %v", test.kept, len(volumes), err)
			}
		})
	}
}
