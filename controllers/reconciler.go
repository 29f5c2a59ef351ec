package controllers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/pki"
	"quorate.dev/quorate/controllers/plan"
	"quorate.dev/quorate/raftnode/membership"
)

const (
	// retryAfter follows a step that came too early or too late. News of why nearly always comes sooner.
	retryAfter = 250 * time.Millisecond
	// checkEvery is the longest between two passes, so that certificates are renewed.
	checkEvery = time.Hour
)

// errOutdated ends a pass whose observation no longer holds.
var errOutdated = errors.New("the observation is out of date")

type reconciler struct {
	Settings
	api      client.Client
	uncached client.Reader
	core     rest.Interface
	events   events.EventRecorder
	memories *memories
}

// pass is one look at one cluster.
type pass struct {
	*reconciler
	*memory
	now     time.Time
	cluster *v1alpha1.RaftCluster
	seen    plan.Observation

	owned
	brought pki.Brought
	pods    map[int]*corev1.Pod
	claims  map[int]*corev1.PersistentVolumeClaim
}

// Reconcile takes one step.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	after, err := r.step(ctx, request.NamespacedName, false)
	switch {
	case err == nil:
		return ctrl.Result{RequeueAfter: after}, nil
	case passing(err):
		ctrl.LoggerFrom(ctx).V(1).Info("Will plan again", "cause", err.Error())
		return ctrl.Result{RequeueAfter: retryAfter}, nil
	}
	return ctrl.Result{}, err
}

// step gives the time until the next one, if nothing is seen to change before.
func (r *reconciler) step(ctx context.Context, key client.ObjectKey, fresh bool) (time.Duration, error) {
	p, err := r.observe(ctx, key, fresh)
	if p == nil {
		return 0, err
	}
	next := plan.Next(p.cluster, &p.seen, p.now)
	if _, refresh := next.Action.(plan.Refresh); refresh && !fresh {
		return r.step(ctx, key, true)
	}
	p.mark = next.Mark
	summary := plan.Summarize(p.cluster, &p.seen, next, p.now)

	p.fleet.Introduce(summary.Addresses)
	if err := p.keepUp(ctx, summary); err != nil {
		return 0, p.heldUp(ctx, next, "writing the cluster's Secrets, Services and pod template", err)
	}
	if _, record := next.Action.(plan.Record); record {
		return 0, p.act(ctx, next)
	}
	// Steps follow each other within milliseconds, so the status waits for a pause unless it has news that must last.
	// Ready comes last of all, as it also says that the labels are right.
	if next.Reason != "" && mustPrecede(&p.cluster.Status, &summary.Status) {
		if err := p.report(ctx, summary); err != nil && next.Action != nil {
			return 0, err
		}
	}
	if err := p.label(ctx, summary); err != nil {
		return 0, p.heldUp(ctx, next, "labelling the pods and setting their budget", err)
	}
	if next.Action == nil {
		p.announced, p.streak = nil, p.streak.After(next, nil, p.now)
		return min(next.After, p.longestWait()), p.report(ctx, summary)
	}
	if err = p.act(ctx, next); err == nil {
		return next.After, nil
	}
	if !errors.Is(err, errOutdated) {
		p.reportBeside(ctx, summary)
	}
	return 0, err
}

// heldUp tells in the status of an error that keeps the plan from being carried out, and gives that error.
func (p *pass) heldUp(ctx context.Context, next plan.Plan, step string, err error) error {
	if !passing(err) {
		next = next.HeldUp(step)
		p.streak = p.streak.After(next, err, p.now)
		p.reportBeside(ctx, plan.Summarize(p.cluster, &p.seen, next, p.now))
	}
	return err
}

// passing reports whether an error says only that the world has moved, or has not yet.
func passing(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if !passing(err) {
				return false
			}
		}
		return true
	}
	if reason := membership.ReasonOf(err); reason != "" {
		return reason != membership.InvalidChange && reason != membership.NotBlank
	}
	return errors.Is(err, errOutdated) || errors.Is(err, errStillGoing) || errors.Is(err, context.Canceled) ||
		apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.IsTooManyRequests(err)
}
