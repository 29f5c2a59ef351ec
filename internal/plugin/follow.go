package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
)

const (
	followEvery = 250 * time.Millisecond
	// stallLasts is how long a cluster may stay Stalled after its request, before Ready is no longer awaited.
	stallLasts = 15 * time.Second
)

// follower shows the steps of one request.
type follower struct {
	*session
	id string
	// cluster is as the request left it.
	cluster *v1alpha1.RaftCluster

	// said holds the versions of Events that are old news.
	said map[string]bool
	// shown holds the steps so far. The status lags behind the Events, and would repeat them.
	shown     map[string]bool
	succeeded time.Time
}

func (f *follower) follow(ctx context.Context) error {
	for pause(ctx, followEvery) == nil {
		cluster, err := f.get(ctx, f.cluster.Name)
		if lasting(err) {
			return err
		} else if err != nil {
			if ctx.Err() == nil {
				f.step("cannot reach the API server, and will try again: " + err.Error())
			}
			continue
		}
		for _, event := range f.newEvents(ctx, cluster) {
			// The request's own progress is read from the status.
			if !strings.HasPrefix(event.Reason, "Request") {
				f.step(event.Message)
			}
		}
		if done, err := f.judge(cluster); done || err != nil {
			return err
		}
	}
	if !f.succeeded.IsZero() {
		return fmt.Errorf("%w: the request succeeded, but %s is not Ready yet", context.Cause(ctx), f.cluster.Name)
	}
	return fmt.Errorf("%w, but the request stands. Follow it with kubectl raft status, or withdraw it:\n  %s", context.Cause(ctx), withdrawal(f.cluster))
}

// judge reports whether the request has succeeded and the cluster is Ready, or why that will not be.
func (f *follower) judge(cluster *v1alpha1.RaftCluster) (done bool, err error) {
	status := cluster.Status.Request
	switch taken := status != nil && status.ID == f.id; {
	case cluster.UID != f.cluster.UID:
		return false, fmt.Errorf("%s was deleted and made again", cluster.Name)
	case !f.succeeded.IsZero():
	case taken && status.Phase == v1alpha1.RequestSucceeded:
		f.succeeded = time.Now()
		f.step(describeRequest(status))
	case taken && status.Phase != v1alpha1.RequestRunning:
		return false, errors.New(describeRequest(status))
	case taken:
		f.step(describeRequest(status))
	case slices.Contains(cluster.Status.PastRequests, f.id):
		return false, fmt.Errorf("request %s has ended, and a later one hides how: see kubectl events --for raftcluster/%s", f.id, cluster.Name)
	case cluster.Spec.Request == nil || cluster.Spec.Request.ID != f.id:
		return false, fmt.Errorf("request %s was withdrawn before the operator took it up", f.id)
	}

	ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.Ready)
	stalled := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.Stalled)
	switch {
	case ready == nil || stalled == nil || ready.ObservedGeneration < f.cluster.Generation:
		if status == nil || status.ID != f.id {
			f.step("waiting for the operator")
		}
	case ready.Status == metav1.ConditionTrue && !f.succeeded.IsZero():
		f.say("%s is Ready; %s; the leader is %s", cluster.Name, ready.Message, cluster.Status.Leader)
		return true, nil
	case stalled.Status == metav1.ConditionTrue:
		f.step(fmt.Sprintf("Stalled (%s): %s", stalled.Reason, stalled.Message))
		if !f.succeeded.IsZero() && min(time.Since(f.succeeded), time.Since(stalled.LastTransitionTime.Time)) > stallLasts {
			return false, fmt.Errorf("the request succeeded, but %s is Stalled (%s): %s", cluster.Name, stalled.Reason, stalled.Message)
		}
	case ready.Status != metav1.ConditionTrue:
		f.step(ready.Message)
	}
	return false, nil
}

// step shows a line once.
func (f *follower) step(line string) {
	if !f.shown[line] {
		f.shown[line] = true
		f.say("  %s", line)
	}
}

// newEvents gives the cluster's Events since the last call. They name the steps that are too quick for the status.
// Without the right to list them there are none, and the conditions still show what is waited for.
func (f *follower) newEvents(ctx context.Context, cluster *v1alpha1.RaftCluster) []corev1.Event {
	var events corev1.EventList
	if f.api.List(ctx, &events, client.InNamespace(cluster.Namespace), client.MatchingFields{"involvedObject.uid": string(cluster.UID)}) != nil {
		return nil
	}
	fresh := slices.DeleteFunc(events.Items, func(event corev1.Event) bool {
		// An Event that repeats is counted in place.
		version := string(event.UID) + event.ResourceVersion
		old := f.said[version]
		f.said[version] = true
		return old
	})
	slices.SortStableFunc(fresh, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	return fresh
}
