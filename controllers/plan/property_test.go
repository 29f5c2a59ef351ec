package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

// Edits and faults land between any two actions. The model checks each action; then the faults end, and the
// cluster must be Ready and quiet, unless it has really lost its quorum.
func TestRandomEditsAndFaults(t *testing.T) {
	ready := 0
	const seeds = 200
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := newModel(t, randomSpec(random))
			for i := range m.places {
				m.places[i].zone = string(rune('a' + random.IntN(3)))
			}
			m.becomeReady()
			if seed%4 == 0 {
				m.refuses = func(action plan.Action) error {
					switch action.(type) {
					case plan.DeletePod, plan.DeleteClaim:
						if random.IntN(4) > 0 {
							return errors.New("not now")
						}
					}
					return nil
				}
			}
			for range 25 {
				disturb(m, random)
				for range random.IntN(6) {
					checkPure(m)
					m.pass()
				}
			}
			for i := range m.places {
				p := &m.places[i]
				p.pending, p.crashing, p.lagging, p.unready, p.downSince = false, false, false, "", time.Time{}
			}
			m.cutOff, m.refuses = false, nil
			m.apply(fmt.Sprint("replicas: ", 3+random.IntN(7)))
			transcript := m.run(20 * time.Minute)
			if !m.config.Rules.Satisfied(m.answers) {
				if !slices.ContainsFunc(m.events, func(e plan.Event) bool { return e.Warning }) || transcript[len(transcript)-1] == "Ready" {
					t.Fatalf("the quorum is lost, but: %q", transcript)
				}
				return
			}
			if transcript[len(transcript)-1] != "Ready" {
				t.Fatalf("%q", transcript)
			}
			ready++
			before := m.cluster.Status.DeepCopy()
			if transcript := m.run(2 * time.Hour); len(transcript) != 1 || !reflect.DeepEqual(before, &m.cluster.Status) || m.summary.Labels != nil {
				t.Fatalf("an idle cluster is not quiet: %q", transcript)
			}
		})
	}
	t.Logf("%d of %d clusters kept their quorum", ready, seeds)
}

func randomSpec(random *rand.Rand) string {
	switch random.IntN(4) {
	case 0:
		return ruleSpecs[random.IntN(len(ruleSpecs))].spec
	case 1:
		return fmt.Sprintf("replicas: %d, voters: %d", 1+random.IntN(9), 1+random.IntN(9))
	}
	return fmt.Sprint("replicas: ", 1+random.IntN(9))
}

func disturb(m *model, random *rand.Rand) {
	ordinal := random.IntN(9)
	p := &m.places[ordinal]
	switch random.IntN(16) {
	case 0, 1, 2:
		m.apply(randomSpec(random))
	case 3:
		m.apply("replicas: 0")
	case 4:
		p.pending = !p.pending
	case 5:
		p.crashing = !p.crashing
	case 6:
		p.lagging = !p.lagging
		if p.pod != nil && random.IntN(2) == 0 {
			p.lagging, p.unready = false, p.pod.UID
		}
	case 7:
		p.downSince = m.now
	case 8:
		m.outdate()
	case 9:
		m.cutOff = !m.cutOff && random.IntN(3) == 0
	case 10:
		if m.set.UID != "" {
			m.set.Replicas = random.IntN(10)
		}
	case 11:
		// The last record of the cluster is never lost together with the status.
		if slices.ContainsFunc(m.places[:], func(p place) bool { return p.claim != nil && p.claim.Stamp.Cluster != 0 && !p.claim.Terminating }) {
			m.cluster.Status = v1alpha1.RaftClusterStatus{}
		}
	case 12:
		if p.claim != nil && m.cluster.Status.ClusterID != "" {
			[]func(){
				func() { m.lose(ordinal) },
				func() { m.wipe(ordinal) },
				func() { p.claim.Terminating = true },
				func() {
					if p.claim.Stamp.Member != 0 {
						corrupt(ordinal)(m)
					}
				},
			}[random.IntN(4)]()
		}
	default:
		m.run(time.Duration(random.IntN(400)) * time.Second)
	}
}

// checkPure plans on the pods and claims in two orders, and checks that neither input changes.
func checkPure(m *model) {
	m.settle()
	cluster, seen, reversed := m.cluster.DeepCopy(), m.observe(true), m.observe(true)
	slices.Reverse(reversed.Pods)
	slices.Reverse(reversed.Claims)
	next := plan.Next(cluster, seen, m.now)
	if other := plan.Next(cluster, reversed, m.now); !reflect.DeepEqual(next, other) ||
		!reflect.DeepEqual(plan.Summarize(cluster, seen, next, m.now), plan.Summarize(cluster, reversed, next, m.now)) {
		m.t.Fatalf("the order matters: %+v, %+v", next, other)
	}
	if !reflect.DeepEqual(cluster, m.cluster) || !reflect.DeepEqual(seen, m.observe(true)) {
		m.t.Fatalf("the planner changed its input")
	}
}

func BenchmarkNext(b *testing.B) {
	for _, replicas := range []int{3, 5, 9, 16} {
		m := newModel(b, fmt.Sprint("replicas: ", replicas))
		m.becomeReady()
		seen := m.observe(false)
		b.Run(fmt.Sprint(replicas), func(b *testing.B) {
			for b.Loop() {
				plan.Next(m.cluster, seen, m.now)
			}
		})
		b.Run(fmt.Sprint(replicas, "/Summarize"), func(b *testing.B) {
			for b.Loop() {
				plan.Summarize(m.cluster, seen, plan.Plan{}, m.now)
			}
		})
	}
}
