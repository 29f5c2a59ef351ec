//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/test/e2e/lab"
)

const storageClass = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: %s,
  volumeBindingMode: WaitForFirstConsumer, allowVolumeExpansion: true}`

// fillAndRecover writes until the cluster refuses, requires reads and deletes to work, and writes again after makeRoom.
func fillAndRecover(t *testing.T, cluster *lab.Cluster, writer *lab.Writer, makeRoom func()) {
	t.Helper()
	before, kept := cluster.Status(), cluster.Objects()
	client, value, stored := clientOf(cluster, "demo-0"), strings.Repeat("v", 200_000), int64(0)
	ctx := t.Context()
	cluster.Await("a refusal", func() error {
		_, err := client.Put(ctx, fmt.Sprint("fill/", stored), value)
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return nil
		}
		cluster.Must(err)
		stored++
		return errors.New("it takes more")
	})
	t.Logf("it took %d values of 200 kB", stored)
	for _, pod := range cluster.Pods(0, 1, 2) {
		read, err := clientOf(cluster, pod).Get(ctx, "fill/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		cluster.Must(err)
		equal(t, "values in "+pod, read.Count, stored)
	}
	deleted, err := client.Delete(ctx, "fill/", clientv3.WithPrefix())
	cluster.Must(err)
	equal(t, "deleted values", deleted.Deleted, stored)

	makeRoom()
	cluster.Await("room", func() error { _, err := client.Put(ctx, "after", value); return err })
	equal(t, "members", membersOf(cluster.AwaitReady(3, 0)), membersOf(before))
	equal(t, "pods and claims", cluster.Objects(), kept)
	for _, pod := range cluster.Pods(0, 1, 2) {
		equal(t, "restarts of "+pod, restartsOf(cluster, pod), 0)
	}
	writer.Finish()
}

func TestF11TheQuotaFills(t *testing.T) {
	t.Parallel()
	needLong(t)
	cluster, writer := start(t, "f11-quota", "{kv: {quota: 4Mi}}")
	fillAndRecover(t, cluster, writer, func() {})
}

func TestF11TheVolumesFill(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	needLong(t)
	l := lab.New(t, "f11-disk")
	l.Create(fmt.Sprintf(storageClass, l.Namespace, "kubernetes.io/no-provisioner"))
	hosts, _ := l.Hosts()
	var fillers []string
	for i := range 3 {
		fillers = append(fillers, filepath.Join(smallVolume(l, hosts[i%len(hosts)], i), "filler"))
	}
	cluster := l.Apply("demo", "{storage: {size: 64Mi, storageClassName: "+l.Namespace+"}, kv: {quota: 1Gi}}")
	cluster.AwaitReady(3, 0)
	writer := cluster.StartWriter()
	for _, filler := range fillers {
		err := os.WriteFile(filler, make([]byte, 64<<20), 0o600)
		l.Must(lab.Expect(errors.Is(err, syscall.ENOSPC), "filling a volume gave %v", err))
		l.Must(os.Truncate(filler, 44<<20))
	}
	fillAndRecover(t, cluster, writer, func() {
		for _, filler := range fillers {
			l.Must(os.Remove(filler))
		}
	})
}

// smallVolume offers a volume on a tmpfs of 64 MiB, which only that Kubernetes node sees. It gives a way to its root.
func smallVolume(l *lab.Lab, host string, number int) string {
	l.T.Helper()
	pids, err := exec.CommandContext(l.T.Context(), "ip", "netns", "pids", l.HostNamespace(host)).Output()
	l.Must(err)
	var kubelet string
	for pid := range strings.FieldsSeq(string(pids)) {
		if name, err := os.ReadFile("/proc/" + pid + "/comm"); err == nil && string(name) == "kubelet\n" {
			kubelet = pid
		}
	}
	l.Must(lab.Expect(kubelet != "", "%s has no kubelet", host))
	name := fmt.Sprint(l.Namespace, "-", number)
	mount, onHost := "/run/"+name, []string{"--mount", "--pid", "--target", kubelet}
	l.Run("nsenter", append(onHost, "mount", "--mkdir", "--types=tmpfs", "--options=size=64m", "tmpfs", mount)...)
	l.Cleanup(func(ctx context.Context) error {
		return exec.CommandContext(ctx, "nsenter", append(onHost, "umount", "--lazy", mount)...).Run()
	})
	root := filepath.Join("/proc", kubelet, "root", mount)
	l.Must(os.Mkdir(filepath.Join(root, "volume"), 0o700))
	l.Create(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {storageClassName: %s,
  accessModes: [ReadWriteOnce], capacity: {storage: 64Mi}, local: {path: %s/volume},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`,
		name, l.Namespace, mount, host))
	return root
}

// No volume of the lab has a size, so growth ends where the operator's part does: at the claim's request.
func TestF13StorageGrowsAndDoesNotShrink(t *testing.T) {
	t.Parallel()
	needOwnNetwork(t)
	needLong(t)
	l := lab.New(t, "f13")
	l.Create(fmt.Sprintf(storageClass, l.Namespace, "hack.quorate.dev/volumes"))
	cluster, fixed := l.Apply("demo", "{replicas: 1, storage: {storageClassName: "+l.Namespace+"}}"), l.Apply("fixed", "{replicas: 1}")
	cluster.AwaitReady(1, 0)
	fixed.AwaitReady(1, 0)
	writer := cluster.StartWriter()

	cluster.Patch("{replicas: 2, storage: {size: 2Gi}}")
	cluster.Await("the old claim and a new one to ask for more", func() error {
		sizes := l.Kubectl("get", "pvc", "--selector=quorate.dev/cluster=demo", "--output=jsonpath={.items[*].spec.resources.requests.storage}")
		return lab.Expect(sizes == "2Gi 2Gi", "they ask for %s", sizes)
	})
	output, _ := l.TryKubectl("", "patch", "raft/demo", "--type=merge", "--patch=spec: {storage: {size: 1Gi}}")
	contains(t, output, "cannot shrink")
	writer.FinishWithoutFailure()

	fixed.Patch("{storage: {size: 2Gi}}")
	awaitStalled(t, fixed, "CannotExpand", "data-fixed-0")
	wantService(fixed, "fixed-0")
}
