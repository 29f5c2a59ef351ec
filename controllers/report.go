package controllers

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/plan"
)

// maxNote is the API server's limit on the text of an Event, in bytes.
const maxNote = 1024

// report writes the status if it has changed, and then the Events that follow from that.
func (p *pass) report(ctx context.Context, summary plan.Summary) error {
	if equality.Semantic.DeepEqual(p.cluster.Status, summary.Status) {
		return nil
	}
	if err := p.writeStatus(ctx, versionOf(p.cluster), summary.Status); err != nil {
		return err
	}
	for _, event := range summary.Events {
		p.announce(ctx, event)
	}
	return nil
}

// reportBeside is report for a pass that has an error of its own to end with.
func (p *pass) reportBeside(ctx context.Context, summary plan.Summary) {
	if err := p.report(ctx, summary); err != nil {
		ctrl.LoggerFrom(ctx).V(1).Info("Could not write the status", "cause", err.Error())
	}
}

// mustPrecede reports whether a status has to be written before the next action: it says what that action would
// make unknowable, or takes back a Ready that no longer holds.
func mustPrecede(old, status *v1alpha1.RaftClusterStatus) bool {
	return !equality.Semantic.DeepEqual(old.Transitions, status.Transitions) || !equality.Semantic.DeepEqual(old.Restart, status.Restart) ||
		meta.IsStatusConditionTrue(old.Conditions, v1alpha1.Ready) != meta.IsStatusConditionTrue(status.Conditions, v1alpha1.Ready)
}

// writeStatus writes only over the version that was planned on, so the record of the founding is neither lost
// to an older copy nor carried over to a new RaftCluster of the same name.
func (p *pass) writeStatus(ctx context.Context, version plan.Object, status v1alpha1.RaftClusterStatus) error {
	cluster := p.cluster.DeepCopy()
	cluster.UID, cluster.ResourceVersion = version.UID, version.ResourceVersion
	status.DeepCopyInto(&cluster.Status)
	if err := p.api.Status().Update(ctx, cluster); err != nil {
		return err
	}
	p.wrote(cluster)
	p.cluster.ResourceVersion, p.cluster.Status = cluster.ResourceVersion, status
	return nil
}

// announce logs an Event and records it, without waiting for the API server.
func (p *pass) announce(ctx context.Context, event plan.Event) {
	kind := corev1.EventTypeNormal
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	ctrl.LoggerFrom(ctx).Info(event.Message, "reason", event.Reason, "type", kind)
	note := event.Message
	if len(note) > maxNote {
		note = strings.ToValidUTF8(note[:maxNote-3], "") + "..."
	}
	// The recorder folds Events that differ only in their note into one series, so the action stands for the note.
	action := fmt.Sprintf("%s-%08x", event.Reason, crc32.ChecksumIEEE([]byte(note)))
	p.events.Eventf(p.cluster, nil, kind, string(event.Reason), action, "%s", note)
}
