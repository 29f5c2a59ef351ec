package controllers_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/raftnode"
)

// process is a real node, in place of a pod's container.
type process struct {
	*raftnode.Node
	pod, ip      string
	journal      *journal
	certificates string
	// calls are the writes that clients have sent to it. It answers them before it stops.
	calls sync.WaitGroup
}

var addresses atomic.Uint32

// nextIP is this test process's own, so that several can run at once.
func nextIP() string {
	n := addresses.Add(1)
	return fmt.Sprintf("127.%d.%d.%d", 100+os.Getpid()%150, 1+n/250, 1+n%250)
}

func (w *world) playKubelet(ctx context.Context, pod *corev1.Pod) error {
	w.mu.Lock()
	running, known := w.processes[pod.UID]
	held := w.held[pod.Name]
	if pod.DeletionTimestamp != nil {
		w.processes[pod.UID] = nil
	}
	w.mu.Unlock()

	switch {
	case pod.DeletionTimestamp != nil:
		if running != nil {
			running.calls.Wait()
			if err := running.stop(); err != nil {
				return err
			}
		}
		return api.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	case !known && !held:
		started, err := w.start(ctx, pod)
		if err == nil {
			w.mu.Lock()
			w.processes[pod.UID] = started
			w.mu.Unlock()
		}
		return err
	case running == nil:
		return nil
	}
	if annotation := pod.Annotations[objects.CertificatesAnnotation]; annotation != running.certificates {
		if err := w.mountSecret(ctx, pod); err != nil {
			return err
		}
		running.certificates = annotation
	}
	ready := running.Status().Ready
	if pod.Status.PodIP != "" && ready == isReady(pod) {
		return nil
	}
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: running.ip, QOSClass: pod.Status.QOSClass,
		Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: map[bool]corev1.ConditionStatus{true: "True", false: "False"}[ready]}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: objects.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}
	return api.Status().Update(ctx, pod)
}

// start sets a node up from nothing but the pod's variables and volumes.
func (w *world) start(ctx context.Context, pod *corev1.Pod) (*process, error) {
	var claim corev1.PersistentVolumeClaim
	if err := cmp.Or(api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: "data-" + pod.Name}, &claim), w.mountSecret(ctx, pod)); err != nil {
		return nil, err
	}
	p := &process{pod: pod.Name, ip: nextIP(), journal: &journal{}, certificates: pod.Annotations[objects.CertificatesAnnotation]}
	container := pod.Spec.Containers[0]
	volumes := map[string]string{"data": filepath.Join(w.dir, string(claim.UID)), "tls": filepath.Join(w.dir, string(pod.UID))}
	config := raftnode.Config{Machines: map[string]raftnode.StateMachine{machine: p.journal}, Logger: slog.New(slog.DiscardHandler)}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	config.AddFlags(flags)
	for _, variable := range container.Env {
		name, ours := strings.CutPrefix(variable.Name, "QUORATE_")
		if !ours || strings.HasPrefix(name, "KV_") {
			continue
		}
		value := variable.Value
		if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
			var secret corev1.Secret
			source := variable.ValueFrom.SecretKeyRef
			if err := api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.Name}, &secret); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
			if value = string(secret.Data[source.Key]); value == "" {
				continue
			}
		} else if variable.ValueFrom != nil {
			value = map[string]string{"metadata.name": pod.Name, "status.podIP": p.ip}[variable.ValueFrom.FieldRef.FieldPath]
		} else if strings.HasPrefix(value, ":") {
			value = p.ip + value
		} else if i := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == value }); i >= 0 {
			value = volumes[container.VolumeMounts[i].Name]
		}
		if err := flags.Set(strings.ReplaceAll(strings.ToLower(name), "_", "-"), value); err != nil {
			return nil, fmt.Errorf("%s: %w", variable.Name, err)
		}
	}
	var err error
	if p.Node, err = raftnode.Start(config); err == nil && w.reroute != nil {
		p.ip, err = w.reroute(p)
	}
	return p, err
}

func (w *world) mountSecret(ctx context.Context, pod *corev1.Pod) error {
	source := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "tls" })].Secret
	var secret corev1.Secret
	if err := api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.SecretName}, &secret); err != nil {
		return err
	}
	for _, item := range source.Items {
		path := filepath.Join(w.dir, string(pod.UID), item.Path)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, secret.Data[item.Key], 0o600)); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return p.Shutdown(ctx)
}

const machine = "journal"

// journal keeps every command, so that a lost or repeated one shows.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) Apply(command raftnode.Command) (any, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, string(command.Data))
	return nil, nil
}

func (j *journal) Snapshot() (raftnode.Snapshot, error) {
	lines := j.read()
	return raftnode.SnapshotFunc(func(w io.Writer) error { return json.NewEncoder(w).Encode(lines) }), nil
}

func (j *journal) Restore(r io.Reader) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = nil
	return json.NewDecoder(r).Decode(&j.lines)
}

func (j *journal) read() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}
