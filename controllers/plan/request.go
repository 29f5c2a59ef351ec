package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quorate.dev/quorate/api/v1alpha1"
)

// A request is carried out once. Taking it up copies it to the status, with the UIDs of what it names; all later
// steps read only that copy, and its id is then remembered.

const (
	keptRequests = 100
	// transferTimeouts is how many election timeouts a transfer is tried for. Each try holds writes back.
	transferTimeouts = 10
)

// request takes up a new request, and finishes the one that runs. Restart and Replace are the work of the steps
// that do the same unasked; succession.go has Recover and Restore.
func (w *world) request() Plan {
	r := w.running()
	switch {
	case r == nil:
		return w.takeUp()
	case r.Successor != "":
		return w.succeed()
	case w.withdrawn():
		return w.end(v1alpha1.RequestCancelled, "it was withdrawn")
	case r.Kind == v1alpha1.RequestTransferLeader:
		return w.transferAsAsked()
	case w.unfinished() != "":
		return Plan{}
	case r.Kind == v1alpha1.RequestRestart:
		return w.end(v1alpha1.RequestSucceeded, "the pods were restarted")
	}
	return w.end(v1alpha1.RequestSucceeded, "the members were replaced")
}

// awaitRequest keeps the cluster from being Ready between the steps of a request.
func (w *world) awaitRequest() Plan {
	if r := w.running(); r != nil {
		return waiting(WaitingForPods, "request %s (%s) waits for %s", r.ID, r.Kind, cmp.Or(w.unfinished(), "a leader"))
	}
	return Plan{}
}

func (w *world) running() *v1alpha1.RequestStatus {
	if r := w.cluster.Status.Request; r != nil && r.Phase == v1alpha1.RequestRunning {
		return r
	}
	return nil
}

func (w *world) withdrawn() bool { return w.spec.Request == nil || w.spec.Request.ID != w.running().ID }

// newRequest gives the spec's request, unless it has been seen before.
func (w *world) newRequest() *v1alpha1.Request {
	if asked := w.spec.Request; asked != nil && !w.knows(asked.ID) {
		return asked
	}
	return nil
}

func (w *world) knows(request string) bool {
	status := &w.cluster.Status
	return status.Request != nil && status.Request.ID == request || slices.Contains(status.PastRequests, request)
}

// asked reports whether the running request is of this kind, and names the object with this UID.
func (w *world) asked(kind v1alpha1.RequestKind, object Object) bool {
	r := w.running()
	return r != nil && r.Kind == kind && !w.withdrawn() && object.UID != "" &&
		slices.ContainsFunc(r.Subjects, func(subject v1alpha1.Subject) bool { return subject.UID == string(object.UID) })
}

// slotOf gives a blank for a name that has no slot.
func (w *world) slotOf(name string) *slot {
	if ordinal := w.ordinalOf(name); ordinal >= 0 && ordinal < len(w.slots) {
		return &w.slots[ordinal]
	}
	return &slot{ordinal: -1}
}

func (w *world) takeUp() Plan {
	asked := w.newRequest()
	if asked == nil {
		return Plan{}
	}
	r, refusal := w.consider(asked)
	if refusal != "" {
		return w.note(refused(asked, refusal))
	}
	return w.note(r)
}

// consider gives the request as it would run, or why it is refused.
func (w *world) consider(asked *v1alpha1.Request) (r v1alpha1.RequestStatus, refusal string) {
	r = v1alpha1.RequestStatus{ID: asked.ID, Kind: asked.Kind, Phase: v1alpha1.RequestRunning}
	switch now := w.cluster.Status.ClusterID; {
	case asked.ClusterID != now || now == "" && asked.Kind != v1alpha1.RequestRestore:
		return r, fmt.Sprintf("it is meant for cluster %s, and status.clusterID is %s", cmp.Or(asked.ClusterID, "none"), cmp.Or(now, "none"))
	case w.replicas == 0:
		return r, "replicas is 0"
	}
	names := asked.Members
	for _, name := range names {
		if w.ordinalOf(name) < 0 {
			return r, name + " is not a pod of this cluster"
		}
	}
	switch asked.Kind {
	case v1alpha1.RequestRecover, v1alpha1.RequestRestore:
		return w.considerSuccession(asked, r)
	case v1alpha1.RequestRestart:
		for i := 0; len(asked.Members) == 0 && i < w.replicas; i++ {
			names = append(names, w.name(i))
		}
	case v1alpha1.RequestTransferLeader:
		if len(names) == 0 {
			best, found := w.handOver("", func(m *member) bool { return w.stays(m.slot) }).Action.(Transfer)
			if !found {
				return r, "no healthy voter can take over"
			}
			names = []string{w.member(best.To).Name}
		}
	}
	for _, name := range names {
		s := w.slotOf(name)
		subject := w.podSubject(name)
		switch {
		case !w.stays(s):
			return r, name + " is past spec.replicas"
		case asked.Kind != v1alpha1.RequestReplace:
		case !w.ours(s):
			return r, "claim " + w.claimName(s) + " is not known to hold a member of this cluster, and is left as it is"
		default:
			subject.UID = string(s.claim.UID)
		}
		r.Subjects = append(r.Subjects, subject)
	}
	return r, ""
}

func (w *world) podSubject(name string) v1alpha1.Subject {
	if pod := w.slotOf(name).pod; pod != nil {
		return v1alpha1.Subject{Name: name, UID: string(pod.UID)}
	}
	return v1alpha1.Subject{Name: name}
}

// unfinished names the subjects of a Restart or a Replace that have not come back anew.
func (w *world) unfinished() string {
	var names []string
	for _, subject := range w.running().Subjects {
		s := w.slotOf(subject.Name)
		if w.stays(s) && (!w.ready(s) || s.former != nil || s.restartAsked || w.asked(v1alpha1.RequestReplace, s.claim.Object)) {
			names = append(names, subject.Name)
		}
	}
	return strings.Join(names, ", ")
}

func (w *world) transferAsAsked() Plan {
	name := w.running().Subjects[0].Name
	s := w.slotOf(name)
	switch {
	case w.leader == nil:
		return w.end(v1alpha1.RequestRefused, "there is no leader to hand over")
	case w.leads(s.member):
		return w.end(v1alpha1.RequestSucceeded, name+" leads")
	case !w.settled():
		return Plan{}
	}
	next := w.handOver("that was requested", func(m *member) bool { return m == s.member })
	// A failed try may leave another member leading, which changes the message.
	next.overdue.subject = w.running().ID
	switch streak := w.seen.Streak; {
	case next.Action == nil:
		return w.end(v1alpha1.RequestRefused, name+" is not a healthy voter that may lead")
	case streak.isOf(next, w.now) && streak.length() >= transferTimeouts*w.spec.Timing.ElectionTimeout.Duration:
		return w.end(v1alpha1.RequestRefused, name+" did not take over: "+streak.cause)
	}
	return next
}

func refused(asked *v1alpha1.Request, why string) v1alpha1.RequestStatus {
	return v1alpha1.RequestStatus{ID: asked.ID, Kind: asked.Kind, Phase: v1alpha1.RequestRefused, Message: why}
}

func (w *world) end(phase v1alpha1.RequestPhase, message string) Plan {
	r := *w.running()
	r.Phase, r.Message, r.Subjects = phase, message, nil
	return w.note(r)
}

// note records a request's new state.
func (w *world) note(r v1alpha1.RequestStatus) Plan {
	return act(w.recorded().with(r), "Request"+Reason(r.Phase), "request %s (%s): %s", r.ID, r.Kind, cmp.Or(r.Message, "taken up"))
}

// recorded gives the Record that changes nothing.
func (w *world) recorded() Record {
	status := &w.cluster.Status
	return Record{
		Object: w.object(), ClusterID: status.ClusterID, Founders: status.Founders, Predecessors: status.Predecessors,
		Request: status.Request, PastRequests: status.PastRequests,
	}
}

func (record Record) with(r v1alpha1.RequestStatus) Record {
	if last := record.Request; last != nil && last.ID != r.ID {
		record.PastRequests = remember(record.PastRequests, last.ID)
	}
	record.Request = &r
	return record
}

// remember gives a copy of the list with one more entry, and no more than are kept.
func remember(list []string, entry string) []string {
	return slices.Concat(list[max(len(list)-keptRequests+1, 0):], []string{entry})
}
