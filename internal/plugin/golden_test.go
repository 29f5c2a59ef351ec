package plugin

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/internal/plugin/forecast"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

var (
	update = flag.Bool("update", false, "rewrite the golden files")
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func golden(t *testing.T, got string) {
	t.Helper()
	path := filepath.Join("testdata", strings.ToLower(strings.TrimPrefix(t.Name(), "Test"))+".txt")
	if *update {
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(got), 0o644)))
	}
	want, err := os.ReadFile(path)
	must(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("the output differs from %s; -update rewrites that:\n%s", path, diff)
	}
}

// scene is a healthy cluster over three zones, which demo-0 leads.
type scene struct {
	cluster *v1alpha1.RaftCluster
	seen    *plan.Observation
}

func host(i int) map[string]string {
	return map[string]string{plan.ZoneKey: "zone-" + string(rune('a'+i%3)), plan.HostKey: fmt.Sprint("node-", i)}
}

func newScene(replicas, voters int) *scene {
	const id = 0xc1
	s := &scene{cluster: &v1alpha1.RaftCluster{}, seen: &plan.Observation{Fresh: true}}
	s.cluster.Namespace, s.cluster.Name, s.cluster.Spec.Replicas = "shop", "demo", new(int32(replicas))
	s.cluster.Status.ClusterID = membership.ClusterID(id).String()
	s.seen.StatefulSet = plan.StatefulSet{Object: plan.Object{UID: "set"}, Replicas: replicas, ClaimSize: 1 << 30}
	var (
		config   = membership.Configuration{Cluster: id}
		progress []membership.Progress
		ids      []membership.ID
	)
	for i := range replicas {
		// Ids do not follow ordinals.
		member := plan.NewMember(s.cluster, membership.ID(0xf000-i), fmt.Sprint("demo-", i))
		member.Topology = host(i)
		config.Members, ids = append(config.Members, member), append(ids, member.ID)
		progress = append(progress, membership.Progress{ID: member.ID, Match: 5000, Answering: true, CaughtUp: true})
	}
	config.Rules = quorum.Majority(ids[:voters]...)
	config.Transition = membership.Transition{Index: 7, Kind: membership.Joint, From: ids[:1], To: ids[:voters]}
	for i, member := range config.Members {
		uid := types.UID(member.Name)
		s.seen.Claims = append(s.seen.Claims, plan.Claim{Ordinal: i, Object: plan.Object{UID: uid}, Bound: true, Requested: 1 << 30, Capacity: 1 << 30,
			Stamp: plan.Stamp{Cluster: id, Member: member.ID}})
		s.seen.Pods = append(s.seen.Pods, plan.Pod{
			Ordinal: i, UID: uid, Created: noon.Add(-time.Hour), Topology: host(i), Running: true, Ready: true,
			Node: &membership.Status{
				ID: member.ID, Cluster: id, Name: member.Name, State: membership.Follower, Ready: true, Build: "v1.2.3", Leader: ids[0],
				Last: membership.Position{Index: 5000, Ballot: membership.Ballot{Round: 2}}, Commit: 5000, Configuration: config, ConfigurationIndex: 8,
			},
		})
	}
	leader := s.seen.Pods[0].Node
	leader.State, leader.Settled, leader.Progress = membership.Leader, true, progress
	leader.Outcome, leader.TransitionTook, s.seen.Leader = membership.Committed, 4*time.Millisecond, leader
	return s.reported()
}

// reported lets the operator write the status.
func (s *scene) reported() *scene {
	at := noon.Add(-3 * time.Minute)
	s.cluster.Status = plan.Summarize(s.cluster, s.seen, plan.Next(s.cluster, s.seen, at), at).Status
	return s
}

func (s *scene) behind(ordinal int, lag uint64) *scene {
	progress := &s.seen.Leader.Progress[ordinal]
	progress.Lag, progress.CaughtUp = lag, lag == 0
	return s
}

func (s *scene) crashing(ordinals ...int) *scene {
	for _, i := range ordinals {
		pod, progress := &s.seen.Pods[i], &s.seen.Leader.Progress[i]
		pod.Node, pod.Running, pod.Ready, pod.Problem = nil, false, false, "CrashLoopBackOff"
		progress.Answering, progress.CaughtUp, progress.Lag, progress.SilentFor = false, false, 120, time.Second
	}
	return s
}

func (s *scene) deadHost(ordinal int) *scene {
	pod := &s.crashing(ordinal).seen.Pods[ordinal]
	pod.Problem, pod.HostDown, pod.OutOfReachSince = "", true, noon
	return s
}

func (s *scene) leaderless(crashing ...int) *scene {
	s.crashing(crashing...).seen.Leader = nil
	for _, pod := range s.seen.Pods {
		if pod.Node != nil {
			pod.Node.State, pod.Node.Leader, pod.Node.Progress = membership.Follower, 0, nil
		}
	}
	return s
}

func (s *scene) outdated() *scene {
	for i := range s.seen.Pods {
		s.seen.Pods[i].Outdated = true
	}
	return s
}

func (s *scene) stopped() *scene {
	s.seen.Pods, s.seen.Leader, s.seen.StatefulSet.Replicas = nil, nil, 0
	return s
}

func (s *scene) report() *report { return newReport(s.cluster, s.seen, noon) }

func TestStatus(t *testing.T) {
	blank := newScene(3, 3).crashing(2)
	blank.seen.Pods[2].Node = &membership.Status{ID: 9, State: membership.Blank, Build: "v1.2.4"}
	for name, r := range map[string]*report{
		"healthy":    newScene(4, 3).report(),
		"troubled":   newScene(5, 3).crashing(1).behind(4, 4200).reported().report(),
		"wiped":      blank.reported().report(),
		"leaderless": newScene(3, 3).leaderless(1, 2).reported().report(),
		"resource":   newReport(newScene(3, 3).cluster, nil, noon),
	} {
		t.Run(name, func(t *testing.T) { golden(t, r.page(noon, nil).String()) })
	}
	t.Run("json", func(t *testing.T) {
		encoded, err := inertJSON(newScene(2, 2).report())
		must(t, err)
		golden(t, string(encoded))
	})
	t.Run("watch", func(t *testing.T) {
		var (
			progress catchUp
			said     []string
			text     string
		)
		for _, lag := range []uint64{8000, 8000, 6000, 1500, 0} {
			r := newScene(4, 3).behind(3, lag).reported().report()
			progress = progress.update(r)
			text += news(said, r.lines(progress), noon).String() + "--\n"
			said = r.lines(progress)
		}
		golden(t, text)
	})
}

func TestPlan(t *testing.T) {
	var hosts []map[string]string
	for i := range 9 {
		hosts = append(hosts, host(i))
	}
	for name, c := range map[string]struct {
		from  *scene
		spec  string
		hosts []map[string]string
		want  forecast.Outcome
	}{
		"same":         {newScene(3, 3), "replicas: 3", hosts, forecast.Ready},
		"grow":         {newScene(3, 3), "replicas: 5", hosts, forecast.Ready},
		"grow-even":    {newScene(3, 3), "replicas: 4", hosts, forecast.Ready},
		"grow-direct":  {newScene(3, 3), "{replicas: 4, voters: 4}", hosts, forecast.Ready},
		"grow-blind":   {newScene(3, 3), "replicas: 7", nil, forecast.Ready},
		"shrink":       {newScene(5, 5), "replicas: 3", hosts, forecast.Ready},
		"stop":         {newScene(3, 3), "replicas: 0", hosts, forecast.Ready},
		"start":        {newScene(3, 3).stopped(), "replicas: 3", hosts, forecast.Unknown},
		"grid":         {newScene(3, 3), "{replicas: 6, quorum: {grid: {columns: 3}}}", hosts, forecast.Ready},
		"restart":      {newScene(3, 3).outdated(), "replicas: 3", hosts, forecast.Ready},
		"expand":       {newScene(3, 3), "storage: {size: 2Gi}", hosts, forecast.Ready},
		"dead-host":    {newScene(3, 3).deadHost(1), "replicas: 3", hosts[2:], forecast.Ready},
		"no-label":     {newScene(3, 3), "quorum: {hierarchical: {topologyKeys: [rack]}}", hosts, forecast.Stalled},
		"label-blind":  {newScene(3, 3), "quorum: {hierarchical: {topologyKeys: [rack]}}", nil, forecast.Unknown},
		"new-blind":    {nil, "quorum: {hierarchical: {topologyKeys: [topology.kubernetes.io/zone]}}", nil, forecast.Unknown},
		"needs-a-pod":  {newScene(5, 5).crashing(1, 2), "replicas: 3", hosts, forecast.Stalled},
		"needs-quorum": {newScene(3, 3).leaderless(1, 2), "replicas: 5", hosts, forecast.Stalled},
		"paused":       {newScene(3, 3), "{replicas: 5, paused: true}", hosts, forecast.Stalled},
		"new":          {nil, "replicas: 4", hosts, forecast.Ready},
	} {
		t.Run(name, func(t *testing.T) {
			p, seen := &proposal{wanted: &v1alpha1.RaftCluster{}}, &plan.Observation{}
			p.wanted.Namespace, p.wanted.Name = "shop", "demo"
			if c.from != nil {
				p.live, p.wanted.Status, seen = c.from.cluster, c.from.cluster.Status, c.from.seen
			}
			must(t, yaml.UnmarshalStrict([]byte(c.spec), &p.wanted.Spec))
			before, err := yaml.Marshal([]any{p.wanted, seen})
			must(t, err)
			r := newPlanReport(p, forecast.Input{Cluster: p.wanted, Seen: seen, Hosts: c.hosts, Now: noon})
			if r.Outcome != c.want || (r.failure() != nil) != (c.want == forecast.Stalled) {
				t.Errorf("the outcome is %s (%v), want %s", r.Outcome, r.failure(), c.want)
			}
			if after, _ := yaml.Marshal([]any{p.wanted, seen}); !slices.Equal(before, after) {
				t.Error("the forecast changed its input")
			}
			golden(t, r.page().String())
		})
	}
}

func TestATemplateThatIsHeldBackIsNotForecastAsReady(t *testing.T) {
	s := newScene(3, 3)
	s.cluster.Spec.Paused = true
	if f := forecast.Run(forecast.Input{Cluster: s.cluster, Seen: s.seen, NewTemplate: true, Now: noon}); f.Reason != plan.Paused {
		t.Errorf("got %s %s", f.Outcome, f.Message)
	}
}

func TestEverySizeCanBePlanned(t *testing.T) {
	for from := 1; from <= 7; from += 2 {
		for _, to := range []int32{1, 2, 3, 6, 9, v1alpha1.MaxReplicas} {
			s := newScene(from, from).outdated()
			s.cluster.Spec.Replicas = &to
			f := forecast.Run(forecast.Input{Cluster: s.cluster, Seen: s.seen, Now: noon})
			if last := f.Steps[len(f.Steps)-1]; f.Outcome != forecast.Ready || last.Voters+last.Learners != to {
				t.Errorf("from %d to %d: %s %s, after %+v", from, to, f.Outcome, f.Message, last)
			}
		}
	}
}

func (s *scene) nodes() (nodes []*node) {
	for _, pod := range s.seen.Pods {
		nodes = append(nodes, &node{name: fmt.Sprint("demo-", pod.Ordinal), ordinal: pod.Ordinal, status: pod.Node, err: errors.New("its pod is Pending")})
	}
	return nodes
}

func TestRecovery(t *testing.T) {
	newcomer := newScene(3, 3).leaderless(1, 2)
	newcomer.seen.Pods = append(newcomer.seen.Pods, plan.Pod{Ordinal: 3})
	wiped := newScene(4, 3).leaderless(1, 2)
	wiped.seen.Pods[1].Node = &membership.Status{ID: 9, State: membership.Blank}
	wiped.seen.Pods[3].Node.Last.Index++
	earlier := newScene(3, 3).leaderless(1, 2)
	earlier.seen.Pods[1].Node = wiped.seen.Pods[1].Node
	earlier.cluster.Status.Predecessors, earlier.cluster.Status.ClusterID = []string{earlier.cluster.Status.ClusterID}, "00000000000000c2"
	for name, c := range map[string]struct {
		from *scene
		lost []string
	}{
		"learner-is-ahead": {wiped, nil},
		"earlier-id":       {earlier, nil},
		"silent-newcomer":  {newcomer, nil},
		"named":            {newScene(3, 3).leaderless(1, 2), []string{"demo-2", "demo-1"}},
		"named-too-few":    {newScene(3, 3).leaderless(1, 2), []string{"demo-2"}},
		"named-survivor":   {newScene(3, 3).leaderless(1, 2), []string{"demo-0", "demo-1", "demo-2"}},
		"has-quorum":       {newScene(3, 3).crashing(2), []string{"demo-1", "demo-2"}},
		"no-survivor":      {newScene(3, 3).leaderless(0, 1, 2), nil},
	} {
		t.Run(name, func(t *testing.T) {
			if r, err := newRecovery(c.from.cluster, c.from.nodes(), c.lost); err != nil {
				golden(t, "error: "+err.Error()+"\n")
			} else {
				golden(t, r.page().String())
			}
		})
	}
}

func TestABackupPrefersAHealthyFollower(t *testing.T) {
	s := newScene(5, 5).behind(1, 9000).crashing(2)
	var got []string
	for _, n := range backupSources(s.cluster, s.nodes()) {
		got = append(got, n.name)
	}
	if want := []string{"demo-3", "demo-4", "demo-0", "demo-1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
