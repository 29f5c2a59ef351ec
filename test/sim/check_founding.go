package sim

import (
	"reflect"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
)

// founding is the first one that a process took.
type founding struct {
	cluster       membership.ClusterID
	configuration *core.Configuration
}

// found gives a process the first configuration. Call it in a step.
func (p *process) found(cluster membership.ClusterID, first *core.Configuration) error {
	w, blank := p.w, p.status.Last.Index == 0
	if err := p.core.Found(cluster, first.Members, first.Rules); err != nil {
		w.say("%s refuses to be founded: %v", p.disk.id, err)
		return err
	}
	if last := p.core.Status().Last; blank && last.Index == 1 {
		w.say("%s is founded with %v", p.disk.id, printed{first})
		w.checkFounding(p, founding{cluster, first}, last.Ballot)
		w.aimAt(p)
	}
	return nil
}

// checkFounding: a cluster is founded once, with one id and one first configuration.
func (w *world) checkFounding(p *process, f founding, ballot core.Ballot) {
	if w.founding.cluster == 0 {
		w.founding = f
		w.lineage.begin(ballot, core.Position{}).configurations = []placedConfiguration{{f.configuration, 1}}
	}
	if !reflect.DeepEqual(f, w.founding) {
		w.fail("founding", "%s founds cluster %s with %+v, after cluster %s was founded with %+v",
			p.disk.id, f.cluster, *f.configuration, w.founding.cluster, *w.founding.configuration)
	}
}
