package raftnode

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/envflag"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	defaultSnapshotBytesPerSecond = 50_000_000
	minElectionTimeout            = 10 * time.Millisecond
)

// Config sets up a node. DataDir, PeerAddr, and TLSDir or Insecure are required. Other zero fields have defaults.
type Config struct {
	// Machines share the log, each under its name of 1 to 255 bytes. Every member needs the same ones.
	Machines map[string]StateMachine
	// ApplicationVersion rises when the machines learn a new command or format. Status.Lowest has the cluster's.
	ApplicationVersion uint32
	// Readiness, if set, can keep /readyz failing for reasons of the program's own.
	Readiness func() error
	// Logger defaults to slog's.
	Logger *slog.Logger

	// Name is for people, and defaults to the host's name.
	Name string
	// DataDir is this member: its id, log and snapshots. A new or empty directory makes a blank node.
	DataDir string
	// ClusterID, if set, is the only cluster that the node serves. With another on its disk it is Fenced.
	// It overrides an earlier Node.Fence.
	ClusterID membership.ClusterID

	// PeerAddr is where the peer and admin APIs listen.
	PeerAddr string
	// HTTPAddr, if set, is where /livez, /readyz and /metrics listen.
	HTTPAddr string
	// ClientAddr is where the program serves its clients. The node only tells it to the other members.
	ClientAddr string
	// AdvertiseHost replaces the host of those addresses in what the other members are told.
	AdvertiseHost string

	// TLSDir holds peer/ca.crt, peer/tls.crt and peer/tls.key, and the same in client/ for ClientTLS.
	TLSDir string
	// Insecure turns TLS off, so that anyone who reaches a port controls the cluster.
	Insecure bool

	// ElectionTimeout is how long a silent leader is borne. The default is 1 s.
	ElectionTimeout time.Duration
	// TransitionTimeout is how long a change of voters may take before it is aborted. The default is 5 s.
	TransitionTimeout time.Duration
	// MaxLagEntries is how far behind a member may be and count as caught up. The default is 1,000.
	MaxLagEntries uint64
	// SnapshotBytesPerSecond limits all snapshots that this member sends, together. The default is 50 MB.
	SnapshotBytesPerSecond int64
	// SnapshotAfterBytes is the least growth of the log between snapshots. The default is 32 MiB.
	SnapshotAfterBytes int
	// DrainDelay is how long Run keeps serving after it is told to stop, while clients are routed elsewhere.
	DrainDelay time.Duration
}

// ConfigFromEnv reads the QUORATE_* variables that the operator gives a pod: one for each flag of AddFlags, such
// as QUORATE_DATA_DIR for data-dir.
func ConfigFromEnv() (Config, error) {
	var config Config
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	config.AddFlags(flags)
	err := envflag.Apply(flags)
	return config, err
}

// AddFlags defines a flag for each setting. Its default is the field's present value, or else the node's.
func (c *Config) AddFlags(flags *flag.FlagSet) {
	*c = c.withDefaults()
	flags.StringVar(&c.Name, "name", c.Name, "this member's name, for people")
	flags.StringVar(&c.DataDir, "data-dir", c.DataDir, "directory of this member's id, log and snapshots")
	flags.Func("cluster-id", "serve nothing if the data directory holds another cluster than this `id`",
		func(text string) error { return c.ClusterID.UnmarshalText([]byte(text)) })
	flags.StringVar(&c.ClientAddr, "client-addr", cmp.Or(c.ClientAddr, "127.0.0.1:2379"), "where to listen for clients")
	flags.StringVar(&c.PeerAddr, "peer-addr", cmp.Or(c.PeerAddr, "127.0.0.1:2380"), "where to listen for peers and admin commands")
	flags.StringVar(&c.HTTPAddr, "http-addr", cmp.Or(c.HTTPAddr, "127.0.0.1:2381"), "where to serve /livez, /readyz and /metrics")
	flags.StringVar(&c.AdvertiseHost, "advertise-host", c.AdvertiseHost, "the host or IP at which other members reach this one")
	flags.StringVar(&c.TLSDir, "tls-dir", c.TLSDir, "directory of certificates, with peer/ and client/ in it")
	flags.BoolVar(&c.Insecure, "insecure", c.Insecure, "use no TLS: anyone who reaches a port controls the cluster")
	flags.DurationVar(&c.ElectionTimeout, "election-timeout", c.ElectionTimeout, "how long a silent leader is borne")
	flags.DurationVar(&c.TransitionTimeout, "transition-timeout", c.TransitionTimeout, "how long a change of voters may take")
	flags.Uint64Var(&c.MaxLagEntries, "max-lag-entries", c.MaxLagEntries, "how far behind a member may be and count as caught up")
	flags.Int64Var(&c.SnapshotBytesPerSecond, "snapshot-bytes-per-second", c.SnapshotBytesPerSecond, "limit on sending snapshots")
	flags.IntVar(&c.SnapshotAfterBytes, "snapshot-after-bytes", c.SnapshotAfterBytes, "least growth of the log between snapshots")
	flags.DurationVar(&c.DrainDelay, "drain-delay", c.DrainDelay, "how long to keep serving after SIGTERM")
}

func (c Config) withDefaults() Config {
	defaults := core.Defaults()
	if c.Name == "" {
		// A name is only a label, so a host without one is no error.
		c.Name, _ = os.Hostname()
	}
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, defaults.ElectionTimeout)
	c.TransitionTimeout = cmp.Or(c.TransitionTimeout, defaults.TransitionTimeout)
	c.MaxLagEntries = cmp.Or(c.MaxLagEntries, defaults.MaxLagEntries)
	c.SnapshotBytesPerSecond = cmp.Or(c.SnapshotBytesPerSecond, defaultSnapshotBytesPerSecond)
	c.SnapshotAfterBytes = cmp.Or(c.SnapshotAfterBytes, defaults.SnapshotBytes)
	return c
}

func (c *Config) validate() error {
	switch {
	case c.DataDir == "":
		return errors.New("no data directory: set data-dir")
	case c.PeerAddr == "":
		return errors.New("no peer address: set peer-addr")
	case len(c.Name) > membership.MaxText:
		return fmt.Errorf("the name is longer than %d bytes", membership.MaxText)
	case c.ElectionTimeout < minElectionTimeout || c.ElectionTimeout > time.Hour:
		return fmt.Errorf("election-timeout is %v; it must be between %v and 1h", c.ElectionTimeout, minElectionTimeout)
	case c.TransitionTimeout < 0 || c.DrainDelay < 0 || c.SnapshotBytesPerSecond < 0 || c.SnapshotAfterBytes < 0:
		return errors.New("transition-timeout, drain-delay, snapshot-bytes-per-second and snapshot-after-bytes cannot be negative")
	}
	for name, machine := range c.Machines {
		if err := checkMachineName(name); err != nil {
			return err
		}
		if machine == nil {
			return fmt.Errorf("state machine %q is nil", name)
		}
	}
	return c.validateTLS()
}

func (c *Config) validateTLS() error {
	if (c.TLSDir != "") == c.Insecure {
		return errors.New("set either tls-dir or insecure, and not both")
	}
	return nil
}

func (c *Config) coreOptions() core.Options {
	options := core.Defaults()
	options.Random = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	options.ApplicationVersion = c.ApplicationVersion
	options.ElectionTimeout, options.TransitionTimeout = c.ElectionTimeout, c.TransitionTimeout
	options.MaxLagEntries, options.SnapshotBytes = c.MaxLagEntries, c.SnapshotAfterBytes
	for _, machine := range c.Machines {
		if _, durable := machine.(Durable); durable {
			options.ApplyAfterSync = true
		}
	}
	return options
}
