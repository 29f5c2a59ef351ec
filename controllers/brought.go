package controllers

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/controllers/pki"
)

// readBroughtEvery stands in for a watch, which would put every Secret of the Kubernetes cluster in our memory.
const readBroughtEvery = 10 * time.Second

// observeBrought reads the user's own Secrets.
func (p *pass) observeBrought(ctx context.Context) error {
	p.brought = pki.Brought{ClientCA: pki.Named{Name: p.cluster.Spec.TLS.ClientCASecret}, Server: pki.Named{Name: p.cluster.Spec.TLS.ServerSecret}}
	for _, named := range []*pki.Named{&p.brought.ClientCA, &p.brought.Server} {
		if named.Name == "" {
			continue
		}
		var secret corev1.Secret
		err := p.uncached.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: named.Name}, &secret)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		named.Exists, named.Data = err == nil, secret.Data
	}
	return nil
}

func (p *pass) longestWait() time.Duration {
	if p.brought.ClientCA.Name != "" || p.brought.Server.Name != "" {
		return readBroughtEvery
	}
	return checkEvery
}
