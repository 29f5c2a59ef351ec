// Package process tests real raftnode processes, on Linux, with mutual TLS and etcd's own client: kill -9, damaged
// files, full disks, malformed peers, overload, and every subcommand. `make soak` runs more of it.
package process
