package main

import "testing"

func TestS9ClusterDomain(t *testing.T) {
	for _, test := range []struct{ name, resolver, namespace, want string }{
		{"usual", "search ops.svc.cluster.local svc.cluster.local cluster.local\nnameserver 10.96.0.10\n", "ops", "cluster.local"},
		{"another domain", "nameserver fd00::a\nsearch ops.svc.k8s.example svc.k8s.example k8s.example\n", "ops", "k8s.example"},
		{"tabs and final dots", "search\tops.svc.k8s.example.\tsvc.k8s.example.", "ops", "k8s.example"},
		{"a namespace named svc", "search svc.svc.k8s.example svc.k8s.example\n", "svc", "k8s.example"},
		{"a comment", "# search ops.svc.old.example\n\nsearch ops.svc.k8s.example\n", "ops", "k8s.example"},
		{"not a pod", "search corp.example svc.corp.example\n", "", "cluster.local"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := clusterDomain(test.resolver, test.namespace); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
