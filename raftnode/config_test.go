package raftnode_test

import (
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/raftnode"
)

func TestConfigFromEnv(t *testing.T) {
	t.Setenv("QUORATE_DATA_DIR", "/data\r")
	t.Setenv("QUORATE_ELECTION_TIMEOUT", "1m30s")
	t.Setenv("QUORATE_CLUSTER_ID", "c1")
	t.Setenv("QUORATE_MAX_LAG_ENTRIES", "")
	config, err := raftnode.ConfigFromEnv()
	must(t, err)
	if config.DataDir != "/data" || config.ElectionTimeout != 90*time.Second || config.ClusterID != clusterID ||
		config.MaxLagEntries != 1000 || config.Insecure || config.PeerAddr != "127.0.0.1:2380" {
		t.Errorf("got %+v", config)
	}

	t.Setenv("QUORATE_ELECTION_TIMEOUT", "1000")
	if _, err := raftnode.ConfigFromEnv(); err == nil || !strings.Contains(err.Error(), `QUORATE_ELECTION_TIMEOUT="1000"`) {
		t.Errorf("a duration with no unit: %v", err)
	}
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	c := newCluster(t, nil)
	running := c.blank(1)[0]
	for want, spoil := range map[string]func(*raftnode.Config){
		"data-dir":            func(c *raftnode.Config) { c.DataDir = "" },
		"tls-dir or insecure": func(c *raftnode.Config) { c.Insecure = false },
		"not both":            func(c *raftnode.Config) { c.TLSDir = "/tls" },
		"ca.crt":              func(c *raftnode.Config) { c.Insecure, c.TLSDir = false, t.TempDir() },
		"election-timeout":    func(c *raftnode.Config) { c.ElectionTimeout = 1000 },
		"1 to 255":            func(c *raftnode.Config) { c.Machines = map[string]raftnode.StateMachine{"": &journal{}} },
		"in use by another":   func(c *raftnode.Config) { c.DataDir = running.config.DataDir },
		"peer-addr":           func(c *raftnode.Config) { c.PeerAddr = running.PeerAddr().String() },
		"http-addr":           func(c *raftnode.Config) { c.HTTPAddr = "nonsense" },
	} {
		config := c.config()
		spoil(&config)
		if _, err := raftnode.Start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
