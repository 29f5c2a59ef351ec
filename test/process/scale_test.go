//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate.dev/quorate/raftnode"
)

func TestAMemberWithNoQuorumRefusesACrowd(t *testing.T) {
	t.Parallel()
	c, members := founded(t, 2)
	for _, test := range []struct{ callers, bytes, waiting int }{
		{raftnode.MaxWaiting + 1000, 10, raftnode.MaxWaiting},
		{2000, 64 << 10, 64 << 20 / (64 << 10)},
	} {
		// One connection carries no more calls than may wait.
		clients := []*clientv3.Client{c.client(members[0]), c.client(members[0])}
		c.fill(members[0], "before/", 1, 10)
		members[1].Kill()
		ctx, cancel := context.WithCancel(c.context())
		ended, value, start := make(chan error, test.callers), strings.Repeat("v", test.bytes), time.Now()
		var callers sync.WaitGroup
		for i := range test.callers {
			callers.Go(func() {
				_, err := clients[i%2].Put(ctx, "key", value)
				ended <- err
			})
		}
		for range test.callers - test.waiting {
			if err := <-ended; !errors.Is(err, rpctypes.ErrTooManyRequests) {
				t.Fatalf("a call beyond the bound gave %v", err)
			}
		}
		took, memory := time.Since(start).Round(time.Millisecond), c.peakMemory(members[0])
		t.Logf("%d callers with %d bytes each: %d refused within %v, at a peak of %.0f MiB", test.callers, test.bytes, test.callers-test.waiting, took, memory)
		if memory > 768 {
			t.Error("that is more than the bounds allow")
		}
		cancel()
		callers.Wait()
		c.start(members[1])
		client := c.client(members[0])
		c.await("a write", func() error { _, err := client.Put(c.context(), "after", ""); return err })
	}
}

// cost is what a load takes of three members.
type cost struct{ writing, processor, restarting, memory float64 }

// processorSeconds depends far less than the clock does on what else the machine runs.
func (c *cluster) processorSeconds(m *member) float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", m.Process().Pid))
	must(c.t, err)
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	must(c.t, err)
	const ticksPerSecond = 100
	return (user + system) / ticksPerSecond
}

func measure(b *testing.B, writes, keys, callers, connections int) cost {
	c, members := founded(b, 3)
	defer c.Close()
	start, value := time.Now(), strings.Repeat("v", valueBytes)
	ended := make(chan error)
	for i := range connections {
		client := c.client(members[i%3])
		go func() {
			ended <- putMany(b.Context(), client, strings.Repeat("k", i+1), value, writes/connections, keys/connections, callers/connections)
		}()
	}
	for range connections {
		must(b, <-ended)
	}
	spent := cost{writing: time.Since(start).Seconds()}
	for _, m := range members {
		spent.memory = max(spent.memory, c.peakMemory(m))
		spent.processor += c.processorSeconds(m)
	}
	members[0].Kill()
	start = time.Now()
	c.start(members[0])
	c.awaitReady(members[0])
	spent.restarting = time.Since(start).Seconds()
	return spent
}

// BenchmarkTenTimes gives what ten times the load costs, as a multiple of what the usual load does.
func BenchmarkTenTimes(b *testing.B) {
	for _, test := range []struct {
		name string
		run  func(b *testing.B, times int) cost
	}{
		{"data", func(b *testing.B, times int) cost { return measure(b, 10_000*times, 10_000*times, 128, 4) }},
		{"history", func(b *testing.B, times int) cost { return measure(b, 10_000*times, 100, 128, 4) }},
		{"clients", func(b *testing.B, times int) cost { return measure(b, 4000*times, 1000, 100*times, 20*times) }},
	} {
		b.Run(test.name, func(b *testing.B) {
			var usual, tenfold cost
			for b.Loop() {
				usual, tenfold = test.run(b, 1), test.run(b, 10)
			}
			b.Logf("seconds to write, of processor and to restart, and peak MiB: %.2f, then %.2f", usual, tenfold)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(tenfold.writing/usual.writing, "x-write-time")
			b.ReportMetric(tenfold.processor/usual.processor, "x-processor-time")
			b.ReportMetric(tenfold.restarting/usual.restarting, "x-restart-time")
			b.ReportMetric(tenfold.memory/usual.memory, "x-memory")
		})
	}
}
