package plan

import (
	"cmp"
	"fmt"
	"hash/fnv"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// A forced recovery and a restore are both a succession: one member goes on alone, under a new cluster id. First
// the old cluster is fenced. Then the choice goes to the status, to the chosen member's claim, and only then to its
// node, so that whatever survives a crash leads back to the same choice. status.clusterID changes last, once that
// member leads. The ordinary steps then replace the others, or, if the request was given up, lift the fence.

func (w *world) considerSuccession(asked *v1alpha1.Request, r v1alpha1.RequestStatus) (_ v1alpha1.RequestStatus, refusal string) {
	r.Predecessor, r.Successor = asked.ClusterID, cmp.Or(asked.Successor, w.newClusterID(asked).String())
	last := w.cluster.Status.Request
	if id := parseCluster(r.Successor); id == 0 || id == w.id || w.ended(id) || last != nil && last.Chosen != nil && last.Successor == r.Successor {
		return r, "the id " + r.Successor + " cannot be used again"
	}
	if len(asked.Members) == 0 {
		return r, "it names no member"
	}
	for _, name := range asked.Members {
		r.Subjects = append(r.Subjects, w.podSubject(name))
	}
	if asked.Kind == v1alpha1.RequestRecover {
		if silent := w.silentSurvivors(&r); silent != "" {
			return r, cmp.Or(w.needsNoRecovery(), silent+" may hold data but does not answer: bring it back, or name it as lost")
		}
		_, refusal = w.survivor(&r)
		return r, refusal
	}
	// A restore ends every member, so any that cannot be fenced counts as lost.
	for i := range w.slots {
		if name := w.name(i); w.slots[i].pod != nil && name != asked.Members[0] {
			r.Subjects = append(r.Subjects, w.podSubject(name))
		}
	}
	return r, w.backupMissing(&r)
}

// newClusterID differs for each RaftCluster, cluster and request.
func (w *world) newClusterID(asked *v1alpha1.Request) membership.ClusterID {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, w.cluster.UID, " ", asked.ClusterID, " ", asked.ID) // a hash takes any write
	return membership.ClusterID(min(max(hash.Sum64(), 1), uint64(unreadableCluster)-1))
}

// succeeding reports whether a succession has begun to fence. No other step then runs.
func (w *world) succeeding() bool {
	r := w.running()
	return r != nil && r.Successor != "" && (r.Chosen != nil || w.seen.Fence == parseCluster(r.Successor))
}

func (w *world) succeed() Plan {
	r := w.running()
	if r.Chosen != nil {
		return w.crown(r)
	}
	giveUp := v1alpha1.RequestRefused
	if w.succeeding() {
		giveUp = v1alpha1.RequestCancelled
	}
	if w.withdrawn() {
		return w.end(v1alpha1.RequestCancelled, "it was withdrawn; no data was changed")
	}
	chosen := *r
	if r.Kind == v1alpha1.RequestRestore {
		s := w.slotOf(r.Subjects[0].Name)
		if why := w.backupMissing(r); why != "" {
			return w.end(giveUp, why+"; no data was changed")
		} else if s.node == nil {
			return w.waitFor(s)
		}
		chosen.Chosen = &v1alpha1.Founder{Name: w.name(s.ordinal), ID: s.node.ID.String()}
		chosen.Message = "going on from the backup on " + chosen.Chosen.Name
	} else {
		recovery, why := w.survivor(r)
		silent := w.silentSurvivors(r)
		if why != "" && (silent == "" || w.needsNoRecovery() != "") {
			return w.end(giveUp, why+"; no data was changed")
		} else if silent != "" {
			return stalled(SurvivorSilent, "the recovery waits for %s, which may hold the newest data: bring it back, or recover again and name it as lost", silent)
		}
		chosen.Chosen = &v1alpha1.Founder{Name: recovery.Survivor.Name, ID: recovery.Survivor.ID.String()}
		chosen.WritesMayBeLost = new(recovery.MayLoseWrites || r.WritesMayBeLost != nil)
		chosen.Message = "going on from the log of " + chosen.Chosen.Name
	}
	// A log can grow until its member is fenced, so the choice counts only after that.
	if next := w.fenceOff(r); next.Action != nil {
		return next
	}
	return w.note(chosen)
}

// backupMissing says why a restore cannot go ahead, if so. Until the fence is up, it can wait for an answer.
func (w *world) backupMissing(r *v1alpha1.RequestStatus) string {
	holder := r.Subjects[0]
	switch s := w.slotOf(holder.Name); {
	case s.pod == nil || string(s.pod.UID) != holder.UID || s.pod.Terminating || s.pod.HostDown || !s.pod.Running ||
		s.node != nil && s.node.Staged != parseCluster(r.Successor):
		return "no backup is staged on " + holder.Name + ", which may have restarted"
	case s.node == nil && w.succeeding() && w.running().ID == r.ID:
		return holder.Name + ", which holds the backup, does not answer"
	case s.claim == nil || w.foreignClaim(s) || w.alien(s.node):
		return "the volume of " + holder.Name + " is not this cluster's"
	case s.claim.Terminating:
		return "the claim of " + holder.Name + " is being deleted"
	}
	return ""
}

// fenceOff silences the old cluster: the pods that start later, those that answer, and those that do not.
func (w *world) fenceOff(r *v1alpha1.RequestStatus) Plan {
	successor := parseCluster(r.Successor)
	if next := w.fenceAtStart(successor); next.Action != nil {
		return next
	}
	if next := w.fence(successor, func(node *membership.Status) bool {
		return serving(node) && node.Cluster != successor && (node.Cluster == w.id || w.ended(node.Cluster))
	}); next.Action != nil {
		return next
	}
	for _, subject := range r.Subjects {
		s := w.slotOf(subject.Name)
		if pod := s.pod; pod != nil && string(pod.UID) == subject.UID && s.node == nil && !s.doomed() &&
			(pod.HostDown || pod.Running && !pod.Terminating) && (r.Chosen == nil || r.Chosen.Name != subject.Name) {
			return act(DeletePod{Ordinal: s.ordinal, UID: pod.UID, Force: pod.HostDown}, Fencing, "deleting pod %s, which is lost", subject.Name)
		}
	}
	return Plan{}
}

// crown takes the chosen member to the head of the successor.
func (w *world) crown(r *v1alpha1.RequestStatus) Plan {
	successor, s := parseCluster(r.Successor), w.slotOf(r.Chosen.Name)
	node := s.node
	present := node != nil && node.ID == parseID(r.Chosen.ID) && node.State != membership.Corrupt && node.State != membership.Unusable
	begun := present && node.Configuration.Cluster == successor
	restore := r.Kind == v1alpha1.RequestRestore
	switch unstaged := present && restore && !begun && node.Staged != successor; {
	case begun && node.State == membership.Leader && node.Settled && node.Ready:
		// It leads before it has loaded its data, which can fail. Until then the predecessor can still be recovered.
		return w.commit(r)
	case unstaged && node.Cluster != successor:
		return w.end(v1alpha1.RequestCancelled, "the backup staged on "+r.Chosen.Name+" was lost, as by a restart; no data was changed")
	case unstaged:
		return w.stuckOn(r, stalled(SuccessorLost, "%s stopped in the middle of the restore: run kubectl raft restore again", r.Chosen.Name))
	}
	if next := w.fenceOff(r); next.Action != nil {
		return next
	}
	if next := w.markChoice(r, s, present); next.Action != nil {
		return next
	}
	switch {
	case !present || s.claim == nil:
		next := waiting(WaitingForPods, "waiting for %s, which was chosen to go on: %s", r.Chosen.Name, w.trouble(s))
		switch {
		case node != nil || s.claim == nil || s.pod != nil && s.pod.HostDown:
			next = stalled(SuccessorLost, "%s was chosen to go on, and its disk is gone or out of reach: bring it back, or recover or restore again", r.Chosen.Name)
		case s.pod != nil && s.pod.Problem != "" || w.stuck(s):
			next = stalled(SuccessorLost, "%s was chosen to go on, and does not run (%s): mend that, or recover or restore again", r.Chosen.Name, w.trouble(s))
		}
		return w.stuckOn(r, next)
	case begun && node.State != membership.Fenced && node.Problem != "":
		return w.stuckOn(r, stalled(SuccessorLost, "%s was chosen to go on, and cannot (%s): mend that, or recover or restore again", r.Chosen.Name, node.Problem))
	}
	action := Refound{Target: w.targetOf(s), Successor: successor, Self: w.newMember(node.ID, r.Chosen.Name), Restore: restore}
	next := act(action, Refounding, "making %s the only voter of cluster %s", r.Chosen.Name, successor)
	if begun && node.State != membership.Fenced {
		next = waiting(WaitingForLeader, "waiting for %s to load its data and lead cluster %s", r.Chosen.Name, successor)
	}
	// The node may refuse, or load, for ever. Only a restore may then take over: a recovery would choose this same log,
	// which a call in flight can still move to the abandoned id.
	if asked := w.newRequest(); asked != nil && asked.Kind == v1alpha1.RequestRestore {
		return w.stuckOn(r, next)
	}
	return next
}

// markChoice writes the choice on the chosen member's claim, and takes any earlier one off the others first.
func (w *world) markChoice(r *v1alpha1.RequestStatus, chosen *slot, present bool) Plan {
	for i := range w.slots {
		if s := &w.slots[i]; s.claim != nil && s.claim.Stamp.Choice != nil && s.claim.Stamp.Choice.Successor != r.Successor {
			claim := *s.claim
			claim.Stamp = w.withoutChoice(s)
			return act(StampClaims{Claims: []Claim{claim}}, StampingClaims, "taking an earlier choice off %s", w.claimName(s))
		}
	}
	if !present || chosen.claim == nil || chosen.claim.Stamp.Choice != nil {
		return Plan{}
	}
	claim := *chosen.claim
	claim.Stamp.Choice, claim.Stamp.Predecessors = r, w.cluster.Status.Predecessors
	return act(StampClaims{Claims: []Claim{claim}}, StampingClaims, "recording on %s that it was chosen", w.claimName(chosen))
}

// stuckOn lets a new succession, under another id, take the place of one that cannot finish. The abandoned id
// counts as a predecessor, so its member is fenced if it returns.
func (w *world) stuckOn(r *v1alpha1.RequestStatus, next Plan) Plan {
	asked := w.newRequest()
	if asked == nil || asked.Kind != v1alpha1.RequestRecover && asked.Kind != v1alpha1.RequestRestore {
		return next
	}
	after := *w
	after.predecessors = remember(w.predecessors, r.Successor)
	instead, refusal := after.consider(asked)
	if refusal != "" {
		next.Message += fmt.Sprintf("; request %s cannot take over: %s", asked.ID, refusal)
		return next
	}
	if instead.Kind == v1alpha1.RequestRecover {
		// The abandoned successor may have served.
		instead.WritesMayBeLost = new(true)
	}
	record := w.recorded().with(instead)
	record.Predecessors = after.predecessors
	return act(record, RequestRunning, "request %s (%s): taken up in place of %s", asked.ID, asked.Kind, r.ID)
}

func (w *world) commit(r *v1alpha1.RequestStatus) Plan {
	outcome := "the backup was restored on " + r.Chosen.Name
	if r.Kind == v1alpha1.RequestRecover {
		outcome = "recovered from " + r.Chosen.Name + "; no acknowledged write was lost"
		if r.WritesMayBeLost == nil || *r.WritesMayBeLost {
			outcome = "recovered from " + r.Chosen.Name + "; acknowledged writes that only the lost members held are gone"
		}
	}
	next := w.end(v1alpha1.RequestSucceeded, outcome)
	record := next.Action.(Record)
	// With no founders, nothing can ever found the successor empty.
	record.ClusterID, record.Founders = r.Successor, nil
	if r.Predecessor != "" {
		record.Predecessors = remember(record.Predecessors, r.Predecessor)
	}
	next.Action = record
	return next
}
