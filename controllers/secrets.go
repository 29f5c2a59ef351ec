package controllers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/controllers/pki"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/internal/certs"
)

// ownedSecret is one Secret, as it is and as it should be.
type ownedSecret struct {
	suffix string
	live   *corev1.Secret
	wanted pki.Data
}

func (s ownedSecret) outdated() bool {
	return s.live == nil || !maps.EqualFunc(s.live.Data, s.wanted, bytes.Equal)
}

func (p *pass) observeSecrets(ctx context.Context) error {
	if err := p.observeBrought(ctx); err != nil {
		return err
	}
	if err := p.readSecrets(ctx, p.api); err != nil || !slices.ContainsFunc(p.secrets, ownedSecret.outdated) {
		return err
	}
	// The cache may hold a CA from one moment and a certificate from another.
	return p.readSecrets(ctx, p.uncached)
}

// readSecrets finds what the Secrets should hold. If one is foreign, or a CA is damaged, none is to be written.
func (p *pass) readSecrets(ctx context.Context, reader client.Reader) error {
	var held pki.Secrets
	// The CAs come first, so that no certificate is ever stored without its own.
	parts := []struct {
		suffix string
		data   *pki.Data
	}{
		{objects.PeerCASecret, &held.PeerCA}, {objects.ClientCASecret, &held.ClientCA},
		{objects.NodeSecret, &held.Node}, {objects.AdminSecret, &held.Admin}, {objects.ClientSecret, &held.Client},
	}
	p.secrets = nil
	foreign := len(p.seen.Foreign)
	secrets := make([]ownedSecret, len(parts))
	for i, part := range parts {
		live, err := getOwned[corev1.Secret](ctx, p, reader, part.suffix)
		if err != nil {
			return err
		}
		if secrets[i] = (ownedSecret{suffix: part.suffix, live: live}); live != nil {
			*part.data = live.Data
		}
	}
	if identity, err := certs.FromPEM(held.Admin[certs.CAFile], certs.Pair{Cert: held.Admin[certs.CertFile], Key: held.Admin[certs.KeyFile]}); err == nil {
		p.credentials = identity.PeerClient()
	}
	if len(p.seen.Foreign) > foreign {
		return nil
	}

	renewed, err := pki.Renew(held, objects.Hosts(p.cluster, p.ClusterDomain), p.now)
	if err != nil {
		p.seen.Invalid = cmp.Or(p.seen.Invalid, fmt.Sprintf("Cannot issue certificates: %v. Restore its Secret, %s or %s, or delete that for a new CA",
			err, p.cluster.Name+objects.PeerCASecret, p.cluster.Name+objects.ClientCASecret))
		return nil
	}
	if held, err = pki.Bring(held, renewed, p.brought, p.now); err != nil {
		p.seen.BadSecret = err.Error()
	}
	for i, part := range parts {
		secrets[i].wanted = *part.data
	}
	p.secrets = secrets
	return nil
}

func (p *pass) keepSecrets(ctx context.Context) error {
	var written []string
	var fingerprint string
	for _, secret := range p.secrets {
		kept, err := keep(ctx, p, secret.live, secret.suffix, func(s *corev1.Secret) { objects.SetSecret(p.cluster, s, secret.wanted) })
		if err != nil {
			return err
		}
		if kept.DeletionTimestamp != nil {
			return errWithheld
		}
		if secret.outdated() && kept != secret.live {
			written = append(written, kept.Name)
		}
		if secret.suffix == objects.NodeSecret {
			fingerprint = pki.Fingerprint(kept.Data)
		}
	}
	if len(written) > 0 {
		p.announce(ctx, plan.Event{Reason: "IssuedCertificates", Message: fmt.Sprintf("Issued the certificates in Secrets %v", written)})
		return fmt.Errorf("certificates were issued: %w", errOutdated)
	}
	if fingerprint != "" {
		p.nudgePods(ctx, fingerprint)
	}
	return nil
}

// nudgePods has kubelets mount the node's Secret now. They would within minutes anyway, so a failure stops nothing.
func (p *pass) nudgePods(ctx context.Context, fingerprint string) {
	var writes errgroup.Group
	for _, pod := range p.pods {
		if pod.Annotations[objects.CertificatesAnnotation] != fingerprint && pod.DeletionTimestamp == nil {
			writes.Go(func() error {
				return p.patch(ctx, pod, plan.Object{UID: pod.UID}, fields{"metadata": fields{"annotations": fields{objects.CertificatesAnnotation: fingerprint}}})
			})
		}
	}
	if err := writes.Wait(); err != nil && !passing(err) {
		ctrl.LoggerFrom(ctx).Error(err, "Could not tell a pod of its certificates")
	}
}
