package controllers_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"quorate.dev/quorate/api/v1alpha1"
)

var (
	benchClusters = flag.Int("clusters", 200, "how many clusters of three members BenchmarkManyClusters runs")
	benchIdle     = flag.Duration("idle", 65*time.Second, "how long it watches the idle operator, which looks at each cluster once a minute")
)

const (
	// samples is how many clusters are scaled with a black hole beside them, and how many without.
	samples = 5
	// createdAtOnce keeps the API server and the nodes, which share the machine, from starving the operator's Lease.
	createdAtOnce = 20
	// cheapTiming keeps the heartbeats of hundreds of nodes cheap.
	cheapTiming = "timing: {electionTimeout: 20s, transitionTimeout: 20s}"
)

// BenchmarkManyClusters measures one operator process that serves many clusters, all in one namespace: its memory,
// what it does while they are idle, and whether a cluster that has gone silent delays the others. Run it with
// -benchtime 1x.
func BenchmarkManyClusters(b *testing.B) {
	if *benchClusters <= 2*samples {
		b.Fatalf("-clusters must be over %d", 2*samples)
	}
	c := newCrowd(b)
	var names []string
	for i := range *benchClusters {
		names = append(names, fmt.Sprintf("c%03d", i))
	}
	victim, hole := names[0], &blackHole{b: b}
	c.reroute = func(p *process) (string, error) {
		if strings.HasPrefix(p.pod, victim+"-") {
			return hole.relayTo(p.ip)
		}
		return p.ip, nil
	}
	program := buildOperator(b, c.namespace)

	stop := program.start()
	began := time.Now()
	for wave := range slices.Chunk(names, createdAtOnce) {
		for _, name := range wave {
			c.applyAs(name, cheapTiming)
		}
		c.awaitAll("Ready", readyWith(3), wave...)
	}
	b.ReportMetric(time.Since(began).Seconds(), "s-to-create-all")

	program.awaitQuiet()
	before, cpu := program.requests(), program.cpu()
	time.Sleep(*benchIdle)
	idle := program.requests().since(before)
	b.ReportMetric(float64(len(idle.writes)), "idle-writes")
	b.ReportMetric(float64(idle.leaseWrites), "idle-lease-writes")
	b.ReportMetric(float64(idle.reads), "idle-reads")
	b.ReportMetric(100*(program.cpu()-cpu).Seconds()/benchIdle.Seconds(), "idle-CPU-%")
	if len(idle.writes) > 0 {
		b.Logf("the first writes while idle: %q", idle.writes[:min(len(idle.writes), 10)])
	}

	grow := func(name string) time.Duration {
		began := time.Now()
		c.editAs(name, "replicas: 5")
		c.awaitAll("five voters", func(cluster *v1alpha1.RaftCluster) bool { return cluster.Status.Voters == 5 }, name)
		took := time.Since(began)
		c.awaitAll("Ready", readyWith(5), name)
		return took
	}
	var alone, beside []time.Duration
	for _, name := range names[1:][:samples] {
		alone = append(alone, grow(name))
	}
	hole.swallow()
	for i, name := range names[1+samples:][:samples] {
		// Each edit has the operator put questions to the silent nodes, and wait for the answers.
		c.editAs(victim, fmt.Sprint("replicas: ", 4+i))
		beside = append(beside, grow(name))
	}
	c.awaitAll("the operator to miss the silent cluster", func(cluster *v1alpha1.RaftCluster) bool {
		return !meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.Available)
	}, victim)
	slices.Sort(alone)
	slices.Sort(beside)
	b.Logf("3 to 5 took %v, and beside the black hole %v", alone, beside)
	b.ReportMetric(alone[samples/2].Seconds()*1000, "ms-to-scale")
	b.ReportMetric(beside[samples/2].Seconds()*1000, "ms-to-scale-beside-hole")
	b.ReportMetric(program.peakMegabytes(), "peak-MB")

	// A new process meets every cluster at once.
	stop()
	program.start()
	c.editAs(names[1], "replicas: 7")
	c.awaitAll("the new process to work", readyWith(7), names[1])
	program.awaitQuiet()
	b.ReportMetric(program.peakMegabytes(), "peak-MB-after-restart")
	b.ReportMetric(0, "ns/op")
}

func readyWith(voters int32) func(*v1alpha1.RaftCluster) bool {
	return func(cluster *v1alpha1.RaftCluster) bool {
		return cluster.Status.Voters == voters && meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.Ready)
	}
}
