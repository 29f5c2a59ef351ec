package plan_test

import (
	"strings"
	"testing"
	"time"

	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

// These are about the time between a disk being made and its claim being stamped, or its founding being durable.

func provisioned(ordinal int) func(*model) {
	return func(m *model) {
		m.places[ordinal].claim = &plan.Claim{Ordinal: ordinal, Object: plan.Object{UID: m.uid()}, Bound: true, Provisioned: true}
		m.wipe(ordinal)
	}
}

func TestAClaimWhosePodCameAndWentUnseenIsDeletedOnlyIfItBeganEmpty(t *testing.T) {
	for _, empty := range []bool{true, false} {
		m := newModel(t, "replicas: 3")
		m.becomeReady()
		provisioned(3)(m)
		m.places[3].claim.Provisioned = empty
		m.run(time.Minute)
		if deleted := m.places[3].claim == nil; deleted != empty {
			t.Errorf("provisioned: %t, deleted: %t", empty, deleted)
		}
	}
}

func TestAProvisionedClaimWithUnknownFilesIsKept(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.apply("replicas: 4")
	until(plan.Resizing)(m)
	provisioned(3)(m)
	m.places[3].disk = membership.Status{State: membership.Unusable, Problem: "unknown files"}
	m.run(time.Minute)
	m.apply("replicas: 3")
	m.becomeReady()
	if claim := m.places[3].claim; claim == nil || claim.Terminating {
		t.Fatal("the claim was deleted")
	}
}

func TestAFounderThatKeptOnlyTheClusterIDIsFoundedAgain(t *testing.T) {
	m := newModel(t, "replicas: 1")
	until(plan.StampingClaims)(m)
	seen := m.observe(true)
	node := seen.Pods[0].Node
	node.State, node.Cluster, node.Ballot = membership.Follower, m.places[0].claim.Stamp.Cluster, membership.Ballot{Round: 1}
	next := plan.Next(m.cluster, seen, m.now)
	if _, founds := next.Action.(plan.Found); !founds {
		t.Fatalf("%s: %s", next.Reason, next.Message)
	}
}

func TestTheUnstampedClaimOfAFounderIsKeptWhileItIsAMember(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	m.places[2].pod, m.set.Replicas = nil, 2
	m.places[2].claim.Stamp, m.places[2].claim.Provisioned = plan.Stamp{}, true
	next := plan.Next(m.cluster, m.observe(true), m.now)
	if _, resizes := next.Action.(plan.Resize); !resizes {
		t.Fatalf("%s: %s", next.Reason, next.Message)
	}
}

func TestADiskLostBeforeTheFoundingStalls(t *testing.T) {
	for reason, lose := range map[plan.Reason]func(*model){plan.PodStuck: hostsDown(1), plan.ForeignData: corrupt(1)} {
		m := newModel(t, "replicas: 3")
		provisioned(1)(m)
		until(plan.Resizing)(m)
		m.settle()
		lose(m)
		m.run(time.Hour)
		if next := m.pass(); !next.Stalled || next.Reason != reason {
			t.Errorf("want Stalled, %s; got %+v", reason, next)
		}
	}
}

func TestVolumesUnderNewClaimsAreAdoptedAsTheStallSays(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	for i := range 3 {
		m.places[i].claim.Stamp = plan.Stamp{}
	}
	loseStatus(m)
	_, advice, _ := strings.Cut(m.run(time.Hour)[0], "kubectl annotate pvc data-demo-0 ")
	key, value, _ := strings.Cut(advice, "=")
	m.places[0].claim.Stamp = plan.StampOf(map[string]string{key: value})
	if m.becomeReady(); m.cluster.Status.ClusterID != m.founded.String() {
		t.Errorf("it is cluster %s, not %s", m.cluster.Status.ClusterID, m.founded)
	}
}

func TestTheAdviceToAdoptWarnsOfOldVolumes(t *testing.T) {
	for want, spoil := range map[string]func(*model){
		"But demo-1 holds cluster ID: give each claim the volume that it had last": func(m *model) { m.places[0].disk.Cluster++ },
		"A recovery or restore has fenced it, so look for newer volumes first. If": func(m *model) { m.places[0].only = m.founded + 1 },
		"demo-2 does not answer, and may hold newer data. If":                      crashing(2),
	} {
		m := newModel(t, "replicas: 3")
		m.becomeReady()
		for i := range 3 {
			m.places[i].claim.Stamp = plan.Stamp{}
		}
		all(loseStatus, spoil)(m)
		if stall := anyID.ReplaceAllString(m.run(time.Hour)[0], "ID"); !strings.Contains(stall, "is left as it is. "+want) {
			t.Errorf("got %q, want %q", stall, want)
		}
	}
}

func TestAVolumeThatIsGivenBackTooLateIsReplaced(t *testing.T) {
	m := newModel(t, "replicas: 3")
	m.becomeReady()
	old := m.places[2].disk
	all(losing(2), (*model).becomeReady, losing(2))(m)
	old.State = membership.Removed
	m.places[2].disk = old
	if m.becomeReady(); m.places[2].disk.ID == old.ID {
		t.Error("the removed member is back")
	}
}
