package plan_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"quorate.dev/quorate/controllers/plan"
)

// A scenario starts from a Ready cluster, unless it has no spec.
type scenario struct {
	name string
	// before runs before the cluster is made.
	before func(*model)
	spec   string
	stages []stage
}

// A stage changes the spec or the world, lets time pass, and lists what the planner does, one to a line.
type stage struct {
	spec string
	do   func(*model)
	wait time.Duration
	want string
}

var anyID = regexp.MustCompile(`[0-9a-f]{16}`)

func play(t *testing.T, scenarios []scenario) {
	for _, test := range scenarios {
		t.Run(test.name, func(t *testing.T) {
			m := newModel(t, test.spec)
			if test.before != nil {
				test.before(m)
			}
			if test.spec != "" {
				m.becomeReady()
			}
			for i, stage := range test.stages {
				if stage.spec != "" {
					m.apply(stage.spec)
				}
				if stage.do != nil {
					stage.do(m)
				}
				got := anyID.ReplaceAllString(strings.Join(m.run(stage.wait), "\n"), "ID")
				want := strings.TrimSpace(strings.ReplaceAll(stage.want, "\t", ""))
				if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
					t.Fatalf("stage %d (-want +got):\n%s", i, diff)
				}
			}
		})
	}
}

func (m *model) becomeReady() {
	m.t.Helper()
	if transcript := m.run(0); transcript[len(transcript)-1] != "Ready" {
		m.t.Fatalf("not Ready: %q", transcript)
	}
}

// fault sets a field of those places, and clears it in the others.
func fault(field func(*place) *bool, ordinals []int) func(*model) {
	return func(m *model) {
		for i := range m.places {
			*field(&m.places[i]) = false
		}
		for _, i := range ordinals {
			*field(&m.places[i]) = true
		}
	}
}

func pending(at ...int) func(*model)  { return fault(func(p *place) *bool { return &p.pending }, at) }
func crashing(at ...int) func(*model) { return fault(func(p *place) *bool { return &p.crashing }, at) }
func lagging(at ...int) func(*model)  { return fault(func(p *place) *bool { return &p.lagging }, at) }
func loading(at ...int) func(*model)  { return fault(func(p *place) *bool { return &p.loading }, at) }

// unready lasts as long as those very pods.
func unready(ordinals ...int) func(*model) {
	return func(m *model) {
		for _, i := range ordinals {
			m.places[i].unready = m.places[i].pod.UID
		}
	}
}

func hostsDown(ordinals ...int) func(*model) {
	return func(m *model) {
		for _, i := range ordinals {
			m.places[i].downSince = m.now
		}
	}
}

func leads(ordinal int) func(*model) {
	return func(m *model) { m.leader = m.places[ordinal].disk.ID }
}

func zones(of string) func(*model) {
	return func(m *model) {
		for i, zone := range of {
			m.places[i].zone = string(zone)
		}
	}
}

// until reconciles up to and including the first action with that reason.
func until(reason plan.Reason) func(*model) {
	return func(m *model) {
		for range 50 {
			if next := m.pass(); next.Action != nil && next.Reason == reason {
				return
			}
		}
		m.t.Fatalf("never got to %s", reason)
	}
}

func all(changes ...func(*model)) func(*model) {
	return func(m *model) {
		for _, change := range changes {
			change(m)
		}
	}
}
