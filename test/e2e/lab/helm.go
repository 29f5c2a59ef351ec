package lab

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"quorate.dev/quorate/api/v1alpha1"
)

// InstallCluster runs helm install --wait on a chart of three members. It holds the last pod back for a while, and
// requires Helm to return only when the cluster is Ready.
func (l *Lab) InstallCluster(name, chart string, flags ...string) *Cluster {
	l.T.Helper()
	c := l.Track(name)
	release := l.KeepPending(c.Pod(2))
	ended := make(chan error, 1)
	go func() {
		_, err := run(l.T.Context(), "", "helm", append([]string{"install", name, chart, "--namespace", l.Namespace, "--wait"}, flags...)...)
		ended <- err
	}()
	waiting := func() error {
		select {
		case err := <-ended:
			l.Must(err)
			return fmt.Errorf("it returned without %s", c.Pod(2))
		default:
			return nil
		}
	}
	l.Await("the last pod", func() error {
		l.Must(waiting())
		return l.Get(c.Pod(2), &corev1.Pod{})
	})
	l.Throughout(3*time.Second, "Helm to wait", waiting)
	release()
	l.Must(<-ended)
	var cluster v1alpha1.RaftCluster
	l.Must(l.Get(name, &cluster))
	l.Must(condition(&cluster, v1alpha1.Ready))
	return c
}

// Scrape gives the metrics of a pod in any namespace.
func (l *Lab) Scrape(namespace, pod string, port int) string {
	l.T.Helper()
	text, err := l.clientset.CoreV1().Pods(namespace).ProxyGet("http", pod, fmt.Sprint(port), "metrics", nil).DoRaw(l.T.Context())
	l.Must(err)
	return string(text)
}

// ActingOperator gives the namespace of the operator's pods, and the name of the one that holds the lease, if any.
func (l *Lab) ActingOperator() (namespace, pod string) {
	l.T.Helper()
	holder := l.Kubectl("get", "lease/quorate-operator", "--namespace", operatorNamespace, "--output=jsonpath={.spec.holderIdentity}")
	return operatorNamespace, strings.TrimSpace(holder)
}
