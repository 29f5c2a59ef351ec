package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/raftnode/membership"
)

// Stamp records on a claim whose disk it is. It outlives the pod and the RaftCluster. The zero Stamp is none.
type Stamp struct {
	Cluster membership.ClusterID
	// Member is zero if the volume was last seen to hold something else. Such a claim is never deleted.
	Member membership.ID
	// Founders lets a founding be finished after the RaftCluster's status is lost.
	Founders []v1alpha1.Founder
	// Alien, with no Cluster: the volume never held a member, and was seen to hold something else.
	Alien bool
	// Predecessors tell, after the same loss, which other claims are of the cluster's past.
	Predecessors []string
	// Choice is the succession that chose this disk, from before its node is told until the claim is stamped anew.
	Choice *v1alpha1.RequestStatus
}

const (
	clusterAnnotation      = "quorate.dev/cluster-id"
	memberAnnotation       = "quorate.dev/member-id"
	foundersAnnotation     = "quorate.dev/founders"
	alienAnnotation        = "quorate.dev/foreign-data"
	predecessorsAnnotation = "quorate.dev/predecessors"
	choiceAnnotation       = "quorate.dev/chosen"
)

// StampKeys gives the annotations that a stamp can have.
func StampKeys() []string {
	return []string{clusterAnnotation, memberAnnotation, foundersAnnotation, alienAnnotation, predecessorsAnnotation, choiceAnnotation}
}

// Annotations gives the stamp as annotations of a claim.
func (s Stamp) Annotations() map[string]string {
	annotations := map[string]string{}
	if s.Alien {
		annotations[alienAnnotation] = "true"
	}
	if s.Cluster != 0 {
		founders, _ := json.Marshal(s.Founders) // strings cannot fail
		annotations[clusterAnnotation], annotations[memberAnnotation] = s.Cluster.String(), s.Member.String()
		annotations[foundersAnnotation] = string(founders)
	}
	if len(s.Predecessors) > 0 {
		annotations[predecessorsAnnotation] = strings.Join(s.Predecessors, " ")
	}
	if s.Choice != nil {
		choice, _ := json.Marshal(s.Choice)
		annotations[choiceAnnotation] = string(choice)
	}
	return annotations
}

// StampOf reads the annotations of a claim. A damaged stamp reads as that of another cluster.
func StampOf(annotations map[string]string) Stamp {
	cluster, stamped := annotations[clusterAnnotation]
	stamp := Stamp{Alien: annotations[alienAnnotation] == "true"}
	if stamped {
		stamp = Stamp{Cluster: parseCluster(cluster), Member: parseID(annotations[memberAnnotation])}
		if stamp.Cluster == 0 {
			return Stamp{Cluster: unreadableCluster}
		}
	}
	if json.Unmarshal([]byte(annotations[foundersAnnotation]), &stamp.Founders) != nil {
		stamp.Founders = nil
	}
	stamp.Predecessors = slices.Collect(strings.FieldsSeq(annotations[predecessorsAnnotation]))
	if choice, chosen := annotations[choiceAnnotation]; chosen {
		if json.Unmarshal([]byte(choice), &stamp.Choice) != nil || stamp.Choice == nil || stamp.Choice.Chosen == nil || parseCluster(stamp.Choice.Successor) == 0 {
			return Stamp{Cluster: unreadableCluster}
		}
	}
	return stamp
}

const unreadableCluster = ^membership.ClusterID(0)

// parseID gives zero for what is not an id.
func parseID(text string) membership.ID {
	var id membership.ID
	if text == "" || id.UnmarshalText([]byte(text)) != nil {
		return 0
	}
	return id
}

func parseCluster(text string) membership.ClusterID { return membership.ClusterID(parseID(text)) }

// stamp makes each claim say whose disk it is, before that disk can join.
func (w *world) stamp() Plan {
	var action StampClaims
	var names []string
	for i := range w.slots {
		s := &w.slots[i]
		if s.claim == nil || w.foreignClaim(s) {
			continue
		}
		claim := *s.claim
		if choice := claim.Stamp.Choice; choice != nil && !w.wasChosen(s) && w.knows(choice.ID) {
			// Its succession was given up.
			claim.Stamp = w.withoutChoice(s)
		}
		switch {
		case w.alien(s.node) && claim.Stamp.Cluster == 0:
			claim.Stamp.Alien = claim.Provisioned
		case w.id == 0:
		case w.alien(s.node):
			claim.Stamp.Member = 0
		case w.joined(s.node) || w.blankFounder(s) || w.leader != nil && (blank(s.node) || w.spentHere(s.node)):
			claim.Stamp = Stamp{Cluster: w.id, Member: s.node.ID, Founders: w.cluster.Status.Founders, Predecessors: w.predecessors}
		}
		if was, is := s.claim.Stamp, claim.Stamp; is.Cluster != was.Cluster || is.Member != was.Member || is.Alien != was.Alien || is.Choice != was.Choice {
			action.Claims = append(action.Claims, claim)
			names = append(names, w.claimName(s))
		}
	}
	if names == nil {
		return Plan{}
	}
	return act(action, StampingClaims, "recording on %s whose disk each holds", strings.Join(names, ", "))
}

// spentHere reports whether the disk was this cluster's and is of no more use, as when a volume is given back too late.
func (w *world) spentHere(node *membership.Status) bool {
	return node != nil && node.Cluster == w.id && (node.State == membership.Removed || node.State == membership.Corrupt)
}

// withoutChoice gives the slot's stamp once its choice is over. The disk may hold that choice's successor, and the
// stamp must still lead to it if the status is lost.
func (w *world) withoutChoice(s *slot) Stamp {
	stamp, choice := s.claim.Stamp, s.claim.Stamp.Choice
	if w.wasChosen(s) || w.id != 0 && stamp.Cluster != w.id && w.ended(parseCluster(choice.Successor)) {
		stamp = Stamp{Cluster: w.id, Member: parseID(choice.Chosen.ID), Founders: w.cluster.Status.Founders}
	}
	stamp.Choice, stamp.Predecessors = nil, w.predecessors
	return stamp
}

func (w *world) stamped(s *slot) bool {
	return s.claim != nil && s.claim.Stamp.Cluster == w.id && s.claim.Stamp.Member == s.node.ID
}
