//go:build linux

package process

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"quorate.dev/quorate/internal/loopback"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

func (c *cluster) says(output string, parts ...string) {
	c.t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			c.t.Errorf("%q is not in:\n%s", part, output)
		}
	}
}

// refused runs a command that must fail by itself, and name the cause.
func (c *cluster) refused(cause string, args ...string) string {
	c.t.Helper()
	ctx := c.context()
	output, err := c.Admin(ctx, args...)
	if err == nil || ctx.Err() != nil {
		c.t.Fatalf("%v was not refused: %v %s", args, err, output)
	}
	c.says(output, cause)
	return output
}

// bare runs a command with no certificates.
func (c *cluster) bare(args ...string) (string, error) {
	output, err := exec.CommandContext(c.context(), os.Getenv(binaryVariable), args...).CombinedOutput()
	return string(output), err
}

func TestEveryRuleFlag(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	members := c.blank(4)
	e := via(members...)
	c.refused("in no cluster", "transfer-leader", e)
	c.refused("same node", "bootstrap", members[0].PeerAddr, members[0].PeerAddr)
	bootstrap := append([]string{"--write=2"}, loopback.PeerAddrs(members...)...)
	c.says(c.run("bootstrap", bootstrap...), "is founded")
	c.says(c.run("bootstrap", bootstrap...), "is founded")
	var id []membership.ID
	for _, m := range members {
		id = append(id, c.status(m).ID)
	}
	configuration := func() membership.Configuration {
		var status membership.Status
		c.leader(members...)
		must(t, json.Unmarshal([]byte(c.run("status", e, "--json")), &status))
		return status.Configuration
	}
	if got := configuration().Rules; !got.Equal(quorum.Weighted(2, map[quorum.ID]int{id[0]: 1, id[1]: 1, id[2]: 1, id[3]: 1})) {
		t.Errorf("founded with %+v", got)
	}
	c.refused("not a majority", "remove", e, "m3")

	for _, test := range []struct {
		args string
		want quorum.Rules
	}{
		{"m0 m1 m2 --write=3 --weights=m0=2", quorum.Weighted(3, map[quorum.ID]int{id[0]: 2, id[1]: 1, id[2]: 1})},
		{"m0 m2 m1 m3 --columns=2", quorum.Grid([]quorum.ID{id[0], id[2]}, []quorum.ID{id[1], id[3]})},
		{"m0 m1 m2 --places=m0=eu/a,m1=eu/b,m2=us/a", quorum.Hierarchical(map[quorum.ID][]string{id[0]: {"eu", "a"}, id[1]: {"eu", "b"}, id[2]: {"us", "a"}})},
		{"m0 m1 --read-quorum=m0 --read-quorum=m1 --write-quorum=m0,m1", quorum.Explicit([][]quorum.ID{id[:1], id[1:2]}, [][]quorum.ID{id[:2]})},
		{"m1 " + id[2].String() + " " + members[3].PeerAddr + " --never-lead=m1,m2", quorum.Majority(id[1:]...)},
	} {
		c.says(c.run("voters", append(strings.Fields(test.args), e)...), "Committed")
		if got := configuration().Rules; !got.Equal(test.want) {
			t.Errorf("%s gave %+v", test.args, got)
		}
	}
	c.leader(members[3])
	c.says(c.run("status", e), "voter, never leads", "learner", "leader", "Tolerates:")
	c.says(c.run("status", via(members[0]), "--local"), "m0 ("+id[0].String()+"), Follower")

	for args, cause := range map[string]string{
		"voters m0 m1 --read-quorum=m0 --write-quorum=m1":       "read quorum {m0} and write quorum {m1} share no voter",
		"voters m0 m1 m2 --read-quorum=m0 --write-quorum=m0,m1": "in no quorum",
		"voters m0 m1 m2 --columns=2":                           "do not fill rows",
		"voters m0 m1 --weights=m0=2":                           "needs --write",
		"voters m0 m1 --write=3":                                "--write is 3",
		"voters m0 m1 --write=1 --weights=m3=2":                 `"m3" is none of`,
		"voters m0 m1 --places=m0=eu":                           "in no quorum",
		"voters m0 --never-lead=m0":                             "never to lead",
		"voters m0 m0":                                          "named twice",
		"remove m9":                                             `"m9" is none of {m0, m1, m2, m3}`,
		"remove m1 m2 m3":                                       "no voter",
		"transfer-leader m1":                                    "not a voter that may lead",
	} {
		c.refused(cause, append(strings.Fields(args), e)...)
	}
	c.says(c.run("remove", e, "m0", "m1", "--timeout=30s"), "Committed: 2 members")
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var members []*member
	var held []net.Listener
	for range 2 {
		m := c.NewMember()
		// There is only one such address, so the ports cannot be fixed ones.
		for _, address := range []*string{&m.ClientAddr, &m.PeerAddr, &m.HTTPAddr} {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "[::1]:0")
			if err != nil {
				t.Skipf("no IPv6 on loopback: %v", err)
			}
			*address, held = listener.Addr().String(), append(held, listener)
		}
		members = append(members, m)
	}
	for _, listener := range held {
		must(t, listener.Close())
	}
	c.start(members...)
	c.bootstrap(members[0])
	c.run("add", via(members[0]), members[1].PeerAddr)
	c.run("voters", append(loopback.PeerAddrs(members...), via(members[1]))...)
	c.says(c.run("transfer-leader", via(members[0]), members[1].PeerAddr), "moved")
	c.leader(members[1])
	c.fill(members[0], "key/", 3, 10)
	if data := c.sameData(members...); len(data) != 3 {
		t.Errorf("they hold %v", data)
	}
}

func TestWrongAddressesAndCertificatesEndWithTheirCause(t *testing.T) {
	t.Parallel()
	c, members := founded(t, 1)
	m, other := members[0], filepath.Join(t.TempDir(), "tls")
	_, err := c.bare("certs", other)
	must(t, err)
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(c.Host, "0"))
	must(t, err)
	defer func() { must(t, silent.Close()) }()
	own, spare := "--tls-dir="+c.TLSDir, c.NewMember()
	serve := []string{"serve", own, "--client-addr", spare.ClientAddr, "--peer-addr", spare.PeerAddr, "--http-addr", spare.HTTPAddr}

	tests := []struct {
		args  []string
		cause string
	}{
		{[]string{"status", via(spare), own}, "connection refused"},
		{[]string{"backup", filepath.Join(t.TempDir(), "file"), via(spare), own}, "connection refused"},
		{[]string{"status", "-e", silent.Addr().String(), own}, "does not answer"},
		{[]string{"status", "-e", m.HTTPAddr, own}, "TLS"},
		{[]string{"status", "-e", m.ClientAddr, own}, "is it the clients' port"},
		{[]string{"status", via(m), "--tls-dir", other}, "unknown authority"},
		{[]string{"status", via(m), "--insecure"}, "--tls-dir"},
		{[]string{"certs", other}, "never overwritten"},
		{append(serve[:8:8], "--data-dir", m.DataDir), "in use by another node"},
		{[]string{"recover", "--data-dir", m.DataDir}, "in use by another node"},
	}
	// Most take their three seconds of grace, so they run together.
	outputs := make([]chan string, len(tests))
	for i, test := range tests {
		outputs[i] = make(chan string, 1)
		go func() {
			output, err := c.bare(test.args...)
			if err == nil || err.Error() != "exit status 1" {
				t.Errorf("%v ended with %v", test.args, err)
			}
			outputs[i] <- output
		}()
	}
	for i, test := range tests {
		c.says(<-outputs[i], test.cause)
	}
}
