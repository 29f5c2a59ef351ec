// Package etcd runs etcd's own clients against clusters of raftnode processes on loopback: the Go client, etcdctl,
// kube-apiserver and Patroni. A test whose program is missing is skipped, and says so.
package etcd
