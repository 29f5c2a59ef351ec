package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// Forward gives a loopback address that leads to a pod's port, until the test ends or a connection is reset.
// Pod IPs are out of reach on most clusters.
func (l *Lab) Forward(pod string, port int) string {
	l.T.Helper()
	transport, upgrader, err := spdy.RoundTripperFor(l.config)
	l.Must(err)
	url := l.clientset.CoreV1().RESTClient().Post().Namespace(l.Namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddresses(spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url),
		[]string{"127.0.0.1"}, []string{fmt.Sprint(":", port)}, l.T.Context().Done(), ready, io.Discard, io.Discard)
	l.Must(err)
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-ended:
		l.T.Fatalf("forwarding to %s: %v", pod, err)
	}
	ports, err := forwarder.GetPorts()
	l.Must(err)
	return fmt.Sprint("127.0.0.1:", ports[0].Local)
}

// Identity reads one of the cluster's Secrets, such as objects.ClientSecret.
func (c *Cluster) Identity(suffix string) *certs.Identity {
	c.T.Helper()
	var secret corev1.Secret
	c.Must(c.Get(c.Name+suffix, &secret))
	identity, err := certs.FromPEM(secret.Data[certs.CAFile], certs.Pair{Cert: secret.Data[certs.CertFile], Key: secret.Data[certs.KeyFile]})
	c.Must(err)
	return identity
}

// Admin gives the admin API of the node in a pod.
func (c *Cluster) Admin(pod string) *admin.Client {
	c.T.Helper()
	node, err := admin.Dial(c.Forward(pod, v1alpha1.PeerPort), c.Identity(objects.AdminSecret).PeerClient())
	c.Must(err)
	c.Cleanup(func(context.Context) error { return node.Close() })
	return node
}

// Node asks the node in a pod for its own status.
func (c *Cluster) Node(pod string) membership.Status {
	c.T.Helper()
	status, err := c.Admin(pod).Status(c.T.Context())
	c.Must(err)
	return status
}

// MoveLeader makes the voter in a pod the leader. It needs no operator.
func (c *Cluster) MoveLeader(pod string) {
	c.T.Helper()
	c.Await(pod+" to lead", func() error {
		successor := c.Node(pod)
		leader, known := successor.Configuration.Member(successor.Leader)
		if !known || leader.ID == successor.ID {
			return Expect(known, "there is no leader")
		}
		err := c.Admin(leader.Name).Transfer(c.T.Context(), admin.Target{Cluster: successor.Cluster, Member: leader.ID}, successor.ID)
		return errors.Join(fmt.Errorf("%s led", leader.Name), err)
	})
}
