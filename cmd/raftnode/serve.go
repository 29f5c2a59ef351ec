package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"quorate.dev/quorate/internal/envflag"
	"quorate.dev/quorate/internal/heap"
	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/kv"
)

// drainTimeout bounds the wait for open calls, well inside a pod's 30 s of grace.
const drainTimeout = 10 * time.Second

func newServeCommand() *cobra.Command {
	var (
		config   raftnode.Config
		settings kv.Settings
		options  kv.Options
	)
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	config.AddFlags(flags)
	flags.Int64Var(&settings.Quota, "kv-quota", kv.DefaultQuota, "most bytes of keys, values and history")
	flags.DurationVar(&settings.KeepHistory, "kv-keep-history", kv.DefaultKeepHistory, "how long past revisions stay readable")
	flags.StringVar(&options.MemberURL, "kv-member-url", "", "this member's URL in etcd's member list (default: from its addresses)")
	flags.StringVar(&options.ServiceURL, "kv-service-url", "", "a URL that reaches any member, for etcd's member list")
	flags.DurationVar(&options.MaxConnectionAge, "kv-max-connection-age", kv.DefaultMaxConnectionAge,
		"when a client is asked to connect anew; open calls go on")
	explainUnits(flags, "kv-quota", "snapshot-after-bytes", "snapshot-bytes-per-second")
	// Before parsing, so that a flag wins over its variable.
	environmentErr := envflag.Apply(flags)

	command := &cobra.Command{
		Use:   "serve --data-dir DIR (--tls-dir DIR | --insecure)",
		Short: "Run one member of a key-value store",
		Long: "Run one member of a key-value store. On an empty directory it waits to be bootstrapped or added.\n" +
			"Each flag has a variable, such as QUORATE_DATA_DIR for --data-dir.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if environmentErr != nil {
				return environmentErr
			}
			config.Logger = slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil))
			return serve(command.Context(), config, settings, options)
		},
	}
	command.Flags().AddGoFlagSet(flags)
	return command
}

func serve(ctx context.Context, config raftnode.Config, settings kv.Settings, options kv.Options) error {
	if err := errors.Join(settings.Validate(), options.Validate()); err != nil {
		return err
	}
	tlsConfig, err := config.ClientTLS()
	if err != nil {
		return err
	}
	options.TLS = tlsConfig
	// The port opens only once the member has caught up, which is too late to learn that it cannot.
	trial, err := listenForClients(ctx, config.ClientAddr)
	if err != nil {
		return err
	}
	if err := trial.Close(); err != nil {
		return err
	}
	heap.Pace()
	store := kv.NewStore()
	store.ExpectSettings(settings)
	config.Machines = map[string]raftnode.StateMachine{kv.Name: store}
	return raftnode.Run(ctx, config, func(ctx context.Context, node *raftnode.Node) error {
		if err := node.Metrics().Register(store.Collector()); err != nil {
			return err
		}
		defer node.Metrics().Unregister(store.Collector())
		return serveClients(ctx, kv.NewServer(store, node, options), config.ClientAddr, settings)
	})
}

func listenForClients(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("client-addr: %w", err)
	}
	return listener, nil
}

func serveClients(ctx context.Context, server *kv.Server, address string, settings kv.Settings) error {
	listener, err := listenForClients(context.WithoutCancel(ctx), address)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error { return server.Run(ctx, settings) })
	<-ctx.Done()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	server.Shutdown(draining)
	return group.Wait()
}
