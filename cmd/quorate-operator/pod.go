package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"quorate.dev/quorate/controllers"
)

const operatorContainer = "operator"

// ownPod is the pod that the operator runs in.
type ownPod struct{ name, namespace string }

func (p ownPod) known() bool { return p.name != "" && p.namespace != "" }

// fillIn completes the settings that no flag gave.
func (p ownPod) fillIn(ctx context.Context, api kubernetes.Interface, settings *controllers.Settings) (err error) {
	if settings.MemberImage == "" {
		if settings.MemberImage, err = p.image(ctx, api); err != nil {
			return fmt.Errorf("find the operator's own image (or set --member-image): %w", err)
		}
	}
	if settings.ClusterDomain == "" {
		resolver, err := os.ReadFile("/etc/resolv.conf")
		if err != nil {
			return fmt.Errorf("find the cluster domain (or set --cluster-domain): %w", err)
		}
		settings.ClusterDomain = clusterDomain(string(resolver), p.namespace)
	}
	return nil
}

// image asks the API, so that it follows whatever rewrote the image: an overlay, or a registry mirror's webhook.
func (p ownPod) image(ctx context.Context, api kubernetes.Interface) (string, error) {
	if !p.known() {
		return "", errors.New("POD_NAME or POD_NAMESPACE is not set")
	}
	pod, err := api.CoreV1().Pods(p.namespace).Get(ctx, p.name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, container := range pod.Spec.Containers {
		if container.Name == operatorContainer {
			return container.Image, nil
		}
	}
	return "", fmt.Errorf("pod %s has no container %q", p.name, operatorContainer)
}

// clusterDomain finds NAMESPACE.svc.DOMAIN in a resolver's search path. Without it, the usual domain is the best guess.
func clusterDomain(resolver, namespace string) string {
	for line := range strings.Lines(resolver) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] != "search" {
			continue
		}
		for _, word := range words[1:] {
			if domain, found := strings.CutPrefix(strings.TrimSuffix(word, "."), namespace+".svc."); found {
				return domain
			}
		}
	}
	return "cluster.local"
}
