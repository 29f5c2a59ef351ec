package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"quorate.dev/quorate/internal/certs"
	"quorate.dev/quorate/raftnode/admin"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	// startupGrace lets a command follow `raftnode serve &` at once, and still fail soon on a wrong address.
	startupGrace  = 3 * time.Second
	retryInterval = 20 * time.Millisecond
)

// session is one run of an admin command.
type session struct {
	out       io.Writer
	endpoints []string
	// timeout is the default of --timeout, if not a minute.
	timeout time.Duration
	tls     *tls.Config
	clients map[string]*admin.Client
}

// remote is a node that has answered.
type remote struct {
	*admin.Client
	address string
	status  membership.Status
}

func (r remote) target() admin.Target {
	return admin.Target{Cluster: r.status.Cluster, Member: r.status.ID}
}

func (r remote) member() membership.Member {
	return membership.Member{ID: r.status.ID, Name: r.status.Name, Address: r.address}
}

type adminFunc func(ctx context.Context, s *session, args []string) error

// adminCommand gives a command the flags that say how to connect.
func adminCommand(command *cobra.Command, s *session, run adminFunc) *cobra.Command {
	tlsDir := command.Flags().String("tls-dir", "", "directory of certificates, with admin/ in it")
	insecure := command.Flags().Bool("insecure", false, "use no TLS")
	timeout := command.Flags().Duration("timeout", cmp.Or(s.timeout, time.Minute), "how long to keep trying")
	command.RunE = func(command *cobra.Command, args []string) error {
		if (*tlsDir != "") == *insecure {
			return errors.New("give either --tls-dir or --insecure, and not both")
		}
		if *timeout <= 0 {
			return errors.New("--timeout must be more than zero")
		}
		if !*insecure {
			identity, err := certs.Load(filepath.Join(*tlsDir, certs.AdminDir), nil)
			if err != nil {
				return err
			}
			s.tls = identity.PeerClient()
		}
		s.out, s.clients = command.OutOrStdout(), map[string]*admin.Client{}
		// An interrupted command still removes its temporary file, or lifts its fences.
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		ctx, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		err := run(ctx, s, args)
		for _, client := range s.clients {
			err = errors.Join(err, client.Close())
		}
		return err
	}
	return command
}

// clusterCommand is an adminCommand that works on the cluster behind --endpoints.
func clusterCommand(command *cobra.Command, run adminFunc) *cobra.Command {
	return new(session).clusterCommand(command, run)
}

func (s *session) clusterCommand(command *cobra.Command, run adminFunc) *cobra.Command {
	command.Flags().StringSliceVarP(&s.endpoints, "endpoints", "e", []string{"127.0.0.1:2380"}, "peer addresses of any members")
	return adminCommand(command, s, run)
}

func (s *session) printf(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format, args...) }

// ask gets one node's status, once.
func (s *session) ask(ctx context.Context, address string) (remote, error) {
	address = strings.TrimSpace(address)
	if s.clients[address] == nil {
		if strings.Contains(address, "://") {
			return remote{}, &net.AddrError{Addr: address, Err: "write a peer address as HOST:PORT, with no scheme"}
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			return remote{}, err
		}
		client, err := admin.Dial(address, s.tls)
		if err != nil {
			return remote{}, err
		}
		s.clients[address] = client
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, err := s.clients[address].Status(ctx)
	switch {
	case err == nil:
		return remote{s.clients[address], address, status}, nil
	case s.tls == nil:
		return remote{}, fmt.Errorf("%s does not answer without TLS (if it has certificates, give --tls-dir): %w", address, err)
	case strings.Contains(err.Error(), "x509:"): // gRPC keeps only the text.
		return remote{}, fmt.Errorf("%s is not a peer port that --tls-dir trusts (is it the clients' port, or another cluster?): %w", address, err)
	}
	return remote{}, fmt.Errorf("%s does not answer: %w", address, err)
}

// reach gives the first of the nodes that answers.
func (s *session) reach(ctx context.Context, addresses ...string) (remote, error) {
	ctx, cancel := context.WithTimeout(ctx, startupGrace+time.Duration(len(addresses)-1)*time.Second)
	defer cancel()
	var node remote
	err := retry(ctx, func() (again bool, err error) {
		err = errors.New("no address was given")
		for _, address := range addresses {
			if node, err = s.ask(ctx, address); err == nil || errors.As(err, new(*net.AddrError)) {
				return false, err
			}
		}
		return true, err
	})
	return node, err
}

// reachEach gives the node at each address, and refuses one that is named twice.
func (s *session) reachEach(ctx context.Context, addresses []string) ([]remote, error) {
	var nodes []remote
	seen := map[membership.ID]string{}
	for _, address := range addresses {
		node, err := s.reach(ctx, address)
		switch {
		case err != nil:
			return nil, err
		case node.status.State == membership.Corrupt || node.status.State == membership.Unusable:
			return nil, fmt.Errorf("%s is %s: %s", address, node.status.State, node.status.Problem)
		case seen[node.status.ID] != "":
			return nil, fmt.Errorf("%s and %s are the same node", seen[node.status.ID], address)
		}
		nodes, seen[node.status.ID] = append(nodes, node), address
	}
	return nodes, nil
}

// withLeader calls a function with the leader, and again for as long as what stands in the way may pass.
func (s *session) withLeader(ctx context.Context, do func(leader remote) error) error {
	return retry(ctx, func() (bool, error) {
		node, err := s.reach(ctx, s.endpoints...)
		if err != nil {
			return false, err
		}
		if node.status.Cluster == 0 {
			return false, fmt.Errorf("%s is %s, and in no cluster: bootstrap it, or name a member", node.address, node.status.State)
		}
		if node, err = s.leaderOf(ctx, node); err != nil {
			return true, err
		}
		err = do(node)
		reason := membership.ReasonOf(err)
		return reason != "" && reason != membership.InvalidChange, err
	})
}

// leaderOf asks the leader that a node names, or else each member that it knows.
func (s *session) leaderOf(ctx context.Context, node remote) (remote, error) {
	if node.status.State == membership.Leader {
		return node, nil
	}
	for _, member := range node.status.Configuration.AllMembers() {
		if node.status.Leader == 0 || member.ID == node.status.Leader {
			other, err := s.ask(ctx, member.Address)
			if err == nil && other.status.Cluster == node.status.Cluster && other.status.State == membership.Leader {
				return other, nil
			}
		}
	}
	return remote{}, errors.New("no leader answers")
}

// retry ends with the last attempt that ran its course, which says more than the context's error.
func retry(ctx context.Context, attempt func() (again bool, err error)) error {
	var last error
	for {
		again, err := attempt()
		if err == nil || last == nil || ctx.Err() == nil {
			last = err
		}
		if !again {
			return last
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(retryInterval):
		}
	}
}
