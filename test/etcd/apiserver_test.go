package etcd

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/keyutil"

	"quorate.dev/quorate/internal/certs"
)

func startAPIServer(t *testing.T, binary string, c *cluster) *typed.CoreV1Client {
	dir, serving := t.TempDir(), filepath.Join(c.TLSDir, certs.ClientDir)
	key := filepath.Join(dir, "accounts.key")
	ok(t, os.WriteFile(key, must(keyutil.MakeEllipticPrivateKeyPEM())(t), 0o600))
	host, port := c.spare(0)
	background(t, exec.CommandContext(t.Context(), binary,
		"--etcd-servers", urls(c.Members...), "--etcd-cafile", c.userFile(certs.CAFile),
		"--etcd-certfile", c.userFile(certs.CertFile), "--etcd-keyfile", c.userFile(certs.KeyFile),
		"--etcd-compaction-interval=5s",
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type=none",
		"--tls-cert-file", filepath.Join(serving, certs.CertFile), "--tls-private-key-file", filepath.Join(serving, certs.KeyFile),
		"--client-ca-file", c.userFile(certs.CAFile), "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=https://localhost", "--service-account-key-file", key, "--service-account-signing-key-file", key))
	client := must(typed.NewForConfig(&rest.Config{
		Host: "https://" + net.JoinHostPort(host, port), QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{
			CAFile: c.userFile(certs.CAFile), CertFile: c.userFile(certs.CertFile), KeyFile: c.userFile(certs.KeyFile),
		},
	}))(t)
	eventually(t, "kube-apiserver is ready", func() bool {
		return client.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	return client
}

// journal lists changes to ConfigMaps, each with the resource version that it made.
type journal struct {
	mutex sync.Mutex
	lines []string
}

func (j *journal) note(verb string, object any) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	line := fmt.Sprintf("%s %T", verb, object)
	if m, is := object.(*corev1.ConfigMap); is && verb == "delete" {
		line = "delete " + m.Name
	} else if is {
		line = fmt.Sprint(verb, " ", m.Name, " ", m.ResourceVersion, " ", m.Data)
	}
	j.lines = append(j.lines, line)
}

func (j *journal) read() []string {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.lines
}

func TestKubeAPIServerLosesNothing(t *testing.T) {
	t.Parallel()
	binary := program(t, "kube-apiserver")
	c := newCluster(t)
	client := startAPIServer(t, binary, c)
	const namespace = "churn"
	must(client.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}))(t)

	var wrote, saw journal
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), "configmaps", namespace, fields.Everything()),
		ObjectType:    &corev1.ConfigMap{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { saw.note("create", object) },
			UpdateFunc: func(_, object any) { saw.note("update", object) },
			DeleteFunc: func(object any) { saw.note("delete", object) },
		},
	})
	go informer.RunWithContext(t.Context())
	eventually(t, "the informer has listed", informer.HasSynced)

	maps, kept := client.ConfigMaps(namespace), map[string]string{}
	var rounds atomic.Int64
	round := func(ctx context.Context, n int64) error {
		m, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("map-", n)}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		wrote.note("create", m)
		m.Data = map[string]string{"round": fmt.Sprint(n)}
		if m, err = maps.Update(ctx, m, metav1.UpdateOptions{}); err != nil {
			return err
		}
		wrote.note("update", m)
		if n%2 == 0 {
			kept[m.Name] = m.ResourceVersion
			return nil
		}
		wrote.note("delete", m)
		return maps.Delete(ctx, m.Name, metav1.DeleteOptions{})
	}
	stop := paced(t, func() {
		if err := round(t.Context(), rounds.Add(1)); err != nil {
			t.Errorf("a write failed: %v", err)
		}
	})
	c.churn(rises(t, &rounds, 10))
	stop()
	c.crash(c.members...)
	ok(t, round(t.Context(), rounds.Add(1)))

	eventually(t, "the informer has seen as much", func() bool { return t.Failed() || len(saw.read()) >= len(wrote.read()) })
	equal(t, "what the informer saw", saw.read(), wrote.read())
	listed := map[string]string{}
	for _, m := range must(maps.List(t.Context(), metav1.ListOptions{}))(t).Items {
		listed[m.Name] = m.ResourceVersion
	}
	equal(t, "what is stored", listed, kept)
	t.Logf("%d writes", len(wrote.read()))
}
