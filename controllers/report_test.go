package controllers

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/events"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

func TestALongEventIsCutBetweenCharacters(t *testing.T) {
	recorder := events.NewFakeRecorder(1)
	p := &pass{reconciler: &reconciler{events: recorder}, cluster: &v1alpha1.RaftCluster{}}
	p.announce(t.Context(), plan.Event{Reason: "Why", Message: "%s" + strings.Repeat("é", maxNote)})
	if got, want := <-recorder.Events, "Normal Why %s"+strings.Repeat("é", 509)+"..."; got != want {
		t.Errorf("got %q", got)
	}
}
