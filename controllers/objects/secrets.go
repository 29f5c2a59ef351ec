package objects

import (
	corev1 "k8s.io/api/core/v1"

	"quorate.dev/quorate/api/v1alpha1"
)

// CertificatesAnnotation holds the fingerprint of the node's Secret, on each pod. A kubelet refreshes a pod's
// volumes at once when the pod changes, and otherwise only about once a minute.
const CertificatesAnnotation = "quorate.dev/certificates"

// FenceKey holds, in the FenceSecret, the only cluster that a pod may serve when it starts.
const FenceKey = "cluster-id"

// SetSecret makes one of the cluster's Secrets. The client CA has no owner: like the volumes, it outlives the
// RaftCluster, so that clients' certificates still work when that is applied again.
func SetSecret(cluster *v1alpha1.RaftCluster, secret *corev1.Secret, data map[string][]byte) {
	if secret.Name == cluster.Name+ClientCASecret {
		mark(cluster, secret)
	} else {
		Own(cluster, secret)
	}
	if secret.Type == "" && data[corev1.TLSCertKey] != nil {
		secret.Type = corev1.SecretTypeTLS
	}
	secret.Data = data
}
