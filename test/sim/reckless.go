package sim

import (
	"reflect"
	"slices"
	"time"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// reckless is an admin who asks anyone that thinks it leads for any change at all, at the worst moments. It
// reaches the corners of the core that the planner keeps out of. In the calm it asks for a majority of everyone.
type reckless struct {
	w *world
	// disks has the present disk of each address.
	disks  []*disk
	makers []ruleMaker
	// gap is the usual time between its requests, and downtime the longest that a process stays down.
	gap, downtime time.Duration

	cluster membership.ClusterID
	first   *core.Configuration
}

func newReckless(w *world) *reckless {
	r := &reckless{
		w: w, makers: some(w.dice, ruleMakers), cluster: membership.ClusterID(w.Uint64() | 1),
		gap: pick(w.dice, timeout/10, timeout/2), downtime: pick(w.dice, timeout/10, timeout, 4*timeout),
	}
	size := pick(w.dice, 2, 3, 4, 4, 4, 5, 5, 5, 6, 7)
	if w.percent(40) {
		w.mix.makeDuel(w.dice)
		size, r.gap = w.between(3, 5), timeout/10
	}
	for address := range size {
		r.disks = append(r.disks, w.newDisk(address))
	}
	return r
}

func (r *reckless) name() string { return "reckless admin" }

func (r *reckless) begin() {
	w := r.w
	rules := pick(w.dice, r.makers...)(w.dice, some(w.dice, r.everyone()))
	r.first = &core.Configuration{Members: r.listed(r.everyone()), Rules: rules}
	for _, d := range r.disks {
		w.start(d)
	}
	r.act()
}

func (r *reckless) calm() {}

func (r *reckless) everyone() []core.ID {
	ids := make([]core.ID, len(r.disks))
	for i, d := range r.disks {
		ids[i] = d.id
	}
	return ids
}

func (r *reckless) listed(ids []core.ID) []membership.Member {
	members := make([]membership.Member, len(ids))
	for i, id := range ids {
		members[i] = membership.Member{ID: id, Address: "somewhere"}
	}
	return members
}

func (r *reckless) act() {
	w := r.w
	for _, p := range w.running {
		if p.status.Last.Index == 0 && r.first.Has(p.disk.id) {
			// A refusal is in the transcript, and the next round tries again.
			p.input(w.latency(), func() { _ = p.found(r.cluster, r.first) })
		}
		if p.leads() {
			r.ask(p)
		}
	}
	w.after(w.upTo(2*r.gap), r.act)
}

func (r *reckless) noticed(p *process, before *view) {
	elected, settled := p.leads() && before.state != membership.Leader, p.status.Settled && !before.settled
	if elected && r.w.percent(70) || settled && r.w.percent(40) {
		r.ask(p)
	}
}

func (r *reckless) ask(p *process) {
	w := r.w
	p.input(w.spell(4*w.mix.latency+2*w.mix.sync), func() {
		var change membership.Change
		switch {
		case !p.leads() || !w.storm && r.reached():
			return
		case !w.storm:
			change = r.towardsEveryone(&p.status)
			if present := &p.status.Configuration; present.Rules.Equal(change.Rules) && reflect.DeepEqual(present.Members, change.Members) {
				return
			}
		case w.percent(15):
			p.transfer(pick(w.dice, append(r.everyone(), 0)...))
			return
		default:
			change = r.anyChange(&p.status)
		}
		w.say("%s is asked for %v", p.disk.id, printed{&core.Configuration{Members: change.Members, Rules: change.Rules}})
		p.change(change, func(core.ChangeResult) {})
	})
}

func (r *reckless) anyChange(s *membership.Status) membership.Change {
	w := r.w
	candidates := slices.DeleteFunc(r.everyone(), func(id core.ID) bool { return !s.ProgressOf(id).CaughtUp })
	if len(candidates) == 0 || w.percent(10) {
		candidates = r.everyone()
	}
	rules := pick(w.dice, r.makers...)(w.dice, some(w.dice, candidates))
	if w.percent(3) {
		// These two may well miss each other, and must then be refused.
		rules.Read = anyTree(w.dice, some(w.dice, candidates)).Read
	}
	leaving := pick(w.dice, 0, 0, 0, 50)
	members := r.listed(slices.DeleteFunc(r.everyone(), func(id core.ID) bool { return !rules.Names(id) && w.percent(leaving) }))
	members[w.IntN(len(members))].NeverLead = w.percent(10)
	return membership.Change{Base: s.ConfigurationIndex, Members: members, Rules: rules}
}

// towardsEveryone makes all of them members, and voters of those that have caught up.
func (r *reckless) towardsEveryone(s *membership.Status) membership.Change {
	voters := slices.DeleteFunc(r.everyone(), func(id core.ID) bool { return id != s.ID && !s.ProgressOf(id).CaughtUp })
	return membership.Change{Base: s.ConfigurationIndex, Members: r.listed(r.everyone()), Rules: quorum.Majority(voters...)}
}

func (r *reckless) exited(p *process) {
	w := r.w
	w.after(w.spell(r.downtime), func() { w.start(r.disks[p.disk.address]) })
}

func (r *reckless) lose(p *process) {
	r.w.lose(p.disk)
	r.disks[p.disk.address] = r.w.newDisk(p.disk.address)
}

func (r *reckless) reached() bool {
	want := quorum.Majority(r.everyone()...)
	return !slices.ContainsFunc(r.disks, func(d *disk) bool {
		if d.process == nil {
			return true
		}
		s := &d.process.status
		return s.Configuration.Next != nil || s.ConfigurationIndex > s.Commit || !s.Configuration.Rules.Equal(want)
	})
}

func (r *reckless) excuse() string {
	switch w := r.w; {
	case w.quorumLost():
		return "a quorum of disks is lost"
	case w.founding.cluster == 0 && !slices.ContainsFunc(r.everyone(), r.first.Has):
		return "every founder's disk is lost"
	}
	return ""
}
