package plugin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

// askTimeout is how long a node has to answer. The way through the API server takes several round trips.
const askTimeout = 5 * time.Second

// node is the process in one pod.
type node struct {
	name    string
	ordinal int
	// status and client are nil if it does not answer, and err says why.
	status *membership.Status
	client *admin.Client
	err    error
}

func (n *node) target() admin.Target {
	return admin.Target{Cluster: n.status.Cluster, Member: n.status.ID}
}

// link is a connection to one pod, kept from one question to the next.
type link struct {
	pod    types.UID
	client *admin.Client
	// failure is the dialer's own error, which gRPC would bury in its text.
	failure atomic.Pointer[error]
}

// nodes asks every pod for its status, side by side, and gives them in the order of their ordinals.
func (s *session) nodes(ctx context.Context, cluster *v1alpha1.RaftCluster) ([]*node, error) {
	var pods corev1.PodList
	if err := s.api.List(ctx, &pods, client.InNamespace(cluster.Namespace), client.MatchingLabels(objects.Selector(cluster))); err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	credentials, err := s.credentials(ctx, cluster)
	if err != nil {
		return nil, err
	}
	var (
		nodes  []*node
		asking sync.WaitGroup
	)
	for i := range pods.Items {
		pod := &pods.Items[i]
		if ordinal, named := objects.Ordinal(cluster, pod.Name, objects.PodName); named {
			n := &node{name: pod.Name, ordinal: ordinal}
			nodes = append(nodes, n)
			asking.Go(func() { n.err = s.ask(ctx, pod, credentials, n) })
		}
	}
	asking.Wait()
	slices.SortFunc(nodes, func(a, b *node) int { return a.ordinal - b.ordinal })
	return nodes, ctx.Err()
}

func (s *session) credentials(ctx context.Context, cluster *v1alpha1.RaftCluster) (*tls.Config, error) {
	var secret corev1.Secret
	if err := s.api.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Name + objects.AdminSecret}, &secret); err != nil {
		return nil, fmt.Errorf("reading the admin certificate: %w", err)
	}
	identity, err := certs.FromPEM(secret.Data[certs.CAFile], certs.Pair{Cert: secret.Data[certs.CertFile], Key: secret.Data[certs.KeyFile]})
	if err != nil {
		return nil, fmt.Errorf("the admin certificate in Secret %s is damaged: %w", secret.Name, err)
	}
	return identity.PeerClient(), nil
}

func (s *session) ask(ctx context.Context, pod *corev1.Pod, credentials *tls.Config, n *node) error {
	if pod.Status.Phase != corev1.PodRunning {
		return errors.New("its pod is " + string(cmp.Or(pod.Status.Phase, corev1.PodPending)))
	}
	l, err := s.linkTo(pod, credentials)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	status, err := l.client.Status(ctx)
	if err == nil && status.Name != pod.Name {
		err = fmt.Errorf("it answers as %q", status.Name)
	}
	if err == nil {
		n.status, n.client = &status, l.client
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.links, pod.Name)
	_ = l.client.Close()
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; container.Name == objects.Container && waiting != nil {
			return errors.New("its container does not run: " + waiting.Reason)
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("no answer within %s", askTimeout)
	} else if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return err
}

func (s *session) linkTo(pod *corev1.Pod, credentials *tls.Config) (l *link, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l = s.links[pod.Name]; l != nil {
		if l.pod == pod.UID {
			return l, nil
		}
		_ = l.client.Close()
	}
	l = &link{pod: pod.UID}
	l.client, err = admin.Dial(net.JoinHostPort(pod.Name, strconv.Itoa(v1alpha1.PeerPort)), credentials,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := s.Dial(ctx, pod)
			if err != nil {
				l.failure.Store(&err)
			}
			return conn, err
		}),
		// The client's own settings suit a data centre: they would flood the API server, and drop a slow upload.
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: askTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 30 * time.Second}))
	if err == nil {
		s.links[pod.Name] = l
	}
	return l, err
}

func (s *session) hangUp() {
	for _, l := range s.links {
		_ = l.client.Close()
	}
}

// noneAnswers gives an error if there are nodes, and all of them are silent.
func noneAnswers(nodes []*node) error {
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(n *node) bool { return n.status != nil }) {
		return nil
	}
	return fmt.Errorf("no pod answers; %s: %w", nodes[0].name, nodes[0].err)
}
