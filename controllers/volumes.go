package controllers

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"quorate.dev/quorate/controllers/plan"
)

// expandAgainAfter is how soon the operator notices that a StorageClass has come to allow expansion.
const expandAgainAfter = time.Minute

type claimRejection struct {
	rejection
	claim types.UID
}

func (p *pass) expandClaim(ctx context.Context, action plan.ExpandClaim) error {
	size := resource.NewQuantity(action.Size, resource.BinarySI)
	err := p.patch(ctx, p.claims[action.Ordinal], action.Object, fields{"spec": fields{"resources": fields{"requests": fields{"storage": size}}}})
	if !isRejection(err) {
		return err
	}
	p.unexpandable[action.Ordinal] = claimRejection{rejection{err.Error(), p.cluster.Generation, p.now.Add(expandAgainAfter)}, action.UID}
	return fmt.Errorf("%s: %w", err.Error(), errOutdated)
}

// whyNotExpanding gives the refusal of the API server, or else that of the volume's driver.
func (p *pass) whyNotExpanding(claim *corev1.PersistentVolumeClaim) string {
	for i := range p.unexpandable {
		if refusal := &p.unexpandable[i]; refusal.claim == claim.UID && refusal.holds(p.cluster, p.now) {
			return refusal.message
		}
	}
	if claim.Spec.Resources.Requests.Storage().Cmp(p.cluster.Spec.Storage.Size) < 0 {
		return ""
	}
	for _, condition := range claim.Status.Conditions {
		failed := condition.Type == corev1.PersistentVolumeClaimControllerResizeError || condition.Type == corev1.PersistentVolumeClaimNodeResizeError
		if failed && condition.Status == corev1.ConditionTrue {
			return cmp.Or(condition.Message, string(condition.Type))
		}
	}
	return ""
}
