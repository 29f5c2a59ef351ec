package objects

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"quorate.dev/quorate/api/v1alpha1"
)

// merge lays the user's template over ours, as `kubectl patch` would. The node's container comes first in the result.
func merge(ours *corev1.PodTemplateSpec, patch []byte) (*corev1.PodTemplateSpec, error) {
	if err := checkBounds(patch); err != nil {
		return nil, err
	}
	var custom, merged corev1.PodTemplateSpec
	unknown, err := strictjson.UnmarshalStrict(patch, &custom)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if err := checkCustom(ours, &custom); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(ours)
	if err != nil {
		return nil, err
	}
	if encoded, err = strategicpatch.StrategicMergePatch(encoded, patch, &merged); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(encoded, &merged); err != nil {
		return nil, err
	}
	if err := checkKept(ours, &merged); err != nil {
		return nil, err
	}

	// A merge puts the user's entries first, where their variables could not refer to ours.
	merged.Spec.Containers = oursFirst(merged.Spec.Containers, ours.Spec.Containers, containerName)
	node := &merged.Spec.Containers[0]
	node.Env = oursFirst(node.Env, ours.Spec.Containers[0].Env, variableName)
	if wanted := find(custom.Spec.Containers, containerName, Container); wanted != nil {
		yieldTo(wanted, node)
	}
	return &merged, nil
}

// checkCustom refuses what would take a member's identity, data or certificates from it.
func checkCustom(ours, custom *corev1.PodTemplateSpec) error {
	for _, key := range slices.Sorted(maps.Keys(union(custom.Labels, custom.Annotations))) {
		if strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") || key == managedByLabel {
			return fmt.Errorf("the label or annotation %s is the operator's: remove it", key)
		}
	}
	for _, volume := range custom.Spec.Volumes {
		if volume.Name == dataVolume || volume.Name == tlsVolume {
			return fmt.Errorf("the volume %q is the operator's: choose another name", volume.Name)
		}
	}
	for _, container := range custom.Spec.Containers {
		if container.Name != Container && container.Image == "" {
			return fmt.Errorf("container %q has no image: give it one, or name it %q to change the member's container", container.Name, Container)
		}
	}
	node := find(custom.Spec.Containers, containerName, Container)
	if node == nil {
		return nil
	}
	for _, mount := range node.VolumeMounts {
		for _, dir := range []string{dataDir, tlsDir} {
			if strings.HasPrefix(path.Join("/", mount.MountPath)+"/", dir+"/") {
				return fmt.Errorf("the mount at %q would hide files of %s: choose another path", mount.MountPath, dir)
			}
		}
	}
	for _, variable := range node.Env {
		if variable.Name != drainDelayVariable && find(ours.Spec.Containers[0].Env, variableName, variable.Name) != nil {
			return fmt.Errorf("the operator sets the variable %s, from the spec: remove it", variable.Name)
		}
	}
	return nil
}

// checkKept catches a null, which deletes what it is laid over.
func checkKept(ours, merged *corev1.PodTemplateSpec) error {
	wanted, node := &ours.Spec.Containers[0], find(merged.Spec.Containers, containerName, Container)
	var lost string
	switch {
	case !maps.Equal(merged.Labels, union(merged.Labels, ours.Labels)):
		lost = "labels"
	case node == nil:
		lost = "container"
	case node.Image == "":
		lost = "image"
	case !holdsAll(merged.Spec.Volumes, ours.Spec.Volumes):
		lost = "volumes"
	case !holdsAll(node.VolumeMounts, wanted.VolumeMounts):
		lost = "volumeMounts"
	case slices.ContainsFunc(wanted.Env, func(v corev1.EnvVar) bool { return find(node.Env, variableName, v.Name) == nil }):
		lost = "env"
	default:
		return nil
	}
	return fmt.Errorf("an empty or null value would delete the member's %s: remove it", lost)
}

// yieldTo drops those of our defaults that contradict what the user asked for.
func yieldTo(wanted, node *corev1.Container) {
	for name, request := range node.Resources.Requests {
		if limit, limited := node.Resources.Limits[name]; limited && request.Cmp(limit) > 0 {
			if _, given := wanted.Resources.Requests[name]; !given {
				node.Resources.Requests[name] = limit
			} else if _, given := wanted.Resources.Limits[name]; !given {
				node.Resources.Limits[name] = request
			}
		}
	}
	for _, probes := range [][2]*corev1.Probe{{wanted.ReadinessProbe, node.ReadinessProbe}, {wanted.LivenessProbe, node.LivenessProbe}} {
		if custom := probes[0]; custom != nil && custom.HTTPGet == nil && custom.ProbeHandler != (corev1.ProbeHandler{}) {
			probes[1].HTTPGet = nil
		}
	}
}

func containerName(container corev1.Container) string { return container.Name }
func variableName(variable corev1.EnvVar) string      { return variable.Name }

func find[T any](list []T, nameOf func(T) string, name string) *T {
	if i := slices.IndexFunc(list, func(entry T) bool { return nameOf(entry) == name }); i >= 0 {
		return &list[i]
	}
	return nil
}

func oursFirst[T any](merged, ours []T, nameOf func(T) string) []T {
	var first, rest []T
	for _, entry := range merged {
		if find(ours, nameOf, nameOf(entry)) != nil {
			first = append(first, entry)
		} else {
			rest = append(rest, entry)
		}
	}
	return append(first, rest...)
}

func holdsAll[T any](list, wanted []T) bool {
	for _, entry := range wanted {
		if !slices.ContainsFunc(list, func(other T) bool { return equality.Semantic.DeepEqual(entry, other) }) {
			return false
		}
	}
	return true
}
