//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/test/e2e/lab"
)

// dialEtcd gives a stock client of one pod.
func dialEtcd(cluster *lab.Cluster, pod string, config *tls.Config) *clientv3.Client {
	cluster.T.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{cluster.Forward(pod, v1alpha1.ClientPort)}, TLS: config})
	cluster.Must(err)
	cluster.Cleanup(func(context.Context) error {
		if err := client.Close(); !wait.Interrupted(err) {
			return err
		}
		return nil
	})
	return client
}

// greet returns nil if a gRPC server accepts the certificate. Under TLS 1.3 its verdict comes after the handshake:
// either its first frame, or an alert.
func greet(ctx context.Context, address string, config *tls.Config) error {
	config.NextProtos = []string{"h2"}
	connection, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	if err = connection.SetReadDeadline(time.Now().Add(time.Minute)); err == nil {
		_, err = connection.Read(make([]byte, 1))
	}
	// The server may have hung up, which is no news.
	_ = connection.Close()
	return err
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	l := lab.New(t, "refusal")
	cluster, other := l.Apply("demo", "{replicas: 1}"), l.Apply("other", "{replicas: 1}")
	cluster.AwaitReady(1, 0)
	other.AwaitReady(1, 0)
	client, admin := cluster.Identity(objects.ClientSecret), cluster.Identity(objects.AdminSecret)
	certificate := func(of *lab.Cluster, secret string) *tls.Certificate {
		return &of.Identity(secret).UserClient().Certificates[0]
	}

	for _, test := range []struct {
		name        string
		port        int
		certificate *tls.Certificate
		// alert is the server's, or "" if it accepts.
		alert string
	}{
		{"the client's on the client port", v1alpha1.ClientPort, certificate(cluster, objects.ClientSecret), ""},
		{"none on the client port", v1alpha1.ClientPort, &tls.Certificate{}, "certificate required"},
		{"another cluster's on the client port", v1alpha1.ClientPort, certificate(other, objects.ClientSecret), "unknown certificate authority"},
		{"the admin's on the peer port", v1alpha1.PeerPort, certificate(cluster, objects.AdminSecret), ""},
		{"none on the peer port", v1alpha1.PeerPort, &tls.Certificate{}, "certificate required"},
		{"another cluster's on the peer port", v1alpha1.PeerPort, certificate(other, objects.AdminSecret), "unknown certificate authority"},
		{"the client's on the peer port", v1alpha1.PeerPort, certificate(cluster, objects.ClientSecret), "unknown certificate authority"},
	} {
		// The dialer always trusts the server, and always shows its certificate, so any refusal is the server's.
		config := client.UserClient()
		if test.port == v1alpha1.PeerPort {
			config = admin.PeerClient()
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return test.certificate, nil }
		err := greet(t.Context(), cluster.Forward("demo-0", test.port), config)
		if (err == nil) != (test.alert == "") || err != nil && !strings.Contains(err.Error(), "remote error: tls: "+test.alert) {
			t.Errorf("%s: got %v, want the alert %q", test.name, err, test.alert)
		}
	}

	const limit = 1536 << 10
	etcd := dialEtcd(cluster, "demo-0", client.UserClient())
	fits := strings.Repeat("a", limit-1024)
	_, err := etcd.Put(t.Context(), "large", fits)
	cluster.Must(err)
	if _, err := etcd.Put(t.Context(), "large", strings.Repeat("b", limit+1)); !errors.Is(err, rpctypes.ErrRequestTooLarge) {
		t.Errorf("a request over 1.5 MiB: got %v, want %v", err, rpctypes.ErrRequestTooLarge)
	}
	stored, err := etcd.Get(t.Context(), "large")
	cluster.Must(err)
	cluster.Must(lab.Expect(len(stored.Kvs) == 1 && string(stored.Kvs[0].Value) == fits, "the refused request changed the value"))
}
