package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/objects"
	"quorate.dev/quorate/raftnode/membership"
)

// world joins the spec, Kubernetes and the log into one view.
type world struct {
	cluster  *v1alpha1.RaftCluster
	spec     v1alpha1.RaftClusterSpec
	replicas int
	seen     *Observation
	now      time.Time
	// wake is the time until the first deadline that a step has asked about.
	wake time.Duration
	// mark is what a volume waits for, if any does.
	mark Mark

	// id is zero until the cluster is founded or adopted.
	id membership.ClusterID
	// predecessors are the ids that it had before.
	predecessors []string
	// slots are indexed by ordinal.
	slots []slot

	// leader is nil if none is seen.
	leader    *membership.Status
	leaderPod *Pod
	// config is the leader's, or else the latest that any node holds, or else nil.
	config *membership.Configuration
	// members are those of config, by ordinal; voters counts those that vote.
	members []member
	voters  int
}

// slot is all that there is of one ordinal. Any of its pointers may be nil.
type slot struct {
	ordinal int
	pod     *Pod
	claim   *Claim
	node    *membership.Status
	// member is the one whose disk is here. former is one whose disk was, a voter if there is such a one.
	member, former *member
	// restartAsked: a request names this very pod, which therefore counts as outdated.
	restartAsked bool
}

type member struct {
	membership.Member
	// slot is empty, with ordinal -1, for a member that is not named after a pod.
	slot     *slot
	progress membership.Progress
	voter    bool
	// lost: its disk is gone.
	lost bool
	// healthy: it has caught up, and is not about to stop.
	healthy bool
}

func newWorld(cluster *v1alpha1.RaftCluster, seen *Observation, now time.Time) *world {
	w := &world{cluster: cluster, spec: cluster.Spec.WithDefaults(), seen: seen, now: now, wake: idleRecheck}
	w.replicas = int(*w.spec.Replicas)
	w.id, w.predecessors = parseCluster(cluster.Status.ClusterID), cluster.Status.Predecessors
	w.findLeader()
	w.fillSlots()
	w.placeMembers()
	return w
}

func (w *world) findLeader() {
	if pod := LeaderOf(w.cluster, w.seen.Pods); pod != nil {
		status := pod.Node
		if w.seen.Fresh {
			status = w.seen.Leader
		}
		if status != nil && status.ID == pod.Node.ID && status.State == membership.Leader {
			w.leader, w.leaderPod, w.config = status, pod, &status.Configuration
			return
		}
	}
	var latest *membership.Status
	for i := range w.seen.Pods {
		node := w.seen.Pods[i].Node
		if w.joined(node) && len(node.Configuration.Members) > 0 &&
			(latest == nil || cmp.Or(node.Last.Compare(latest.Last), cmp.Compare(node.ID, latest.ID)) > 0) {
			latest, w.config = node, &node.Configuration
		}
	}
}

func (w *world) fillSlots() {
	w.slots = make([]slot, 0, max(w.replicas, len(w.seen.Claims)))
	w.slot(w.replicas - 1)
	for i := range w.seen.Pods {
		pod := &w.seen.Pods[i]
		s := w.slot(pod.Ordinal)
		s.pod, s.node = pod, pod.Node
		if s.restartAsked = w.asked(v1alpha1.RequestRestart, Object{UID: pod.UID}); s.restartAsked {
			s.pod = new(*pod)
			s.pod.Outdated = true
		}
	}
	for i := range w.seen.Claims {
		w.slot(w.seen.Claims[i].Ordinal).claim = &w.seen.Claims[i]
	}
}

// slot makes room for the ordinal, which may move the other slots. One that no cluster can have gets a blank.
func (w *world) slot(ordinal int) *slot {
	if ordinal < 0 || ordinal >= v1alpha1.MaxReplicas {
		return &slot{ordinal: -1}
	}
	for len(w.slots) <= ordinal {
		w.slots = append(w.slots, slot{ordinal: len(w.slots)})
	}
	return &w.slots[ordinal]
}

func (w *world) placeMembers() {
	if w.config == nil {
		return
	}
	all := w.config.AllMembers()
	for _, m := range all {
		w.slot(w.ordinalOf(m.Name))
	}
	slices.SortStableFunc(all, func(a, b membership.Member) int { return w.ordinalOf(a.Name) - w.ordinalOf(b.Name) })
	w.members = make([]member, len(all))
	for i := range all {
		m, s := &w.members[i], w.slot(w.ordinalOf(all[i].Name))
		*m = member{Member: all[i], slot: s, voter: w.config.IsVoter(all[i].ID), lost: !w.holds(s, all[i].ID)}
		if w.leader != nil {
			m.progress = w.leader.ProgressOf(m.ID)
		}
		m.healthy = m.progress.CaughtUp && !m.progress.Draining && !m.lost &&
			s.pod != nil && !s.pod.Terminating && (s.node == nil || w.usable(s.node))
		if m.voter {
			w.voters++
		}
		switch {
		case !m.lost && (s.member == nil || m.voter):
			s.member = m
		case m.lost && (s.former == nil || m.voter):
			s.former = m
		}
	}
}

// holds reports whether the slot may still have the member's disk. The node knows best; the stamp speaks while
// the node is down.
func (w *world) holds(s *slot, id membership.ID) bool {
	if w.usable(s.node) {
		return s.node.ID == id
	}
	return w.wasChosen(s) && parseID(s.claim.Stamp.Choice.Chosen.ID) == id ||
		s.claim != nil && s.claim.Stamp.Cluster == w.id && (s.claim.Stamp.Member == id || s.claim.Stamp.Member == 0)
}

func blank(node *membership.Status) bool { return node != nil && node.State == membership.Blank }

// joined reports whether the node works, and belongs to this cluster as far as it knows.
func (w *world) joined(node *membership.Status) bool {
	return node != nil && w.id != 0 && node.Cluster == w.id && serving(node)
}

func (w *world) usable(node *membership.Status) bool { return blank(node) || w.joined(node) }

// alien reports whether the node's volume holds something that is not ours to wipe.
func (w *world) alien(node *membership.Status) bool {
	return node != nil && (node.State == membership.Unusable || node.Cluster != 0 && node.Cluster != w.id && !w.ended(node.Cluster))
}

// foreignClaim reports whether the slot's claim is someone else's, or another cluster's.
func (w *world) foreignClaim(s *slot) bool {
	if s.claim == nil {
		return false
	}
	if s.claim.Stamp.Cluster == 0 {
		return s.claim.Foreign
	}
	return s.claim.Stamp.Cluster != w.id && !w.ended(s.claim.Stamp.Cluster)
}

// doomed reports whether the slot's disk ends with its pod.
func (s *slot) doomed() bool { return s.claim == nil || s.claim.Terminating }

// stays reports whether the spec wants the slot.
func (w *world) stays(s *slot) bool { return s.ordinal >= 0 && s.ordinal < w.replicas }

// wanted reports whether the slot should have a member: it stays, or has yet to hand on a vote.
func (w *world) wanted(s *slot) bool { return w.stays(s) || s.ordinal >= 0 && s.votes() }

func (s *slot) votes() bool {
	return s.member != nil && s.member.voter || s.former != nil && s.former.voter
}

func (w *world) leads(m *member) bool { return m != nil && w.leader != nil && m.ID == w.leader.ID }

func (w *world) member(id membership.ID) *member {
	for i := range w.members {
		if w.members[i].ID == id {
			return &w.members[i]
		}
	}
	return nil
}

// answers needs a leader.
func (w *world) answers(id membership.ID) bool { return w.leader.ProgressOf(id).Answering }

func (w *world) healthy(id membership.ID) bool {
	m := w.member(id)
	return m != nil && m.healthy
}

func (w *world) name(ordinal int) string { return objects.PodName(w.cluster, ordinal) }

func (w *world) claimName(s *slot) string { return objects.ClaimName(w.cluster, s.ordinal) }

// ordinalOf gives -1 for a name that is not that of one of the cluster's pods.
func (w *world) ordinalOf(name string) int {
	if ordinal, named := objects.Ordinal(w.cluster, name, objects.PodName); named {
		return ordinal
	}
	return -1
}

// names gives the pods of those members, in the order of their ordinals.
func (w *world) names(of func(*member) bool) string {
	var names []string
	for i := range w.members {
		if of(&w.members[i]) {
			names = append(names, w.members[i].Name)
		}
	}
	return strings.Join(names, ", ")
}

// condition gives the one that was last written, or a zero one.
func (w *world) condition(kind string) metav1.Condition {
	if found := meta.FindStatusCondition(w.cluster.Status.Conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// passed reports whether that much time has gone by. If not, the plan is made again when it has.
func (w *world) passed(wait time.Duration, since time.Time) bool {
	left := since.Add(wait).Sub(w.now)
	if left > 0 {
		w.wake = min(w.wake, left)
	}
	return left <= 0
}

// silentFor reports whether the leader has not heard the member for that long. Only the leader's word counts,
// so an operator that is itself cut off concludes nothing.
func (w *world) silentFor(wait time.Duration, m *member) bool {
	return w.leader != nil && !m.progress.Answering && w.passed(wait, w.now.Add(-m.progress.SilentFor))
}

func (w *world) target(pod *Pod) Target {
	return Target{Ordinal: pod.Ordinal, Address: pod.Address, Cluster: w.id, Member: pod.Node.ID}
}

// addresses gives the present address of each member and member-to-be.
func (w *world) addresses() map[membership.ID]string {
	addresses := make(map[membership.ID]string, len(w.slots))
	for i := range w.slots {
		switch s := &w.slots[i]; {
		case s.pod == nil || s.pod.Address == "":
		case s.member != nil:
			addresses[s.member.ID] = s.pod.Address
		case w.usable(s.node):
			addresses[s.node.ID] = s.pod.Address
		}
	}
	return addresses
}
