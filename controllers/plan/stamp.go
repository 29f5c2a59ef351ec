package plan

import (
	"encoding/json"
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
}

const (
	clusterAnnotation  = "quorate.dev/cluster-id"
	memberAnnotation   = "quorate.dev/member-id"
	foundersAnnotation = "quorate.dev/founders"
	alienAnnotation    = "quorate.dev/foreign-data"
)

// Annotations gives the stamp as annotations of a claim.
func (s Stamp) Annotations() map[string]string {
	if s.Alien {
		return map[string]string{alienAnnotation: "true"}
	}
	founders, _ := json.Marshal(s.Founders) // strings cannot fail
	return map[string]string{
		clusterAnnotation:  s.Cluster.String(),
		memberAnnotation:   s.Member.String(),
		foundersAnnotation: string(founders),
	}
}

// StampOf reads the annotations of a claim. A damaged stamp reads as that of another cluster.
func StampOf(annotations map[string]string) Stamp {
	cluster, stamped := annotations[clusterAnnotation]
	if !stamped {
		return Stamp{Alien: annotations[alienAnnotation] == "true"}
	}
	stamp := Stamp{Cluster: parseCluster(cluster), Member: parseID(annotations[memberAnnotation])}
	if stamp.Cluster == 0 {
		return Stamp{Cluster: unreadableCluster}
	}
	if json.Unmarshal([]byte(annotations[foundersAnnotation]), &stamp.Founders) != nil {
		stamp.Founders = nil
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
		if s.node == nil || s.claim == nil || w.foreignClaim(s) {
			continue
		}
		claim := *s.claim
		switch {
		case w.alien(s.node) && claim.Stamp.Cluster == 0:
			claim.Stamp.Alien = claim.Provisioned
		case w.id == 0:
		case w.alien(s.node):
			claim.Stamp.Member = 0
		case w.joined(s.node) || w.blankFounder(s) || blank(s.node) && w.leader != nil:
			claim.Stamp = Stamp{Cluster: w.id, Member: s.node.ID, Founders: w.cluster.Status.Founders}
		}
		if claim.Stamp.Member != s.claim.Stamp.Member || claim.Stamp.Alien != s.claim.Stamp.Alien {
			action.Claims = append(action.Claims, claim)
			names = append(names, w.claimName(s))
		}
	}
	if names == nil {
		return Plan{}
	}
	return act(action, StampingClaims, "recording on %s whose disk each holds", strings.Join(names, ", "))
}

func (w *world) stamped(s *slot) bool {
	return s.claim != nil && s.claim.Stamp.Cluster == w.id && s.claim.Stamp.Member == s.node.ID
}
