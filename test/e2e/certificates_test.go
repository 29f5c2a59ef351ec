//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/test/e2e/lab"
)

const year = 365 * 24 * time.Hour

// stored is where a certificate and its key are: a Secret's suffix, and what precedes .crt and .key there.
type stored struct{ secret, name string }

var (
	peerCA, clientCA = stored{objects.PeerCASecret, "tls"}, stored{objects.ClientCASecret, "tls"}
	// signers gives each certificate's CA.
	signers = map[stored]stored{
		{objects.NodeSecret, "peer-tls"}: peerCA, {objects.AdminSecret, "tls"}: peerCA,
		{objects.NodeSecret, "client-tls"}: clientCA, {objects.ClientSecret, "tls"}: clientCA,
	}
)

func (s stored) load(cluster *lab.Cluster) (*corev1.Secret, tls.Certificate, error) {
	var secret corev1.Secret
	cluster.Must(cluster.Get(cluster.Name+s.secret, &secret))
	pair, err := tls.X509KeyPair(secret.Data[s.name+".crt"], secret.Data[s.name+".key"])
	return &secret, pair, err
}

// redate stands in for the passing of time: it has a certificate signed again, with other dates.
func (s stored) redate(cluster *lab.Cluster, signer stored, from, to time.Duration) {
	cluster.T.Helper()
	cluster.Await("a Secret to be written", func() error {
		secret, pair, err := s.load(cluster)
		_, ca, caErr := signer.load(cluster)
		if err := errors.Join(err, caErr); err != nil {
			return err
		}
		pair.Leaf.NotBefore, pair.Leaf.NotAfter = time.Now().Add(from), time.Now().Add(to)
		signed, err := x509.CreateCertificate(rand.Reader, pair.Leaf, ca.Leaf, pair.Leaf.PublicKey, ca.PrivateKey)
		cluster.Must(err)
		old := secret.Data[s.name+".crt"]
		for key, value := range secret.Data {
			secret.Data[key] = bytes.ReplaceAll(value, old, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
		}
		return cluster.API.Update(cluster.T.Context(), secret)
	})
}

// awaitServed waits until both ports of each pod show a certificate that meets the condition.
func awaitServed(cluster *lab.Cluster, what string, met func(leaf, ca *x509.Certificate) bool) {
	cluster.T.Helper()
	cluster.Await("certificates "+what, func() error {
		client := cluster.Identity(objects.ClientSecret).UserClient()
		client.ServerName = cluster.Name
		for _, port := range []struct {
			number int
			config *tls.Config
			ca     stored
		}{{v1alpha1.PeerPort, cluster.Identity(objects.AdminSecret).PeerClient(), peerCA}, {v1alpha1.ClientPort, client, clientCA}} {
			_, ca, err := port.ca.load(cluster)
			cluster.Must(err)
			port.config.NextProtos = []string{"h2"}
			for _, pod := range cluster.Pods(0, 1, 2) {
				address := net.JoinHostPort(cluster.ReadPod(pod).Status.PodIP, strconv.Itoa(port.number))
				connection, err := (&tls.Dialer{Config: port.config}).DialContext(cluster.T.Context(), "tcp", address)
				if err != nil {
					return err
				}
				leaf := connection.(*tls.Conn).ConnectionState().PeerCertificates[0]
				_ = connection.Close()
				if !met(leaf, ca.Leaf) {
					return fmt.Errorf("port %d of %s shows one that ends at %v", port.number, pod, leaf.NotAfter)
				}
			}
		}
		return nil
	})
}

// It stops the operator, which would otherwise renew a certificate before any pod had held it.
func TestF10CertificatesAndCAsAreRenewed(t *testing.T) {
	needOwnNetwork(t)
	needLong(t)
	cluster := lab.New(t, "f10").Apply("demo", "{}")
	before, kept := cluster.AwaitReady(3, 0), cluster.Objects()
	age := func(left time.Duration) {
		for leaf, signer := range signers {
			leaf.redate(cluster, signer, left-year, left)
		}
	}
	fresh := func(leaf, ca *x509.Certificate) bool {
		return time.Until(leaf.NotAfter) > year/2 && leaf.CheckSignatureFrom(ca) == nil
	}

	// The CAs are due: their successors are trusted, and sign nothing yet.
	for _, ca := range []stored{peerCA, clientCA} {
		ca.redate(cluster, ca, -7*year, 3*year)
	}
	cluster.Await("clients to be given both CAs", func() error {
		secret, _, _ := stored{objects.ClientSecret, "tls"}.load(cluster)
		trusted, err := certs.Parse(secret.Data[certs.CAFile])
		return errors.Join(err, lab.Expect(len(trusted) == 2, "there are %d", len(trusted)))
	})
	writer := cluster.StartWriter()
	writer.Spread()

	// Later the certificates are near their end, and the successors have been trusted for long enough.
	start := cluster.StopOperator()
	age(time.Hour)
	cluster.Kubectl("annotate", "pods", "--selector", v1alpha1.ClusterLabel, "e2e.quorate.dev/mount=now")
	awaitServed(cluster, "near their end", func(leaf, _ *x509.Certificate) bool { return time.Until(leaf.NotAfter) <= time.Hour })
	for _, ca := range []stored{peerCA, clientCA} {
		next := stored{ca.secret, "next"}
		next.redate(cluster, next, -2*year, 8*year)
	}
	start()
	awaitServed(cluster, "of the new CAs", func(leaf, ca *x509.Certificate) bool { return fresh(leaf, ca) && time.Until(ca.NotAfter) > 7*year })
	cluster.AwaitReady(3, 0)
	equal(t, "pods and claims", cluster.Objects(), kept)
	for _, pod := range cluster.Pods(0, 1, 2) {
		equal(t, "restarts of "+pod, restartsOf(cluster, pod), 0)
	}
	writer.FinishWithoutFailure()

	// They expire while nothing runs.
	data := dataIn(cluster, "demo-0")
	cluster.Scale(0)
	cluster.AwaitCondition(v1alpha1.Ready)
	start = cluster.StopOperator()
	age(-time.Hour)
	cluster.Scale(3)
	start()
	equal(t, "members", membersOf(cluster.AwaitReady(3, 0)), membersOf(before))
	awaitServed(cluster, "that are new", fresh)
	equal(t, "the data", dataIn(cluster, "demo-0"), data)
}
